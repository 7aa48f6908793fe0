package predicates

import (
	"cmp"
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

// Describe implements [algorithm.Describer].
func (PodAffinity) Describe() algorithm.Description {
	return algorithm.Description{
		Names:     []string{"MatchInterPodAffinity"},
		Summary:   "nodes that would break required pod affinity or anti-affinity, the pod's or another's",
		Runs:      algorithm.ForSafety,
		Plugin:    "InterPodAffinity",
		Contested: true,
	}
}

// Watches implements [algorithm.Watcher].
func (PodAffinity) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Namespaces} }

// Filter implements [algorithm.Predicate].
func (PodAffinity) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	if p.TermsErr != nil {
		return algorithm.Nowhere("parsing pod: "+p.TermsErr.Error(), ""), nil //nolint:nilerr // a refusal, which no retry would cure
	}
	wanted := companyFor(p, v)
	var avoided, avoiding foes
	for _, term := range p.Terms {
		if forbids(term) {
			avoided.add(v, term.TopologyKey, affinity.Count(v, affinity.Own(v, term)))
		}
	}
	for term, holders := range v.TermsAbout(p, forbids) {
		avoiding.add(v, term.TopologyKey, holders)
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
				return []algorithm.Reason{{Text: "node(s) didn't match pod anti-affinity rules", Detail: avoided.near(v, n) + ", which this pod avoids"}}
			}
			return []algorithm.Reason{{Text: "node(s) didn't satisfy existing pods anti-affinity rules", Detail: avoiding.near(v, n) + ", which avoids this pod"}}
		},
		Reads: slices.Concat(wanted.tallies, avoided.Tallies, avoiding.Tallies).Reads(),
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
			selector := affinity.Own(v, term)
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

// foes are the pods that must not share a domain with the incoming one.
type foes struct {
	affinity.Tallies
	counts []keyedCount
	first  map[domain]string // by name, once someone has asked
}

type keyedCount struct {
	key   string
	count *algorithm.Count
}

type domain struct{ key, value string }

func (f *foes) add(v *algorithm.View, key string, count *algorithm.Count) {
	f.Add(v, key, count, 1)
	f.counts = append(f.counts, keyedCount{key, count})
}

// near names the first of the node's domains that holds a foe, and one foe in it.
func (f *foes) near(v *algorithm.View, n *algorithm.Node) string {
	if len(f.first) == 0 {
		f.findFirst(v)
	}
	key := f.Tallies[slices.IndexFunc(f.Tallies, func(t affinity.KeyedTally) bool {
		pods, _ := t.At(n)
		return pods > 0
	})].Key
	return fmt.Sprintf("%s=%s has %s", key, n.Labels[key], cmp.Or(f.first[domain{key, n.Labels[key]}], "a pod"))
}

func (f *foes) findFirst(v *algorithm.View) {
	f.first = map[domain]string{}
	for _, c := range f.counts {
		for pod, n := range v.Counted(c.count) {
			value, inside := n.Labels[c.key]
			if at, name := (domain{c.key, value}), pod.String(); inside && (f.first[at] == "" || name < f.first[at]) {
				f.first[at] = name
			}
		}
	}
}
