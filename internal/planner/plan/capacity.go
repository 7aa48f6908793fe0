package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/engine/requests"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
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

// scoredReplicas is how many replicas [Planner.Capacity] places as a scheduler would. After that it fills one node at a
// time, unless the order could change the count. That way a replica costs the same however many nodes there are.
const scoredReplicas = 1000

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
	counter := &replicaCounter{store: store{r}, perNode: perNode, relaxed: &out.Relaxed}
	offline := r.scheduler(counter)
	canFillInTurn := !out.Varies && withoutPreemption.ReplicasAlike && withoutPreemption.Extenders == nil &&
		len(pod.Spec.ResourceClaims) == 0 && !requests.AnyExtended(pod)
	offline.ProfileOf = func(*v1.Pod) *algorithm.Profile { return &withoutPreemption }

	r.Meter.Begin("Adding replicas", 0)
	set, _ := obj.(*appsv1.StatefulSet)
	fellows, refusal := r.acceptWithGang(set, pod, maker)
	for refusal == "" && out.Replicas < MaxPods {
		pending := offline.Run(ctx, append([]*v1.Pod{pod}, fellows...))
		if pending == nil {
			out.Replicas += 1 + len(fellows)
			pod, fellows = maker.Next(), nil
			refusal = r.controllers.Accept(set, pod)
			if canFillInTurn && out.Replicas >= scoredReplicas {
				withoutPreemption.Priorities = nil
				pod.Status.NominatedNodeName = counter.lastNode // which is tried by itself first
			}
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
		if e.Node != "" && gang.Of(pod) != nil { // it would fit by itself
			out.LimitedBy = []Limit{{Rule: engine.GangRule, Reason: out.Message}}
		}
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
	perNode  map[string]int
	relaxed  *Relaxed
	lastNode string
}

func (c *replicaCounter) Bind(_ *v1.Pod, node string, waived []string) {
	c.relaxed.Pods += oneIf(waived != nil)
	c.perNode[node]++
	c.lastNode = node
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

// acceptWithGang admits a pod, and then makes and admits as many more as its gang lacks, since those are placed together.
func (r *run) acceptWithGang(set *appsv1.StatefulSet, pod *v1.Pod, maker *workload.Maker) (fellows []*v1.Pod, refusal string) {
	state := r.inv.Cluster.Gang(gang.IDOf(pod))
	refusal = r.controllers.Accept(set, pod)
	for refusal == "" && len(fellows)+1 < min(state.Lacking(state.Placed), MaxPods) {
		fellows = append(fellows, maker.Next())
		refusal = r.controllers.Accept(set, fellows[len(fellows)-1])
	}
	return fellows, refusal
}
