package priorities

import (
	"context"

	"github.com/berth-scheduler/berth/algorithm"
)

// Equal gives every node 1.
type Equal struct{}

// Describe implements [algorithm.Describer].
func (Equal) Describe() algorithm.Description {
	return algorithm.Description{Names: []string{"EqualPriority"}, Summary: "none: every node gets 1"}
}

// Scorer implements [algorithm.Priority].
func (Equal) Scorer(context.Context, *algorithm.Pod, *algorithm.View, algorithm.NodeSet) (algorithm.Scorer, error) {
	return constant(1), nil
}
