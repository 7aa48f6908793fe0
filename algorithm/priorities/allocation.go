package priorities

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/requests"
)

// LeastRequested favours the nodes that would have the most cpu and memory left.
type LeastRequested struct{}

// Scorer implements [algorithm.Priority].
func (LeastRequested) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	return meanShare(p, v, true), nil
}

// MostRequested favours the nodes that would have the least left, which packs them.
type MostRequested struct{}

// Scorer implements [algorithm.Priority].
func (MostRequested) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	return meanShare(p, v, false), nil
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

// Balanced favours the nodes on which cpu and memory would be equally used.
type Balanced struct{}

// Scorer implements [algorithm.Priority].
func (Balanced) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	cpu := demand{v.Resource(v1.ResourceCPU), p.Request(v1.ResourceCPU)}
	memory := demand{v.Resource(v1.ResourceMemory), p.Request(v1.ResourceMemory)}
	if cpu.amount == 0 && memory.amount == 0 {
		return algorithm.Scorer{}, nil // or all such pods would be drawn to one node
	}
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			cpuUsed, cpuAll := cpu.use(n)
			memoryUsed, memoryAll := memory.use(n)
			if cpuAll == 0 || memoryAll == 0 {
				return algorithm.MaxScore
			}
			deviation := math.Abs((float64(cpuUsed)/float64(cpuAll) - float64(memoryUsed)/float64(memoryAll)) / 2)
			return int64((1 - deviation) * algorithm.MaxScore)
		},
		Reads: algorithm.NodeAndPods([2]int64{cpu.amount, memory.amount}),
	}, nil
}

// A demand is an amount of a resource that the pod would add to a node.
type demand struct {
	resource algorithm.Resource
	amount   int64
}

func newDemand(v *algorithm.View, name v1.ResourceName, list v1.ResourceList) demand {
	return demand{v.Resource(name), requests.Amount(name, list[name])}
}

// use returns how much the node would have in use, which is never more than allocatable.
func (d *demand) use(n *algorithm.Node) (used, allocatable int64) {
	usage := d.resource.On(n)
	return min(usage.Requested+d.amount, usage.Allocatable), usage.Allocatable
}

// nonZeroUse is like use, by [algorithm.Usage.NonZero].
func (d *demand) nonZeroUse(n *algorithm.Node) (used, allocatable int64) {
	usage := d.resource.On(n)
	return min(usage.NonZero+d.amount, usage.Allocatable), usage.Allocatable
}
