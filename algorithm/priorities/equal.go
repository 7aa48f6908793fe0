package priorities

import (
	"context"

	"github.com/berth-scheduler/berth/algorithm"
)

// Equal gives every node 1.
type Equal struct{}

// Scorer implements [algorithm.Priority].
func (Equal) Scorer(context.Context, *algorithm.Pod, *algorithm.View, algorithm.NodeSet) (algorithm.Scorer, error) {
	return constant(1), nil
}
