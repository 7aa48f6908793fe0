package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// Capacity makes the changes and places the pending pods. Then it adds replicas, evicting nobody, until one does not fit.
func (p Planner) Capacity(ctx context.Context, inv *inventory.Inventory, changes Changes, ref subject.Ref) (*report.Capacity, error) {
	r := p.newRun(inv)
	if err := r.play(ctx, changes); err != nil {
		return nil, err
	}
	obj, err := p.Scope.FindOne(inv, ref)
	if err != nil {
		return nil, err
	}
	out, perNode := &report.Capacity{Workload: workload.Name(obj), Pending: len(r.pendingOf(obj))}, map[string]int{}
	maker, simulation := workload.NewMaker(inv, obj, obj), r.simulation()
	pod := maker.Next()
	out.Varies = orderMatters(pod)
	peaceful := *p.ProfileOf(pod)
	peaceful.Preemption.Disabled, simulation.ProfileOf = true, func(*v1.Pod) *algorithm.Profile { return &peaceful }

	p.Meter.Begin("Adding replicas", 0)
	for ; out.Replicas < MaxPods; pod = maker.Next() {
		placed, pending := simulation.Run(ctx, []*v1.Pod{pod})
		if pending != nil {
			e, err := inv.Cluster.Explain(ctx, &peaceful, pod, p.Seed)
			if err = cmp.Or(pending[0].Err, err); err != nil {
				return nil, fmt.Errorf("could not judge a pod of %s: %w", out.Workload, err)
			}
			out.Message, out.LimitedBy = pending[0].Message, limits(e.Nodes)
			break
		}
		perNode[placed[0].Node]++
		out.Replicas++
	}
	for _, node := range slices.Sorted(maps.Keys(perNode)) {
		out.Nodes = append(out.Nodes, report.Room{Name: node, Replicas: perNode[node]})
	}
	slices.SortStableFunc(out.Nodes, func(a, b report.Room) int { return b.Replicas - a.Replicas })
	out.AddGaps(append(r.gaps(), inv.Gaps([]*v1.Pod{pod})...))
	return out, errors.Join(r.faults()...)
}

// gaps count a selector that matched no node among them.
func (r *run) gaps() []report.Gap {
	for _, selector := range r.out.Unmatched {
		r.inv.Miss("no node matches %s", selector)
	}
	return r.result(nil).Gaps
}

// orderMatters reports whether where the first replicas go can decide how many fit. Under
// one spread constraint or one anti-affinity term, every order fills each domain alike.
func orderMatters(pod *v1.Pod) bool {
	constraints := 0
	for _, c := range pod.Spec.TopologySpreadConstraints {
		constraints += oneIf(c.WhenUnsatisfiable == v1.DoNotSchedule)
	}
	for _, term := range algorithm.NewPod(pod).Terms {
		if term.Required && !term.Repels {
			return true
		}
		constraints += oneIf(term.Required)
	}
	return constraints > 1
}

// limits counts the reasons on the nodes that have run out of something. If there are none, it counts all.
func limits(nodes []algorithm.NodeReport) (limits []report.Limit) {
	exhausted := slices.DeleteFunc(slices.Clone(nodes), func(n algorithm.NodeReport) bool {
		return slices.ContainsFunc(n.Refusals, func(r algorithm.Refusal) bool { return r.Unresolvable })
	})
	if len(exhausted) > 0 {
		nodes = exhausted
	}
	index := map[report.Limit]int{}
	for _, n := range nodes {
		for _, refusal := range n.Refusals {
			limit := report.Limit{Rule: refusal.Rule, Reason: refusal.Text}
			if _, ok := index[limit]; !ok {
				index[limit], limits = len(limits), append(limits, limit)
			}
			limits[index[limit]].Nodes++
		}
	}
	slices.SortStableFunc(limits, func(a, b report.Limit) int { return b.Nodes - a.Nodes })
	return limits
}

// pendingOf returns a workload's pending pods or, for nil, all but the daemons'.
func (r *run) pendingOf(obj kinds.Object) []report.Pending {
	wanted := map[string]bool{}
	if pod, ok := obj.(*v1.Pod); ok {
		wanted[algorithm.IDOf(pod).String()] = true
	} else if obj != nil {
		for _, p := range workload.Active(r.inv, obj) {
			wanted[p.String()] = true
		}
	} else {
		for _, p := range r.inv.Pods("", func(p *inventory.Pod) bool { return p.Node == "" && p.Active() && !p.Tied() }) {
			wanted[p.String()] = true
		}
	}
	for id := range r.unasked {
		wanted[id.String()] = wanted[id.String()] && obj != nil
	}
	return slices.DeleteFunc(r.result(nil).Pending, func(p report.Pending) bool { return !wanted[p.Pod] })
}

// NodesNeeded makes the changes, and finds the fewest copies of a node that place as many of the pods
// still pending as a copy for each would. If ref has a name, only that workload's pods count.
func (p Planner) NodesNeeded(ctx context.Context, inv *inventory.Inventory, changes Changes, like string, ref subject.Ref) (*report.Growth, error) {
	var failure error
	try := func(nodes int) (*run, []report.Pending) {
		r, grown := p.newRun(inv.Clone()), changes
		grown.Add = append(slices.Clip(changes.Add), Addition{like, nodes})
		var obj kinds.Object
		if failure = cmp.Or(failure, r.play(ctx, grown), errors.Join(r.faults()...)); failure == nil && ref.Name != "" {
			obj, failure = p.Scope.FindOne(r.inv, ref)
		}
		return r, r.pendingOf(obj)
	}
	r, pending := try(0)
	out, most := &report.Growth{NodeLike: like, Pending: len(pending), StillPending: pending}, len(r.pending)
	if out.AddGaps(r.gaps()); failure != nil || len(pending) == 0 {
		return out, failure
	}
	for _, rollout := range r.out.Rollouts { // one that has stalled has more pods to come
		most += rollout.Outdated
	}
	most = min(most, MaxNodes)
	if _, hopeless := try(most); len(hopeless) < len(pending) {
		out.StillPending = hopeless
		out.NodesNeeded = 1 + sort.Search(most-1, func(i int) bool {
			_, left := try(1 + i)
			return len(left) <= len(hopeless)
		})
	}
	return out, failure
}
