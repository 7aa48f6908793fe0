package plan

import (
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/usage"
)

// Measure returns the usage of each node that is not cordoned.
func Measure(inv *inventory.Inventory) map[string]usage.ByResource {
	return usage.Measure(inv.Cluster, func(n *v1.Node) (string, bool) { return n.Name, !n.Spec.Unschedulable })
}

// CompareUsage gives the totals, and cpu and memory for each node on which anything has changed.
func CompareUsage(before, after map[string]usage.ByResource) (totals []Usage, nodes []NodeUsage) {
	compare := func(name v1.ResourceName, a, b usage.ByResource) Usage {
		return Usage{Resource: string(name), Before: usage.NewShare(name, a[name]), After: usage.NewShare(name, b[name])}
	}
	a, b := usage.Total(before), usage.Total(after)
	for _, name := range usage.ResourcesToShow(a, b) {
		totals = append(totals, compare(name, a, b))
	}
	for _, node := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		if !maps.Equal(before[node], after[node]) {
			cpu := compare(v1.ResourceCPU, before[node], after[node])
			memory := compare(v1.ResourceMemory, before[node], after[node])
			nodes = append(nodes, NodeUsage{Node: node, CPU: cpu, Memory: memory})
		}
	}
	return totals, nodes
}
