package priorities

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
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
	wanted := [2]int64{requests.Amount(v1.ResourceCPU, list[v1.ResourceCPU]), requests.Amount(v1.ResourceMemory, list[v1.ResourceMemory])}
	return engine.BulkScorer(v, algorithm.NodeAndPods(wanted), func(slots []int32, cpu, memory []algorithm.Usage, points []uint8) {
		wantedCPU, wantedMemory := wanted[0], wanted[1]
		for _, slot := range slots {
			cpuAll, memoryAll := cpu[slot].Allocatable, memory[slot].Allocatable
			cpuPart, memoryPart := min(cpu[slot].NonZero+wantedCPU, cpuAll), min(memory[slot].NonZero+wantedMemory, memoryAll)
			if free {
				cpuPart, memoryPart = cpuAll-cpuPart, memoryAll-memoryPart
			}
			sum := uint8(percent(cpuPart, cpuAll) + percent(memoryPart, memoryAll))
			if cpuAll != 0 && memoryAll != 0 {
				sum /= 2
			}
			points[slot] = sum
		}
	})
}
