package plan

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/planner/usage"
)

// repack evicts and replaces every pod that has a controller, in an order that has the largest placed first.
func (r *run) repack() {
	movable := r.inv.Pods("", func(p *inventory.Pod) bool {
		return p.Node != "" && p.Active() && p.Owner.Kind != "" && !p.IsDaemonOrStatic()
	})
	sortLargestFirst(r.inv, movable)
	r.Meter.Begin("Taking pods off their nodes", len(movable))
	for _, p := range movable {
		r.controllers.Unschedule(p)
		r.Meter.Step()
	}
}

// sortLargestFirst goes by the resources of the cluster, with one more node of each of the types.
func sortLargestFirst(inv *inventory.Inventory, pods []*inventory.Pod, types ...nodetypes.Type) {
	total := usage.Total(Measure(inv))
	for _, t := range types {
		for name, amount := range t.Allocatable {
			total.Add(name, algorithm.Usage{Allocatable: requests.Amount(name, amount)})
		}
	}
	size := map[*inventory.Pod]float64{} // the pod's largest share of any of the cluster's resources
	for _, p := range pods {
		for _, request := range algorithm.NewPod(p.Object()).Requests {
			if request.Name != v1.ResourcePods {
				size[p] = max(size[p], float64(request.Amount)/float64(max(1, total[request.Name].Allocatable)))
			}
		}
	}
	slices.SortStableFunc(pods, func(a, b *inventory.Pod) int { return cmp.Compare(size[b], size[a]) })
}
