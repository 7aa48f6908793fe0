package priorities

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/algorithm"
)

// AvoidPods gives 0 to the nodes whose preferAvoidPods annotation names the
// pod's ReplicationController or ReplicaSet, and the maximum score to the rest.
type AvoidPods struct{}

// Describe implements [algorithm.Describer].
func (AvoidPods) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"NodePreferAvoidPodsPriority"},
		Summary: "nodes whose preferAvoidPods annotation does not name the pod's controller",
	}
}

// Scorer implements [algorithm.Priority].
func (AvoidPods) Scorer(_ context.Context, p *algorithm.Pod, _ *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	owner := metav1.GetControllerOfNoCopy(p)
	if owner == nil || owner.Kind != string(algorithm.ReplicationControllers) && owner.Kind != string(algorithm.ReplicaSets) {
		return constant(algorithm.MaxScore), nil
	}
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			avoided, err := corev1helpers.GetAvoidPodsFromNodeAnnotations(n.Annotations)
			if err != nil {
				return algorithm.MaxScore
			}
			for _, entry := range avoided.PreferAvoidPods {
				if c := entry.PodSignature.PodController; c != nil && c.Kind == owner.Kind && c.UID == owner.UID {
					return 0
				}
			}
			return algorithm.MaxScore
		},
		Reads: algorithm.NodeObject([2]string{owner.Kind, string(owner.UID)}),
	}, nil
}
