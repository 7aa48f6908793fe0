// Package audit tries a Policy on the pods that are running already. Start at [Run].
package audit

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// A Result says what a Policy makes of the running pods. Its JSON keys are a contract.
type Result struct {
	inventory.Basis
	Digest string `json:"digest"`
	Pods   int    `json:"pods"`
	// Rules has each predicate that a pod breaks, and the Policy's own even if none does.
	Rules []Rule `json:"rules"`
	// Nowhere are the pods that break a rule where they are, and that no other node would take either.
	Nowhere []Stranded `json:"placeableNowhere"`
	Errors  []Error    `json:"errors"`
}

// A Rule is a predicate with the pods that break it.
type Rule struct {
	Name       string      `json:"name"`
	Audit      bool        `json:"audit,omitzero"`
	Violations []Violation `json:"violations"`
}

// A Violation is a pod on a node that a rule refuses.
type Violation struct {
	Pod    string `json:"pod"`
	Node   string `json:"node"`
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
}

// A Stranded pod would stay Pending if it were replaced.
type Stranded struct {
	Pod     string `json:"pod"`
	Message string `json:"message"`
}

// An Error is one that a rule met, with the first pod for which it did.
type Error struct {
	Rule  string `json:"rule"`
	Error string `json:"error"`
	Pod   string `json:"pod"`
}

// Run judges each running pod that is wanted as if it had just left its node, with every other pod in its place.
// Predicates in audit mode count as enforced. It replaces the cluster's OnWarning.
func Run(ctx context.Context, inv *inventory.Inventory, profile *algorithm.Profile, wanted func(*v1.Pod) bool, meter plan.Meter) *Result {
	a := &auditor{inv: inv, profile: profile.Enforced(), result: &Result{Digest: profile.Digest}, ranked: map[controller]bool{}}
	for i, rule := range a.profile.Predicates {
		if isAudited := i >= len(profile.Predicates); rule.Custom || isAudited {
			a.rule(rule.Name).Audit = isAudited
		}
	}
	inv.Cluster.OnWarning(a.noteError)
	pods := inv.Pods("", func(p *inventory.Pod) bool {
		return p.Active() && p.Owner.Kind != kinds.Node && inv.Cluster.HasNode(p.Node)
	})
	meter.Begin("Judging pods", len(pods))
	var judged []*v1.Pod
	for _, p := range pods {
		if pod := p.Object(); wanted(pod) {
			a.result.Pods++
			if isFirst := a.judge(ctx, pod); isFirst {
				judged = append(judged, pod)
			}
		}
		meter.Step()
	}
	a.result.Gaps = inv.Gaps(judged)
	slices.SortStableFunc(a.result.Rules, func(a, b Rule) int { return cmp.Compare(len(b.Violations), len(a.Violations)) })
	return a.result
}

type auditor struct {
	inv     *inventory.Inventory
	profile *algorithm.Profile
	result  *Result
	pod     string              // the one being judged
	ranked  map[controller]bool // those that have had a pod tried on every node
}

type controller struct {
	namespace string
	inventory.Owner
}

// judge reports whether the pod is the first of its controller. That one is tried on every node, to find the rules' errors.
func (a *auditor) judge(ctx context.Context, bound *v1.Pod) (isFirst bool) {
	cluster, node := a.inv.Cluster, bound.Spec.NodeName
	defer cluster.Begin().Rollback()
	a.pod = algorithm.IDOf(bound).String()
	owner := controller{bound.Namespace, inventory.OwnerOf(bound)}
	isFirst = owner.Name == "" || !a.ranked[owner]
	a.ranked[owner] = true

	pod := workload.Unbind(cluster, bound)
	refusals, err := cluster.Refusals(ctx, a.profile, pod, node)
	for _, r := range slices.CompactFunc(refusals, func(a, b algorithm.Refusal) bool { return a.Rule == b.Rule }) {
		rule := a.rule(r.Rule)
		rule.Violations = append(rule.Violations, Violation{a.pod, node, r.Text, r.Detail})
	}
	var placement algorithm.Placement
	switch {
	case err != nil:
	case isFirst:
		placement, _, err = cluster.PlaceAndRank(ctx, a.profile, pod, 0)
	case len(refusals) > 0:
		placement, err = cluster.Place(ctx, a.profile, pod, 0)
	}
	if err != nil {
		a.noteError("", err)
		a.result.Nowhere = append(a.result.Nowhere, Stranded{a.pod, err.Error()})
	} else if placement.Rejection != nil {
		a.result.Nowhere = append(a.result.Nowhere, Stranded{a.pod, placement.Rejection.Message})
	}
	return isFirst
}

func (a *auditor) rule(name string) *Rule {
	i := slices.IndexFunc(a.result.Rules, func(r Rule) bool { return r.Name == name })
	if i < 0 {
		i = len(a.result.Rules)
		a.result.Rules = append(a.result.Rules, Rule{Name: name})
	}
	return &a.result.Rules[i]
}

// maxErrors bounds the list, since an error can quote something that differs for each pod.
const maxErrors = 1000

func (a *auditor) noteError(rule string, err error) {
	isSame := func(e Error) bool { return e.Rule == rule && e.Error == err.Error() }
	if len(a.result.Errors) < maxErrors && !slices.ContainsFunc(a.result.Errors, isSame) {
		a.result.Errors = append(a.result.Errors, Error{rule, err.Error(), a.pod})
	}
}
