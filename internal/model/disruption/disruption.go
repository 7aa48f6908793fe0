// Package disruption answers as the Eviction API would. It works out each PodDisruptionBudget from the pods
// as they are, rather than from its status, so it stays right while a plan changes them. Start at [Budgets.Round].
package disruption

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// Budgets are those of an inventory.
type Budgets struct {
	inv       *inventory.Inventory
	selectors inventory.Selectors[*policyv1.PodDisruptionBudget]
}

// New indexes the budgets, which must not change afterwards.
func New(inv *inventory.Inventory) Budgets {
	b := Budgets{inv, inventory.Selectors[*policyv1.PodDisruptionBudget]{}}
	for _, budget := range inventory.List[*policyv1.PodDisruptionBudget](inv, "") {
		b.selectors.Add(budget.Namespace, budget.Spec.Selector, budget)
	}
	return b
}

// A Refusal is a budget that does not allow an eviction.
type Refusal struct {
	Budget *policyv1.PodDisruptionBudget
	// Allowed is how many evictions it allowed when the round began.
	Allowed int
	Why     string
}

// A Round is a series of evictions, during which no pod becomes ready.
type Round struct {
	Budgets
	statuses map[*policyv1.PodDisruptionBudget]*status
}

type status struct {
	healthy, desired int
	allowed, used    int
	fault            string // why the disruption controller cannot work the budget out
}

// Round starts one.
func (b Budgets) Round() Round { return Round{b, map[*policyv1.PodDisruptionBudget]*status{}} }

// Ask returns nil if a pod may be evicted, and then counts it as evicted. Call it before the pod is deleted.
func (r Round) Ask(p *inventory.Pod) *Refusal { return r.ask(p, 1) }

// Peek is like [Round.Ask], but counts no eviction.
func (r Round) Peek(p *inventory.Pod) *Refusal { return r.ask(p, 0) }

// Cover reports whether some budget selects the pod.
func (b Budgets) Cover(p *inventory.Pod) bool {
	return len(b.selectors.Matching(p.Namespace, p.Labels)) > 0
}

func (r Round) ask(p *inventory.Pod, evictions int) *Refusal {
	budgets := r.selectors.Matching(p.Namespace, p.Labels)
	if len(budgets) == 0 || !p.Active() || !p.Ready && p.Object().Status.Phase == v1.PodPending {
		return nil
	}
	budget := budgets[len(budgets)-1]
	if r.statuses[budget] == nil {
		r.statuses[budget] = r.statusOf(budget)
	}
	s := r.statuses[budget]
	alwaysAllows := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	isMet := s.fault == "" && s.desired > 0 && s.healthy >= s.desired
	why := s.fault
	switch {
	case len(budgets) > 1:
		why = "a pod has two budgets, and a server evicts no such pod"
	case !p.Ready && (alwaysAllows || isMet):
		return nil
	case s.used < s.allowed:
		s.used += evictions
		return nil
	case why == "":
		why = fmt.Sprintf("it allows no disruption, with %d ready and %d needed", s.healthy, s.desired)
	}
	return &Refusal{Budget: budget, Allowed: s.allowed, Why: why}
}

func (r Round) statusOf(budget *policyv1.PodDisruptionBudget) *status {
	selector, _ := metav1.LabelSelectorAsSelector(budget.Spec.Selector) // it has matched a pod
	pods := r.inv.Select(budget.Namespace, selector)
	s := &status{}
	for _, p := range pods {
		if p.Ready && p.Active() {
			s.healthy++
		}
	}
	expected := len(pods)
	minAvailable, maxUnavailable := budget.Spec.MinAvailable, budget.Spec.MaxUnavailable
	if maxUnavailable != nil || minAvailable != nil && minAvailable.Type == intstr.String {
		expected, s.fault = r.scaleOf(budget, pods)
	}
	s.desired, _ = intstr.GetScaledValueFromIntOrPercent(minAvailable, expected, true) // 0 without one
	if unavailable, err := intstr.GetScaledValueFromIntOrPercent(maxUnavailable, expected, true); err == nil {
		s.desired = max(0, expected-unavailable)
	}
	if minAvailable == nil && maxUnavailable == nil {
		s.fault = "it has neither minAvailable nor maxUnavailable, and so allows no disruption"
	}
	if s.fault == "" {
		s.allowed = max(0, s.healthy-s.desired)
	}
	return s
}

// scaleOf adds up the replicas that the pods' controllers want. If the input lacks a controller, it counts that one's pods.
func (r Round) scaleOf(budget *policyv1.PodDisruptionBudget, pods []*inventory.Pod) (replicas int, fault string) {
	const needsScale = "a percentage or maxUnavailable needs pods whose controller has replicas"
	var seen []kinds.Object
	for _, p := range pods {
		owner := workload.Controlling(r.inv, p)
		_, isBuiltIn := kinds.Named(p.Owner.Kind)
		switch {
		case p.Owner.Kind == "" || slices.Contains(seen, owner):
		case p.IsDaemonOrStatic() || p.Owner.Kind == kinds.Job:
			return 0, fmt.Sprintf("%s, and that of %s is a %s", needsScale, p.Name, p.Owner.Kind)
		case !isBuiltIn && !kinds.HandWritten(budget) && budget.Status.ExpectedPods == 0:
			return 0, fmt.Sprintf("%s, and its status shows none for the %s %s", needsScale, p.Owner.Kind, p.Owner.Name)
		case owner != nil:
			seen = append(seen, owner)
			replicas += workload.Replicas(owner)
		case p.Active():
			replicas++
		}
	}
	if replicas == 0 {
		return 0, needsScale
	}
	return replicas, ""
}
