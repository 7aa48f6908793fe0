package priorities

import (
	"context"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/spread"
)

// SelectorSpread is the spreading that [TopologySpread] replaced. It favours
// the nodes, and twice as much the zones, with the fewest pods of the same
// Services and controller. Only pods on feasible nodes count. It leaves alone a
// pod that has spread constraints of its own.
type SelectorSpread struct{}

// Describe implements [algorithm.Describer].
func (SelectorSpread) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"SelectorSpreadPriority", "ServiceSpreadingPriority"},
		Summary: "nodes and zones with few pods of the same Services and controller",
	}
}

// Watches implements [algorithm.Watcher].
func (SelectorSpread) Watches() []algorithm.Kind { return spread.SiblingKinds() }

// Scorer implements [algorithm.Priority].
func (SelectorSpread) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, feasible algorithm.NodeSet) (algorithm.Scorer, error) {
	if len(p.Spec.TopologySpreadConstraints) > 0 {
		return algorithm.Scorer{}, nil
	}
	siblings := spread.Peers(p, v, spread.Siblings(p, v))
	perNode, perZone := v.Tally(byNode{}), v.Tally(byZone{})
	perNode.Add(siblings, 1, feasible)
	perZone.Add(siblings, 1, feasible)
	mostOnNode, mostInZone := highest(perNode), highest(perZone)

	zoneShare := 2.0 / 3.0 // a variable, so that 1-zoneShare is rounded as a float64 is
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			onNode, _ := perNode.At(n)
			score := shareLeft(onNode, mostOnNode)
			if inZone, ok := perZone.At(n); ok {
				score = float64(score*(1-zoneShare)) + float64(zoneShare*shareLeft(inZone, mostInZone))
			}
			return int64(score)
		},
		Reads: algorithm.PerDomain(perNode, perZone),
	}, nil
}

func highest(t *algorithm.Tally) (most int64) {
	for sum := range t.Sums() {
		most = max(most, sum)
	}
	return most
}
