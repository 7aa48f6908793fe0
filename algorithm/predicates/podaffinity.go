package predicates

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/affinity"
)

// PodAffinity enforces the pod's required affinity and anti-affinity towards
// other pods, and the required anti-affinity of other pods towards it.
type PodAffinity struct{}

// The verdicts, in the order of the checks.
const (
	lacksCompany algorithm.Verdict = iota + 1
	avoidsPods
	isAvoided
)

// Watches implements [algorithm.Watcher].
func (PodAffinity) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Namespaces} }

// Filter implements [algorithm.Predicate].
func (PodAffinity) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	if p.TermsErr != nil {
		return nowhere("parsing pod: "+p.TermsErr.Error(), ""), nil //nolint:nilerr // a refusal, which no retry would cure
	}
	wanted := companyFor(p, v)
	var avoided, avoiding affinity.Tallies
	for _, term := range p.Terms {
		if forbids(term) {
			avoided.Add(v, term.TopologyKey, affinity.Count(v, affinity.Own(term)), 1)
		}
	}
	for term, holders := range v.TermsAbout(p, forbids) {
		avoiding.Add(v, term.TopologyKey, holders, 1)
	}
	if len(wanted.tallies) == 0 && avoided.Empty() && avoiding.Empty() {
		return algorithm.Filter{}, nil
	}

	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			switch {
			case wanted.missing(n) >= 0:
				return lacksCompany
			case avoided.Sum(n) > 0:
				return avoidsPods
			case avoiding.Sum(n) > 0:
				return isAvoided
			}
			return algorithm.Fits
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
			switch verdict {
			case lacksCompany:
				return []algorithm.Reason{{Text: "node(s) didn't match pod affinity rules", Detail: wanted.describe(n), Unresolvable: true}}
			case avoidsPods:
				return []algorithm.Reason{{Text: "node(s) didn't match pod anti-affinity rules", Detail: occupiedDomain(avoided, n) + " has a pod that this one avoids"}}
			}
			return []algorithm.Reason{{Text: "node(s) didn't satisfy existing pods anti-affinity rules", Detail: occupiedDomain(avoiding, n) + " has a pod that avoids this one"}}
		},
		Reads: slices.Concat(wanted.tallies, avoided, avoiding).Reads(),
	}, nil
}

func forbids(term algorithm.Term) bool { return term.Required && term.Repels }

// company is a pod's required affinity, worked out against the cluster.
type company struct {
	tallies affinity.Tallies // of the pods that match all the terms
	// isFirst lets a pod that is its own kind of company start where there is none yet.
	isFirst bool
}

func companyFor(p *algorithm.Pod, v *algorithm.View) company {
	var keys []string
	var selectors []algorithm.PodSelector
	c := company{isFirst: true}
	for _, term := range p.Terms {
		if term.Required && !term.Repels {
			selector := affinity.Own(term)
			keys, selectors = append(keys, term.TopologyKey), append(selectors, selector)
			c.isFirst = c.isFirst && v.Matches(selector, p)
		}
	}
	for _, key := range keys {
		c.tallies.Add(v, key, affinity.Count(v, selectors...), 1)
	}
	c.isFirst = c.isFirst && c.tallies.Empty()
	return c
}

// missing returns the index of a tally that the node falls short in, or -1.
func (c *company) missing(n *algorithm.Node) int {
	return slices.IndexFunc(c.tallies, func(t affinity.KeyedTally) bool {
		pods, labelled := t.At(n)
		return !labelled || pods == 0 && !c.isFirst
	})
}

func (c *company) describe(n *algorithm.Node) string {
	key := c.tallies[c.missing(n)].Key
	if value, ok := n.Labels[key]; ok {
		return fmt.Sprintf("%s=%s has no pod that this one must be near", key, value)
	}
	return "needs the label " + key
}

// occupiedDomain names the first of the node's domains that holds a counted pod.
func occupiedDomain(tallies affinity.Tallies, n *algorithm.Node) string {
	i := slices.IndexFunc(tallies, func(t affinity.KeyedTally) bool {
		pods, _ := t.At(n)
		return pods > 0
	})
	return tallies[i].Key + "=" + n.Labels[tallies[i].Key]
}
