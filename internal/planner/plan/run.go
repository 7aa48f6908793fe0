package plan

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// A run is one course of events, and its record.
type run struct {
	Planner
	inv     *inventory.Inventory
	unasked sets.Set[algorithm.PodID] // pending in the input and out of scope: placed like any, but not reported

	out     Result
	placed  []placement
	pending []scheduler.Pending        // after the scheduler's last turn
	written []kinds.Object             // by the scheduler, and yet to be seen by the volume controller
	origins map[algorithm.PodID]string // of the pods that replace others
	strains []*strain
	makers  map[*appsv1.StatefulSet]*workload.Maker
}

type placement struct {
	pod    algorithm.PodID
	node   string
	waived []string
}

func (p Planner) newRun(inv *inventory.Inventory) *run {
	if p.Meter == nil {
		p.Meter = noMeter{}
	}
	unasked := sets.New[algorithm.PodID]()
	for _, pod := range inv.Pending() {
		if !p.Scope.Admits(pod) {
			unasked.Insert(algorithm.IDOf(pod))
		}
	}
	return &run{Planner: p, inv: inv, unasked: unasked, origins: map[algorithm.PodID]string{}, makers: map[*appsv1.StatefulSet]*workload.Maker{}}
}

// result has each pod under its last fate.
func (r *run) result(anyway sets.Set[role]) *Result {
	out := r.out
	var judged []*v1.Pod
	for _, placed := range r.placed {
		p := r.current(placed.pod)
		if p != nil && !r.unasked.Has(p.PodID) {
			judged = append(judged, p.Object())
			out.Placed = append(out.Placed, Placed{Pod: p.String(), Node: placed.node, Waived: placed.waived, About: r.about(p)})
		}
	}
	for _, pending := range r.pending {
		p := r.current(algorithm.IDOf(pending.Pod))
		isNew := len(pending.Pod.Spec.SchedulingGates) == 0 && !anyway.Has(roleOf(pending.Pod))
		if p != nil && (isNew || !r.unasked.Has(p.PodID)) {
			judged = append(judged, pending.Pod)
			out.Pending = append(out.Pending, Pending{Pod: p.String(), Message: pending.Message, New: isNew, About: r.about(p)})
		}
	}
	out.BlockingBudgets, out.Gaps = r.blockingBudgets(), r.inv.Gaps(judged)
	return &out
}

// current returns nil if the pod has ended, even if another has its name.
func (r *run) current(id algorithm.PodID) *inventory.Pod {
	p := r.inv.Pod(id.Namespace, id.Name)
	if p == nil || p.PodID != id {
		return nil
	}
	return p
}

func (r *run) about(p *inventory.Pod) About {
	return About{Workload: workload.Of(p), From: r.origins[p.PodID]}
}

func (r *run) faults() (faults []error) {
	for _, o := range r.pending {
		if o.Err != nil {
			faults = append(faults, fmt.Errorf("could not judge %s: %w", algorithm.IDOf(o.Pod), o.Err))
		}
	}
	return faults
}
