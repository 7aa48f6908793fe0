package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/cli/report"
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

	out             report.Simulation
	placed, pending []scheduler.Outcome
	origins         map[algorithm.PodID]string // of the pods that replace others
	strains         []*strain
	makers          map[*appsv1.StatefulSet]*workload.Maker
}

func (p Planner) newRun(inv *inventory.Inventory) *run {
	unasked := sets.New[algorithm.PodID]()
	for _, pod := range inv.Pending() {
		if !p.Scope.Admits(pod) {
			unasked.Insert(algorithm.IDOf(pod))
		}
	}
	return &run{Planner: p, inv: inv, unasked: unasked, origins: map[algorithm.PodID]string{}, makers: map[*appsv1.StatefulSet]*workload.Maker{}}
}

func (r *run) simulation() scheduler.Simulation {
	return scheduler.Simulation{
		Cluster: r.inv.Cluster, ProfileOf: r.ProfileOf, Seed: r.Seed,
		Write: func(obj metav1.Object) { r.inv.Set(obj.(kinds.Object)) }, Attempted: r.Meter.Step,
	}
}

// settle places the pending pods, and then those that replace their victims.
func (r *run) settle(ctx context.Context) {
	for again := true; again; {
		again = r.schedule(ctx, r.inv.Pending())
	}
}

// schedule reports whether it has evicted any pod.
func (r *run) schedule(ctx context.Context, pods []*v1.Pod) (evicted bool) {
	r.Meter.Begin("Placing pods", len(pods))
	began := time.Now()
	placed, pending := r.simulation().Run(ctx, pods)
	r.out.Seconds.Schedule += report.InSeconds(time.Since(began))

	r.placed, r.pending = append(r.placed, placed...), pending
	for _, o := range placed {
		r.inv.Started(o.Pod, o.Node)
	}
	for _, o := range slices.Concat(placed, pending) {
		for _, victim := range o.Victims {
			r.out.Preempted = append(r.out.Preempted, report.Preempted{Pod: victim.String(), Node: victim.NodeName, By: o.Pod.String()})
			r.displace(r.inv.Pod(victim.Namespace, victim.Name))
			evicted = true
		}
	}
	return evicted
}

// result has each pod under its last fate.
func (r *run) result(anyway sets.Set[role]) *report.Simulation {
	out := r.out
	var judged []*v1.Pod
	for _, o := range slices.Concat(r.placed, r.pending) {
		p := r.inv.Pod(o.Pod.Namespace, o.Pod.Name)
		if p == nil || p.PodID != o.Pod {
			continue
		}
		pod := p.Object()
		isNew := o.Node == "" && len(pod.Spec.SchedulingGates) == 0 && !anyway.Has(roleOf(pod))
		if r.unasked.Has(o.Pod) && !isNew {
			continue
		}
		judged = append(judged, pod)
		if about := (report.About{Workload: workload.Of(p), From: r.origins[o.Pod]}); o.Node != "" {
			out.Placed = append(out.Placed, report.Placed{Pod: o.Pod.String(), Node: o.Node, Waived: o.Waived, About: about})
		} else {
			out.Pending = append(out.Pending, report.Pending{Pod: o.Pod.String(), Message: o.Message, New: isNew, About: about})
		}
	}
	out.BlockingBudgets, out.Gaps = r.blockingBudgets(), r.inv.Gaps(judged)
	return &out
}

func (r *run) faults() (faults []error) {
	for _, o := range r.pending {
		if o.Err != nil {
			faults = append(faults, fmt.Errorf("could not judge %s: %w", o.Pod, o.Err))
		}
	}
	return faults
}
