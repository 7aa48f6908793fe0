// Package usage adds up what has been requested of nodes. Start at [Measure].
package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// A ByResource has the usage of each resource.
type ByResource map[v1.ResourceName]algorithm.Usage

// Measure has a ledger for each group of nodes. It leaves out those for which groupOf returns false.
func Measure(cluster *engine.Cluster, groupOf func(*v1.Node) (string, bool)) map[string]ByResource {
	groups := map[string]ByResource{}
	cluster.Inspect(func(v *algorithm.View) {
		for n := range v.Nodes(v.All()) {
			group, counts := groupOf(n.Node)
			if !counts {
				continue
			} else if groups[group] == nil {
				groups[group] = ByResource{}
			}
			for name := range n.Status.Allocatable {
				groups[group].add(name, n.Usage(name))
			}
		}
	})
	return groups
}

func (l ByResource) add(name v1.ResourceName, u algorithm.Usage) {
	const ceiling = 1 << 61 // far above any real sum, and safe to add to
	l[name] = algorithm.Usage{Allocatable: min(ceiling, l[name].Allocatable+u.Allocatable), Requested: min(ceiling, l[name].Requested+u.Requested)}
}

// Total adds up the groups.
func Total(groups map[string]ByResource) ByResource {
	total := ByResource{}
	for _, l := range groups {
		for name, u := range l {
			total.add(name, u)
		}
	}
	return total
}

// ResourcesToShow returns cpu, memory and pods, and then any devices, and whatever else has been requested.
func ResourcesToShow(ledgers ...ByResource) []v1.ResourceName {
	usual, others := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods}, ByResource{}
	for _, l := range ledgers {
		for name, u := range l {
			if !slices.Contains(usual, name) && (u.Requested > 0 || u.Allocatable > 0 && strings.Contains(string(name), "/")) {
				others[name] = u
			}
		}
	}
	return append(usual, slices.SortedFunc(maps.Keys(others), cmp.Compare)...)
}
