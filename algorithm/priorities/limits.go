package priorities

import (
	"context"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-scheduler/berth/algorithm"
)

// ResourceLimits gives 1, enough to break a tie, to the nodes that are large
// enough for the pod's cpu limit or for its memory limit.
type ResourceLimits struct{}

// Describe implements [algorithm.Describer].
func (ResourceLimits) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"ResourceLimitsPriority"},
		Summary: "by 1 point, nodes large enough for the pod's cpu or memory limit",
	}
}

// Scorer implements [algorithm.Priority].
func (ResourceLimits) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	limits := resourcehelper.PodLimits(p.Pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	cpu, memory := newDemand(v, v1.ResourceCPU, limits), newDemand(v, v1.ResourceMemory, limits)
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			for _, limit := range [...]demand{cpu, memory} {
				if limit.amount > 0 && limit.amount <= limit.resource.On(n).Allocatable {
					return 1
				}
			}
			return 0
		},
		Reads: algorithm.NodeObject([2]int64{cpu.amount, memory.amount}),
	}, nil
}
