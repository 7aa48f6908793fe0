package priorities

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/spread"
)

// TopologySpread scores by the pod's ScheduleAnyway topology spread constraints.
// A pod with no constraints of either kind is spread from the other pods of its
// Services and controller, over nodes and zones.
type TopologySpread struct {
	// Defaults, unless nil, replace the built-in constraints for such a pod. They have no selectors.
	Defaults []v1.TopologySpreadConstraint
}

// Describe implements [algorithm.Describer].
func (TopologySpread) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"EvenPodsSpreadPriority"},
		Summary: "nodes that suit the pod's ScheduleAnyway constraints or, if it has none, that spread its Services and controller",
		Weight:  2,
		Plugin:  "PodTopologySpread",
	}
}

// Watches implements [algorithm.Watcher].
func (TopologySpread) Watches() []algorithm.Kind { return spread.SiblingKinds() }

// Scorer implements [algorithm.Priority].
func (s TopologySpread) Scorer(
	_ context.Context, p *algorithm.Pod, v *algorithm.View, feasible algorithm.NodeSet,
) (algorithm.Scorer, error) {
	constraints, err := spread.Constraints(p, v, s.Defaults, v1.ScheduleAnyway)
	// Nodes that lack a key of the constraints are not counted or ranked,
	// unless those are the built-in ones.
	counted := spread.Labelled(v, constraints)
	if len(p.Spec.TopologySpreadConstraints) == 0 && s.Defaults == nil {
		constraints = builtinConstraints(p, v)
	}
	if len(constraints) == 0 {
		return algorithm.Scorer{}, err
	}

	parts := make([]constraintScore, len(constraints))
	var tallies []*algorithm.Tally
	for i, c := range constraints {
		parts[i] = newConstraintScore(p, v, c, counted, feasible.And(counted))
		tallies = append(tallies, parts[i].peers, parts[i].labelled)
	}
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			var sum float64
			for i := range parts {
				sum += parts[i].at(n)
			}
			return int64(math.Round(sum))
		},
		Normalize: func(raw, lo, hi int64) int64 {
			if hi == 0 {
				return algorithm.MaxScore
			}
			return algorithm.MaxScore * (hi + lo - raw) / hi
		},
		Reads: algorithm.PerDomain(tallies...),
		Skip:  feasible.Minus(counted),
	}, nil
}

func builtinConstraints(p *algorithm.Pod, v *algorithm.View) []spread.Constraint {
	siblings := spread.Siblings(p, v)
	if siblings.Empty() {
		return nil
	}
	return []spread.Constraint{
		{TopologySpreadConstraint: v1.TopologySpreadConstraint{TopologyKey: v1.LabelHostname, MaxSkew: 3}, Selector: siblings},
		{TopologySpreadConstraint: v1.TopologySpreadConstraint{TopologyKey: v1.LabelTopologyZone, MaxSkew: 5}, Selector: siblings},
	}
}

// A constraintScore computes one constraint's share of a node's raw score. A lower raw score is better.
type constraintScore struct {
	peers    *algorithm.Tally
	labelled *algorithm.Tally // tells which nodes have the key
	perPeer  float64          // the weight of each peer, which grows with the number of domains
	slack    float64          // added to every node, so that a larger maxSkew makes the differences matter less
}

func newConstraintScore(p *algorithm.Pod, v *algorithm.View, c spread.Constraint, counted, ranked algorithm.NodeSet) constraintScore {
	var topology algorithm.Topology = byNode{}
	if c.TopologyKey != v1.LabelHostname {
		topology = algorithm.ByLabel(c.TopologyKey)
		counted = c.Eligible(p, v, counted)
		if v.Inside(topology).Len() < v.All().Len() {
			topology = byValue(c.TopologyKey)
		}
	}
	peers := v.Tally(topology)
	peers.Add(spread.Peers(p, v, c.Selector), 1, counted)
	return constraintScore{
		peers:    peers,
		labelled: v.Tally(algorithm.ByLabel(c.TopologyKey)),
		perPeer:  math.Log(float64(v.Domains(topology, ranked) + 2)),
		slack:    float64(c.MaxSkew - 1),
	}
}

func (c *constraintScore) at(n *algorithm.Node) float64 {
	if _, ok := c.labelled.At(n); !ok {
		return 0
	}
	peers, _ := c.peers.At(n)
	return float64(float64(peers)*c.perPeer) + c.slack // the conversion rules out a fused multiply-add
}
