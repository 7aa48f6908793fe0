package load

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// LeastUsed scores the mean percentage of cpu and memory that would be idle, with the pod on the node.
type LeastUsed struct{}

// Describe implements [algorithm.Describer].
func (LeastUsed) Describe() algorithm.Description {
	return algorithm.Description{Names: []string{"LeastUsedPriority"}, Summary: "nodes whose measured use of cpu and memory is low"}
}

// Watches implements [algorithm.Watcher].
func (LeastUsed) Watches() []algorithm.Kind { return Kinds() }

// Scorer implements [algorithm.Priority].
func (LeastUsed) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	meter := NewMeter(v)
	pod := meter.estimateFor(p).Amounts
	cpu, memory := v.Resource(v1.ResourceCPU), v.Resource(v1.ResourceMemory)
	return algorithm.Scorer{
		Reads: algorithm.NodeAndPods(pod).AndClock(),
		Score: func(n *algorithm.Node) int64 {
			used := meter.On(n).plus(pod)
			return (percentIdle(used.CPU, cpu.On(n).Allocatable) + percentIdle(used.Memory, memory.On(n).Allocatable)) / 2
		},
	}, nil
}

func percentIdle(used, allocatable int64) int64 {
	if used >= allocatable {
		return 0
	}
	return algorithm.MaxScore * (allocatable - used) / allocatable
}
