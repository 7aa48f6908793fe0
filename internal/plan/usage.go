package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/inventory"
	"github.com/berth-scheduler/berth/internal/report"
)

// A ledger is the usage of each resource, and a census has one for each node that is not cordoned.
type (
	ledger map[v1.ResourceName]algorithm.Usage
	census map[string]ledger
)

func measure(inv *inventory.Inventory) census {
	c := census{}
	inv.Cluster.Look(func(v *algorithm.View) {
		for n := range v.Nodes(v.All()) {
			if n.Spec.Unschedulable {
				continue
			}
			c[n.Name] = ledger{}
			for name := range n.Status.Allocatable {
				c[n.Name][name] = n.Usage(name)
			}
		}
	})
	return c
}

func (c census) total() ledger {
	const ceiling = 1 << 61 // far above any real sum, and safe to add to
	total := ledger{}
	for _, l := range c {
		for name, u := range l {
			total[name] = algorithm.Usage{Allocatable: min(ceiling, total[name].Allocatable+u.Allocatable), Requested: min(ceiling, total[name].Requested+u.Requested)}
		}
	}
	return total
}

// compareUsage gives the totals, and cpu and memory for each node.
func compareUsage(before, after census) (totals []report.Usage, nodes []report.NodeUsage) {
	compare := func(name v1.ResourceName, a, b ledger) report.Usage {
		return report.Usage{Resource: string(name), Before: report.NewShare(name, a[name]), After: report.NewShare(name, b[name])}
	}
	a, b := before.total(), after.total()
	usual := []v1.ResourceName{v1.ResourcePods, v1.ResourceMemory, v1.ResourceCPU}
	names := slices.SortedFunc(maps.Keys(sets.KeySet(a).Union(sets.KeySet(b))), func(x, y v1.ResourceName) int {
		return cmp.Or(slices.Index(usual, y)-slices.Index(usual, x), cmp.Compare(x, y))
	})
	for _, name := range names {
		isDevice := strings.Contains(string(name), "/") && a[name].Allocatable+b[name].Allocatable > 0
		if slices.Contains(usual, name) || isDevice || a[name].Requested+b[name].Requested > 0 {
			totals = append(totals, compare(name, a, b))
		}
	}
	for _, node := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		if !maps.Equal(before[node], after[node]) {
			nodes = append(nodes, report.NodeUsage{Node: node, CPU: compare(v1.ResourceCPU, before[node], after[node]), Memory: compare(v1.ResourceMemory, before[node], after[node])})
		}
	}
	return totals, nodes
}
