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

// Measure adds up the usage of each group of nodes. It leaves out the nodes for which groupOf returns false.
func Measure(cluster *engine.Cluster, groupOf func(*v1.Node) (string, bool)) map[string]ByResource {
	groups := map[string]ByResource{}
	cluster.Inspect(func(v *algorithm.View) {
		for n := range v.Nodes(v.All()) {
			group, counts := groupOf(n.Node)
			if !counts {
				continue
			}
			if groups[group] == nil {
				groups[group] = ByResource{}
			}
			for name := range n.Status.Allocatable {
				groups[group].Add(name, n.Usage(name))
			}
		}
	})
	return groups
}

// Add adds to the usage of one resource.
func (group ByResource) Add(name v1.ResourceName, u algorithm.Usage) {
	const ceiling = 1 << 61 // far above any real sum, and safe to add to
	group[name] = algorithm.Usage{
		Allocatable: min(ceiling, group[name].Allocatable+u.Allocatable),
		Requested:   min(ceiling, group[name].Requested+u.Requested),
	}
}

// Total adds up the groups.
func Total(groups map[string]ByResource) ByResource {
	total := ByResource{}
	for _, group := range groups {
		for name, u := range group {
			total.Add(name, u)
		}
	}
	return total
}

// ResourcesToShow returns cpu, memory and pods, and then any devices, and whatever else has been requested.
func ResourcesToShow(groups ...ByResource) []v1.ResourceName {
	usual := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods}
	others := ByResource{}
	for _, group := range groups {
		for name, u := range group {
			hasDevices := u.Allocatable > 0 && strings.Contains(string(name), "/")
			if !slices.Contains(usual, name) && (u.Requested > 0 || hasDevices) {
				others[name] = u
			}
		}
	}
	return append(usual, slices.SortedFunc(maps.Keys(others), cmp.Compare)...)
}
