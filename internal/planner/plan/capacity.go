package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A Capacity is how many more replicas of a workload fit.
type Capacity struct {
	Workload string `json:"workload"`
	Replicas int    `json:"replicas"`
	Nodes    []Room `json:"nodes"`
	// LimitedBy and Message say why one more replica does not fit. They are empty if counting stopped at [MaxPods].
	LimitedBy []Limit `json:"limitedBy"`
	Message   string  `json:"message"`
	// Varies says that the number can depend on how ties between nodes are broken.
	Varies bool `json:"varies"`
	// Relaxed counts those of the replicas that break a predicate that has relaxed.
	Relaxed Relaxed `json:"relaxed,omitzero"`
	// Pending counts the workload's existing replicas that do not fit.
	Pending int `json:"podsPending"`
	inventory.Basis
}

// Room is how many replicas one node takes.
type Room struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
}

// A Limit is something that some nodes have run out of.
type Limit struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Nodes  int    `json:"nodesRefused"`
}

// A Growth is how many copies of a node the pending pods need.
type Growth struct {
	NodeLike    string `json:"nodeLike"`
	NodesNeeded int    `json:"nodesNeeded"`
	// Pending counts the pods that do not fit without new nodes. StillPending are those that no number of copies would help.
	Pending      int       `json:"podsPending"`
	StillPending []Pending `json:"stillPending"`
	inventory.Basis
}

// Capacity makes the changes and places the pending pods. Then it adds replicas, without preemption, until one does not fit.
func (p Planner) Capacity(ctx context.Context, inv *inventory.Inventory, changes Changes, ref subject.Ref) (*Capacity, error) {
	r := p.newRun(inv)
	if err := r.simulate(ctx, changes); err != nil {
		return nil, err
	}
	obj, err := p.Scope.FindOne(inv, ref)
	if err != nil {
		return nil, err
	}
	out := &Capacity{Workload: workload.Name(obj), Pending: len(r.pendingOf(obj))}
	maker := workload.NewMaker(inv, obj, obj)
	pod := maker.Next()
	out.Varies = orderMatters(pod)
	withoutPreemption := *p.ProfileOf(pod)
	withoutPreemption.Preemption.Disabled = true
	perNode := map[string]int{}
	offline := r.scheduler(replicaCounter{store{r}, perNode, &out.Relaxed})
	offline.ProfileOf = func(*v1.Pod) *algorithm.Profile { return &withoutPreemption }

	r.Meter.Begin("Adding replicas", 0)
	set, _ := obj.(*appsv1.StatefulSet)
	refusal := r.controllers.Accept(set, pod)
	for refusal == "" && out.Replicas < MaxPods {
		pending := offline.Run(ctx, []*v1.Pod{pod})
		if pending == nil {
			out.Replicas++
			pod = maker.Next()
			refusal = r.controllers.Accept(set, pod)
			continue
		}
		pod = pending[0].Pod
		if !pending[0].RelaxesAt.IsZero() {
			out.Relaxed.Seconds = max(out.Relaxed.Seconds, InSeconds(-inv.Clock().Since(pending[0].RelaxesAt)))
			inv.WaitUntil(pending[0].RelaxesAt)
			continue
		}
		e, err := inv.Cluster.Explain(ctx, &withoutPreemption, pod, p.Seed)
		if err := cmp.Or(pending[0].Err, err); err != nil {
			return nil, fmt.Errorf("could not judge a pod of %s: %w", out.Workload, err)
		}
		out.Message, out.LimitedBy = pending[0].Message, limits(e.Nodes)
		break
	}
	if refusal != "" {
		out.Message, out.LimitedBy = refusal, []Limit{{Rule: "admission", Reason: refusal}}
	}
	for _, node := range slices.Sorted(maps.Keys(perNode)) {
		out.Nodes = append(out.Nodes, Room{Name: node, Replicas: perNode[node]})
	}
	slices.SortStableFunc(out.Nodes, func(a, b Room) int { return b.Replicas - a.Replicas })
	out.AddGaps(append(r.gaps(), inv.Gaps([]*v1.Pod{pod})...))
	return out, errors.Join(r.faults()...)
}

// A replicaCounter is a [scheduler.Store] that counts the replicas on each node, and does not add them to the inventory.
type replicaCounter struct {
	store
	perNode map[string]int
	relaxed *Relaxed
}

func (c replicaCounter) Bind(_ *v1.Pod, node string, waived []string) {
	c.relaxed.Pods += oneIf(waived != nil)
	c.perNode[node]++
	c.Meter.Step()
}

// gaps returns the gaps of the run's result, with one more for each selector that matched no node, and for each refusal.
func (r *run) gaps() []inventory.Gap {
	for _, selector := range r.out.Unmatched {
		r.inv.AddDecisiveGap("no node matches %s", selector)
	}
	r.noteRefusals()
	return r.result(nil).Gaps
}

// orderMatters reports whether where the first replicas go can decide how many fit. Under
// one spread constraint or one anti-affinity term, every order fills each domain alike.
func orderMatters(pod *v1.Pod) bool {
	constraints := 0
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == v1.DoNotSchedule {
			constraints++
		}
	}
	for _, term := range algorithm.NewPod(pod).Terms {
		if term.Required && !term.Repels {
			return true
		}
		if term.Required {
			constraints++
		}
	}
	return constraints > 1
}

// limits counts the nodes that were refused for each reason. It prefers the nodes that could take the pod
// if they had more room, and counts all nodes only if there is no such node.
func limits(nodes []algorithm.NodeReport) (limits []Limit) {
	exhausted := slices.DeleteFunc(slices.Clone(nodes), func(n algorithm.NodeReport) bool {
		return slices.ContainsFunc(n.Refusals, func(r algorithm.Refusal) bool { return r.Unresolvable })
	})
	if len(exhausted) > 0 {
		nodes = exhausted
	}
	index := map[Limit]int{}
	for _, n := range nodes {
		for _, refusal := range n.Refusals {
			limit := Limit{Rule: refusal.Rule, Reason: refusal.Text}
			if _, ok := index[limit]; !ok {
				index[limit] = len(limits)
				limits = append(limits, limit)
			}
			limits[index[limit]].Nodes++
		}
	}
	slices.SortStableFunc(limits, func(a, b Limit) int { return b.Nodes - a.Nodes })
	return limits
}

// pendingOf returns a workload's pending pods. For nil, it returns all pending pods in scope except daemon pods.
func (r *run) pendingOf(obj kinds.Object) []Pending {
	wanted := sets.New[string]()
	switch obj := obj.(type) {
	case nil:
		isWaiting := func(p *inventory.Pod) bool { return p.Node == "" && p.Active() && !p.IsDaemonOrStatic() }
		for _, p := range r.inv.Pods("", isWaiting) {
			wanted.Insert(p.String())
		}
		for id := range r.outOfScope {
			wanted.Delete(id.String())
		}
	case *v1.Pod:
		wanted.Insert(algorithm.IDOf(obj).String())
	default:
		for _, p := range workload.Active(r.inv, obj) {
			wanted.Insert(p.String())
		}
	}
	result := r.result(nil)
	pending := slices.DeleteFunc(result.Pending, func(p Pending) bool { return !wanted.Has(p.Pod) })
	for _, stuck := range result.Stuck { // a StatefulSet creates these once its pending pod has a node
		if stuck.Node == "" && (obj == nil || stuck.Workload == workload.Name(obj)) {
			pending = append(pending, Pending{Pod: stuck.Pod, Message: stuck.Why, New: true, About: About{Workload: stuck.Workload}})
		}
	}
	return pending
}

// NodesNeeded makes the changes, and finds the fewest copies of a node that place as many pending pods as
// any number of copies could. If ref has a name, only that workload's pods count.
func (p Planner) NodesNeeded(ctx context.Context, inv *inventory.Inventory, c Changes, like string, ref subject.Ref) (*Growth, error) {
	var failure error
	try := func(nodes int) growthTrial {
		trial, err := p.tryGrowth(ctx, inv, c, Addition{like, nodes}, ref)
		failure = cmp.Or(failure, err)
		return trial
	}
	first := try(0)
	pending := first.pending
	most := min(first.mostNeeded, MaxNodes)
	out := &Growth{NodeLike: like, Pending: len(pending), StillPending: pending}
	out.AddGaps(first.gaps)
	if failure != nil || len(pending) == 0 {
		return out, failure
	}
	unplaceable := try(most).pending
	if len(unplaceable) < len(pending) {
		out.StillPending = unplaceable
		out.NodesNeeded = 1 + sort.Search(most-1, func(i int) bool { return len(try(1+i).pending) <= len(unplaceable) })
	}
	return out, failure
}

// A growthTrial is the outcome of the changes with some number of nodes added.
type growthTrial struct {
	pending    []Pending
	gaps       []inventory.Gap
	mostNeeded int // more nodes than this could not help
}

// tryGrowth simulates the changes with more nodes, and then rolls the inventory back.
func (p Planner) tryGrowth(ctx context.Context, inv *inventory.Inventory, c Changes, more Addition, ref subject.Ref) (growthTrial, error) {
	defer inv.Begin().Rollback()
	r := p.newRun(inv)
	c.Add = append(slices.Clip(c.Add), more)
	err := r.simulate(ctx, c)
	if err == nil {
		err = errors.Join(r.faults()...)
	}
	var obj kinds.Object
	if err == nil && ref.Name != "" {
		obj, err = p.Scope.FindOne(inv, ref)
	}
	log := r.controllers.Log()
	trial := growthTrial{pending: r.pendingOf(obj), gaps: r.gaps(), mostNeeded: len(r.pending) + len(log.Stuck)}
	for _, rollout := range log.Rollouts { // a stalled rollout has yet to create some of its pods
		trial.mostNeeded += rollout.Outdated
	}
	return trial, err
}
