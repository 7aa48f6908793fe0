package priorities

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/affinity"
)

// PodAffinity adds up the pod's preferences about other pods, and theirs about it.
type PodAffinity struct {
	// HardWeight is the weight of a placed pod's required affinity to this one.
	HardWeight int64
	// OnlyIfOwn skips the scoring of a pod that has no preferred terms of its own.
	OnlyIfOwn bool
}

// Describe implements [algorithm.Describer].
func (PodAffinity) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"InterPodAffinityPriority"},
		Summary: "nodes that suit preferred pod affinity and anti-affinity, the pod's and others'",
		Weight:  2,
		Plugin:  "InterPodAffinity",
	}
}

// Watches implements [algorithm.Watcher].
func (PodAffinity) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Namespaces} }

// Scorer implements [algorithm.Priority].
func (a PodAffinity) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	if p.TermsErr != nil {
		return algorithm.Scorer{}, p.TermsErr
	}
	if a.OnlyIfOwn && !slices.ContainsFunc(p.Terms, func(t algorithm.Term) bool { return !t.Required }) {
		return algorithm.Scorer{}, nil
	}
	var weights affinity.Tallies
	for _, term := range p.Terms {
		if !term.Required {
			weights.Add(v, term.TopologyKey, affinity.Count(v, affinity.Own(v, term)), signedWeight(term))
		}
	}
	for term, holders := range v.TermsAbout(p, func(t algorithm.Term) bool { return !t.Required || !t.Repels }) {
		if term.Required {
			weights.Add(v, term.TopologyKey, holders, a.HardWeight)
		} else {
			weights.Add(v, term.TopologyKey, holders, signedWeight(term))
		}
	}
	if weights.Empty() {
		return algorithm.Scorer{}, nil
	}
	return algorithm.Scorer{
		Score: weights.Sum,
		Normalize: func(raw, lo, hi int64) int64 {
			if lo == hi {
				return 0
			}
			return int64(algorithm.MaxScore * (float64(raw-lo) / float64(hi-lo)))
		},
		Reads: weights.Reads(),
	}, nil
}

func signedWeight(term algorithm.Term) int64 {
	if term.Repels {
		return -int64(term.Weight)
	}
	return int64(term.Weight)
}
