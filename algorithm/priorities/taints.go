package priorities

import (
	"context"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// SoftTaints favours the nodes with the fewest PreferNoSchedule taints that the
// pod does not tolerate.
type SoftTaints struct{}

// Describe implements [algorithm.Describer].
func (SoftTaints) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"TaintTolerationPriority"},
		Summary: "nodes with few untolerated PreferNoSchedule taints",
		Weight:  3,
		Plugin:  "TaintToleration",
	}
}

// Scorer implements [algorithm.Priority].
func (SoftTaints) Scorer(_ context.Context, p *algorithm.Pod, _ *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	tolerations := nodefit.Tolerations(p.Spec.Tolerations)
	return algorithm.Scorer{
		Score:     func(n *algorithm.Node) int64 { return untolerated(tolerations, n) },
		Normalize: func(raw, _, hi int64) int64 { return algorithm.MaxScore - percent(raw, hi) },
		Reads:     algorithm.Alike(bySoftTaints{}),
	}, nil
}

// bySoftTaints is a topology with a domain for each distinct list of PreferNoSchedule taints.
type bySoftTaints struct{}

func (bySoftTaints) Domain(node *v1.Node) (name string, ok bool) {
	for _, taint := range node.Spec.Taints {
		if taint.Effect == v1.TaintEffectPreferNoSchedule {
			name += strconv.Quote(taint.Key) + strconv.Quote(taint.Value)
		}
	}
	return name, name != ""
}

func untolerated(tolerations nodefit.Tolerations, n *algorithm.Node) (taints int64) {
	for i := range n.Spec.Taints {
		if taint := &n.Spec.Taints[i]; taint.Effect == v1.TaintEffectPreferNoSchedule && !tolerations.Tolerate(taint) {
			taints++
		}
	}
	return taints
}
