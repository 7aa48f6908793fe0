package predicates

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

const textCordoned = "node(s) were unschedulable"

// Cordon refuses cordoned nodes, unless the pod tolerates the taint that stands for a cordon.
type Cordon struct{}

// Describe implements [algorithm.Describer].
func (Cordon) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"CheckNodeUnschedulable"},
		Summary: "cordoned nodes",
		Runs:    algorithm.Always,
		Plugin:  "NodeUnschedulable",
	}
}

// Filter implements [algorithm.Predicate].
func (Cordon) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	if nodefit.Tolerations(p.Spec.Tolerations).Tolerate(&v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}) {
		return algorithm.Filter{}, nil
	}
	return nodeFilter(algorithm.NodeObject(noKey{}),
		func(n *algorithm.Node) bool { return !n.Spec.Unschedulable },
		textCordoned,
		func(*algorithm.Node) string { return "the node is cordoned" },
	), nil
}
