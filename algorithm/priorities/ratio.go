package priorities

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// CapacityRatio scores each resource by a curve over its utilization, and takes
// the weighted mean. As in kube-scheduler, a resource that scores 0 is left out
// of the mean, weight and all.
type CapacityRatio struct {
	// Shape needs at least one point, in order of rising utilization. The curve
	// runs straight between them and level outside them.
	Shape []Point
	// Resources default to cpu and memory.
	Resources []ResourceWeight
}

// A Point gives the score, from 0 to [algorithm.MaxScore], at a utilization in percent.
type Point struct {
	Utilization, Score int64
}

// Describe implements [algorithm.Describer].
func (CapacityRatio) Describe() algorithm.Description {
	return algorithm.Description{
		Names:    []string{"RequestedToCapacityRatioPriority"},
		Argument: "requestedToCapacityRatioArguments",
		Example:  `{"shape": [{"utilization": 100, "score": 10}], "resources": [{"name": "cpu", "weight": 1}]}`,
		Summary:  "nodes by a curve over how full they would be or, without an argument, empty nodes",
	}
}

// Scorer implements [algorithm.Priority].
func (r CapacityRatio) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	if r.Resources == nil {
		r.Resources = []ResourceWeight{{v1.ResourceCPU, 1}, {v1.ResourceMemory, 1}}
	}
	uses, reads := weightedUsesOf(p, v, r.Resources)
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			var sum, weights int64
			for _, resource := range uses {
				used, allocatable := resource.use(n)
				if allocatable <= 0 {
					continue
				}
				if score := r.at(percent(used, allocatable)); score > 0 {
					sum += score * resource.weight
					weights += resource.weight
				}
			}
			if weights == 0 {
				return 0
			}
			return int64(math.Round(float64(sum) / float64(weights)))
		},
		Reads: reads,
	}, nil
}

func (r CapacityRatio) at(utilization int64) int64 {
	from := r.Shape[0]
	if utilization <= from.Utilization {
		return from.Score
	}
	for _, to := range r.Shape[1:] {
		if utilization <= to.Utilization {
			return from.Score + (to.Score-from.Score)*(utilization-from.Utilization)/(to.Utilization-from.Utilization)
		}
		from = to
	}
	return from.Score
}
