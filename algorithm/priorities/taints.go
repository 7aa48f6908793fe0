package priorities

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// SoftTaints favours the nodes with the fewest PreferNoSchedule taints that the
// pod does not tolerate.
type SoftTaints struct{}

// Scorer implements [algorithm.Priority].
func (SoftTaints) Scorer(_ context.Context, p *algorithm.Pod, _ *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	tolerations := nodefit.Tolerations(p.Spec.Tolerations)
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) (untolerated int64) {
			for i := range n.Spec.Taints {
				if taint := &n.Spec.Taints[i]; taint.Effect == v1.TaintEffectPreferNoSchedule && !tolerations.Tolerate(taint) {
					untolerated++
				}
			}
			return untolerated
		},
		Normalize: func(raw, lo, hi int64) int64 { return algorithm.MaxScore - shareOfHighest(raw, lo, hi) },
		Reads:     tolerations.Reads(),
	}, nil
}
