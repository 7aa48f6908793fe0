package predicates

import (
	"context"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// Taints refuses nodes with a NoSchedule or NoExecute taint that the pod does not tolerate.
type Taints struct{}

// Describe implements [algorithm.Describer].
func (Taints) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"PodToleratesNodeTaints", "PodToleratesNodeNoExecuteTaints"},
		Summary: "nodes with a NoSchedule or NoExecute taint that is not tolerated",
		Runs:    algorithm.Always,
		Plugin:  "TaintToleration",
	}
}

// Filter implements [algorithm.Predicate].
func (Taints) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	tolerations := nodefit.Tolerations(p.Spec.Tolerations)
	return nodeFilter(tolerations.Reads(), tolerations.Admit,
		"node(s) had untolerated taint(s)",
		func(n *algorithm.Node) string {
			var taints []string
			for i := range n.Spec.Taints {
				if taint := &n.Spec.Taints[i]; tolerations.IsObstacle(taint) {
					taints = append(taints, taint.ToString())
				}
			}
			return "needs a toleration for " + strings.Join(taints, ", ")
		},
	), nil
}
