package priorities

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// PreferredNodes favours the nodes that match the pod's preferred node affinity.
type PreferredNodes struct {
	// Added are terms that apply to every pod, in addition to its own.
	Added []v1.PreferredSchedulingTerm
}

// Describe implements [algorithm.Describer].
func (PreferredNodes) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"NodeAffinityPriority"},
		Summary: "nodes that match the pod's preferred node affinity",
		Weight:  2,
		Plugin:  "NodeAffinity",
	}
}

// Scorer implements [algorithm.Priority].
func (r PreferredNodes) Scorer(_ context.Context, p *algorithm.Pod, _ *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	preferred := r.Added
	if a := p.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		preferred = slices.Concat(r.Added, a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if len(preferred) == 0 {
		return algorithm.Scorer{}, nil
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(preferred)
	if err != nil {
		return algorithm.Scorer{}, err
	}
	return algorithm.Scorer{
		Score:     func(n *algorithm.Node) int64 { return terms.Score(n.Node) },
		Normalize: func(raw, _, hi int64) int64 { return percent(raw, hi) },
		Reads:     algorithm.NodeObject(nodefit.Encode(&v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: preferred})),
	}, nil
}
