package predicates

import (
	"context"
	"fmt"
	"math"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/spread"
)

// TopologySpread enforces the pod's DoNotSchedule topology spread constraints.
type TopologySpread struct {
	// Defaults spread a pod that has no constraints from the other pods of its
	// Services and controller. They have no selectors.
	Defaults []v1.TopologySpreadConstraint
}

// Describe implements [algorithm.Describer].
func (TopologySpread) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"EvenPodsSpread"},
		Summary: "nodes that would break a DoNotSchedule topology spread constraint",
		Runs:    algorithm.ForSafety,
		Plugin:  "PodTopologySpread",
	}
}

// Watches implements [algorithm.Watcher].
func (s TopologySpread) Watches() []algorithm.Kind {
	if len(s.Defaults) == 0 {
		return nil
	}
	return spread.SiblingKinds()
}

// A skewLimit is one constraint, worked out against the cluster.
type skewLimit struct {
	spread.Constraint
	peers  *algorithm.Tally
	fewest int64 // peers in the emptiest domain
	self   int64 // 1 if the pod would count as a peer
}

// skew returns how far the node's domain would be above the emptiest one.
func (l *skewLimit) skew(n *algorithm.Node) (skew int64, labelled bool) {
	peers, labelled := l.peers.At(n)
	return peers + l.self - l.fewest, labelled
}

// Filter implements [algorithm.Predicate].
func (s TopologySpread) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	constraints, err := spread.Constraints(p, v, s.Defaults, v1.DoNotSchedule)
	if len(constraints) == 0 {
		return algorithm.Filter{}, err
	}
	labelled := spread.Labelled(v, constraints)
	limits := make([]skewLimit, len(constraints))
	tallies := make([]*algorithm.Tally, len(constraints))
	for i, c := range constraints {
		limits[i] = newSkewLimit(p, v, c, c.Eligible(p, v, labelled))
		tallies[i] = limits[i].peers
	}

	const text = "node(s) didn't match pod topology spread constraints"
	return algorithm.Filter{
		// Each constraint has two verdicts, counting from Refused: one for too much skew, and one for a missing label.
		Check: func(n *algorithm.Node) algorithm.Verdict {
			for i := range limits {
				skew, labelled := limits[i].skew(n)
				if !labelled {
					return algorithm.Refused + algorithm.Verdict(2*i+1)
				}
				if skew > int64(limits[i].MaxSkew) {
					return algorithm.Refused + algorithm.Verdict(2*i)
				}
			}
			return algorithm.Fits
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
			l := &limits[(verdict-algorithm.Refused)/2]
			skew, labelled := l.skew(n)
			if !labelled {
				return []algorithm.Reason{{Text: text + " (missing required label)", Detail: "needs the label " + l.TopologyKey, Unresolvable: true}}
			}
			domain := l.TopologyKey + "=" + n.Labels[l.TopologyKey]
			return []algorithm.Reason{{
				Text:   text,
				Detail: fmt.Sprintf("%s would have a skew of %d, and the most allowed is %d", domain, skew, l.MaxSkew),
			}}
		},
		Reads: algorithm.PerDomain(tallies...),
	}, nil
}

func newSkewLimit(p *algorithm.Pod, v *algorithm.View, c spread.Constraint, eligible algorithm.NodeSet) skewLimit {
	topology := algorithm.ByLabel(c.TopologyKey)
	l := skewLimit{Constraint: c, peers: v.Tally(topology)}
	l.peers.Add(spread.Peers(p, v, c.Selector), 1, eligible)
	if c.Selector.Matches(labels.Set(p.Labels)) {
		l.self = 1
	}
	// While a domain is empty, or there are too few of them, fewest stays 0.
	occupied := l.peers.Len()
	minDomains := max(1, int(ptr.Deref(c.MinDomains, 1)))
	if occupied >= minDomains && occupied == v.Domains(topology, eligible) {
		l.fewest = math.MaxInt64
		for peers := range l.peers.Sums() {
			l.fewest = min(l.fewest, peers)
		}
	}
	return l
}
