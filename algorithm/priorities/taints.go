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
func (SoftTaints) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	type anySoftTaint struct{}
	tainted := v.Select(algorithm.NodeObject(anySoftTaint{}), func(n *algorithm.Node) bool { return untolerated(nil, n) > 0 })
	if tainted.Len() == 0 {
		return constant(algorithm.MaxScore), nil
	}
	tolerations := nodefit.Tolerations(p.Spec.Tolerations)
	return algorithm.Scorer{
		Score:     func(n *algorithm.Node) int64 { return untolerated(tolerations, n) },
		Normalize: func(raw, _, hi int64) int64 { return algorithm.MaxScore - percent(raw, hi) },
		Reads:     tolerations.Reads(),
	}, nil
}

func untolerated(tolerations nodefit.Tolerations, n *algorithm.Node) (taints int64) {
	for i := range n.Spec.Taints {
		if taint := &n.Spec.Taints[i]; taint.Effect == v1.TaintEffectPreferNoSchedule && !tolerations.Tolerate(taint) {
			taints++
		}
	}
	return taints
}
