package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A Growth is how many copies of a node the pending pods need.
type Growth struct {
	NodeLike    string `json:"nodeLike"`
	NodesNeeded int    `json:"nodesNeeded"`
	// Pending counts the pods that do not fit without new nodes. StillPending are those that no number of copies would help.
	Pending      int       `json:"podsPending"`
	StillPending []Pending `json:"stillPending"`
	inventory.Basis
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
	left := map[int][]Pending{0: pending}
	out.NodesNeeded = fewestNodes(most, func(nodes int) int {
		if _, tried := left[nodes]; !tried {
			left[nodes] = try(nodes).pending
		}
		return len(left[nodes])
	})
	out.StillPending = left[out.NodesNeeded]
	return out, failure
}

// fewestNodes returns the lowest number of nodes that leaves no more pods pending than the most would. Each try is a whole
// simulation. So it extrapolates from how many pods a node has taken so far, which usually needs five tries at any size.
func fewestNodes(most int, pendingWith func(nodes int) int) int {
	tooFew, enough, fewestPending := 0, most+1, 0
	next, stride := min(most, max(1, most/32)), 1
	for enough-tooFew > 1 {
		pending := pendingWith(next)
		placed := pendingWith(tooFew) - pending
		switch {
		case pending <= fewestPending:
			enough = next
			next = max(enough-stride, (tooFew+enough)/2)
			stride *= 2
		case enough > most && (placed <= 0 || next == most): // some pods may never fit, so find out how many
			enough, fewestPending = most, pendingWith(most)
			if pendingWith(0) <= fewestPending {
				return 0
			}
			tooFew = 0
		case placed <= 0:
			tooFew, next = next, (next+enough)/2
		default:
			more := ((pending-fewestPending)*(next-tooFew) + placed - 1) / placed
			tooFew, next = next, next+more
		}
		next = min(max(next, tooFew+1), enough-1)
	}
	return enough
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
