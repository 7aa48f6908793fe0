package plan

import (
	"fmt"
	"math/rand/v2"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/controller"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// A run is one simulation in progress: its inventory, and a record of what has happened so far.
type run struct {
	Planner
	inv         *inventory.Inventory
	controllers *controller.Manager
	// outOfScope are the pods that are pending in the input but outside the Scope. They are placed, but not reported.
	outOfScope sets.Set[algorithm.PodID]
	// wasPending are all the pods that are pending in the input.
	wasPending sets.Set[algorithm.PodID]

	out              Result
	placed           []placement
	pending          []scheduler.Pending // the pods that the scheduler's last turn left without a node
	nodesWithDaemons int                 // how many of the added nodes have been given their daemon pods
}

type placement struct {
	pod    algorithm.PodID
	node   string
	waived []string
}

func (p Planner) newRun(inv *inventory.Inventory) *run {
	if p.Meter == nil {
		p.Meter = NoMeter{}
	}
	outOfScope, wasPending := sets.New[algorithm.PodID](), sets.New[algorithm.PodID]()
	for _, pod := range inv.Pending() {
		wasPending.Insert(algorithm.IDOf(pod))
		if !p.Scope.Admits(pod) {
			outOfScope.Insert(algorithm.IDOf(pod))
		}
	}
	controllers := controller.New(inv)
	if p.Shuffle {
		controllers.Random = rand.New(rand.NewPCG(p.Seed, 0))
	}
	return &run{
		Planner:     p,
		inv:         inv,
		wasPending:  wasPending,
		outOfScope:  outOfScope,
		controllers: controllers,
	}
}

// result reports the final outcome of each pod. The pods in anyway would be pending without the changes.
func (r *run) result(anyway baseline) *Result {
	out := r.out
	var judged []*v1.Pod
	for _, placed := range r.placed {
		p := r.inv.Current(placed.pod)
		if p != nil && !r.outOfScope.Has(p.PodID) {
			judged = append(judged, p.Object())
			out.Placed = append(out.Placed, Placed{Pod: p.String(), Node: placed.node, Waived: placed.waived, About: r.about(p)})
			out.Relaxed.Pods += oneIf(placed.waived != nil)
		}
	}
	spare := anyway.placedByOwner(r.pending)
	for _, pending := range r.pending {
		p := r.inv.Current(algorithm.IDOf(pending.Pod))
		isNew := len(pending.Pod.Spec.SchedulingGates) == 0 && !anyway.has(pending.Pod)
		if owner := replicaSetOf(pending.Pod); isNew && spare[owner] > 0 {
			spare[owner]--
			isNew = false
		}
		if p != nil && (isNew || !r.outOfScope.Has(p.PodID)) {
			judged = append(judged, pending.Pod)
			out.Pending = append(out.Pending, Pending{Pod: p.String(), Message: pending.Message, New: isNew, About: r.about(p)})
		}
	}
	out.Log = r.controllers.Log()
	out.Gaps = r.inv.Gaps(judged)
	return &out
}

func (r *run) about(p *inventory.Pod) About {
	return About{Workload: workload.Of(p), From: r.controllers.Origin(p)}
}

// faults returns an error for each pending pod on which a rule failed.
func (r *run) faults() (faults []error) {
	for _, p := range r.pending {
		if p.Err != nil {
			faults = append(faults, fmt.Errorf("could not judge %s: %w", algorithm.IDOf(p.Pod), p.Err))
		}
	}
	return faults
}

// noteRefusals is for answers that have no other place for what admission has refused.
func (r *run) noteRefusals() {
	for _, refused := range r.controllers.Log().Refused {
		r.inv.AddDecisiveGap("a server would refuse %s: %s", refused.What(), refused.Why)
	}
}
