package priorities

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// LeastRequested favours the nodes that would have the most left.
type LeastRequested struct {
	// Resources default to cpu and memory.
	Resources []ResourceWeight
}

// Describe implements [algorithm.Describer].
func (LeastRequested) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"LeastRequestedPriority"},
		Summary: "nodes with much cpu and memory left",
		Weight:  1,
		Plugin:  "NodeResourcesFit",
	}
}

// Scorer implements [algorithm.Priority].
func (r LeastRequested) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	return weightedShare(p, v, r.Resources, true), nil
}

// MostRequested favours the nodes that would have the least left, which packs them.
type MostRequested LeastRequested

// Describe implements [algorithm.Describer].
func (MostRequested) Describe() algorithm.Description {
	return algorithm.Description{Names: []string{"MostRequestedPriority"}, Summary: "nodes with little cpu and memory left"}
}

// Scorer implements [algorithm.Priority].
func (r MostRequested) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	return weightedShare(p, v, r.Resources, false), nil
}

// weightedShare scores the weighted mean percentage of the resources that would be free, or used.
func weightedShare(p *algorithm.Pod, v *algorithm.View, resources []ResourceWeight, free bool) algorithm.Scorer {
	if resources == nil {
		return meanShare(p, v, free)
	}
	uses, reads := weightedUsesOf(p, v, resources)
	return algorithm.Scorer{Reads: reads, Score: func(n *algorithm.Node) int64 {
		var sum, weights int64
		for _, resource := range uses {
			share, allocatable := resource.use(n)
			if allocatable <= 0 {
				continue
			}
			if free {
				share = allocatable - share
			}
			sum += percent(share, allocatable) * resource.weight
			weights += resource.weight
		}
		return sum / max(weights, 1)
	}}
}

// meanShare scores the mean percentage of cpu and memory that would be free, or
// used. A resource that the node has none of is left out.
func meanShare(p *algorithm.Pod, v *algorithm.View, free bool) algorithm.Scorer {
	list := requests.ToScore(p.Pod)
	cpu, memory := newDemand(v, v1.ResourceCPU, list), newDemand(v, v1.ResourceMemory, list)
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			cpuPart, cpuAll := cpu.nonZeroUse(n)
			memoryPart, memoryAll := memory.nonZeroUse(n)
			if free {
				cpuPart, memoryPart = cpuAll-cpuPart, memoryAll-memoryPart
			}
			sum := percent(cpuPart, cpuAll) + percent(memoryPart, memoryAll)
			if cpuAll != 0 && memoryAll != 0 {
				return sum / 2
			}
			return sum
		},
		Reads: algorithm.NodeAndPods([2]int64{cpu.amount, memory.amount}),
	}
}
