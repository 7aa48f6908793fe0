package predicates

import (
	"context"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
)

// Gates refuses a pod that has scheduling gates.
type Gates struct{}

// Describe implements [algorithm.Describer].
func (Gates) Describe() algorithm.Description {
	return algorithm.Description{
		ShownAs: "SchedulingGates",
		Summary: "every node, for a pod with scheduling gates",
		Runs:    algorithm.Always,
	}
}

// Filter implements [algorithm.Predicate].
func (Gates) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	var names []string
	for _, gate := range p.Spec.SchedulingGates {
		names = append(names, gate.Name)
	}
	if names == nil {
		return algorithm.Filter{}, nil
	}
	return algorithm.Nowhere("waiting for scheduling gates: "+strings.Join(names, ", "), ""), nil
}
