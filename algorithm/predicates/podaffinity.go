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
	affinityUnmet algorithm.Verdict = iota + 1
	antiAffinityUnmet
	existingAntiAffinityUnmet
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
	wanted := requiredAffinityOf(p, v)
	var avoided, avoiding antiAffinity
	for _, term := range p.Terms {
		if isRequiredAntiAffinity(term) {
			avoided.add(v, term.TopologyKey, affinity.Count(v, affinity.Own(v, term)))
		}
	}
	for term, holders := range v.TermsAbout(p, isRequiredAntiAffinity) {
		avoiding.add(v, term.TopologyKey, holders)
	}
	if len(wanted.tallies) == 0 && avoided.Empty() && avoiding.Empty() {
		return algorithm.Filter{}, nil
	}

	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			switch {
			case wanted.missing(n) >= 0:
				return affinityUnmet
			case avoided.Sum(n) > 0:
				return antiAffinityUnmet
			case avoiding.Sum(n) > 0:
				return existingAntiAffinityUnmet
			}
			return algorithm.Fits
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
			switch verdict {
			case affinityUnmet:
				return []algorithm.Reason{{Text: "node(s) didn't match pod affinity rules", Detail: wanted.describe(n), Unresolvable: true}}
			case antiAffinityUnmet:
				detail := avoided.near(v, n) + ", which this pod avoids"
				return []algorithm.Reason{{Text: "node(s) didn't match pod anti-affinity rules", Detail: detail}}
			}
			detail := avoiding.near(v, n) + ", which avoids this pod"
			return []algorithm.Reason{{Text: "node(s) didn't satisfy existing pods anti-affinity rules", Detail: detail}}
		},
		Reads: slices.Concat(wanted.tallies, avoided.Tallies, avoiding.Tallies).Reads(),
	}, nil
}

func isRequiredAntiAffinity(term algorithm.Term) bool { return term.Required && term.Repels }

// requiredAffinity holds the counts of the pods that a pod must be near.
type requiredAffinity struct {
	tallies affinity.Tallies // of the pods that match all the terms
	// isFirst is true if the pod matches its own terms and no other pod does yet. It may then go to any domain, or the
	// first pod of a group could never start.
	isFirst bool
}

func requiredAffinityOf(p *algorithm.Pod, v *algorithm.View) requiredAffinity {
	var keys []string
	var selectors []algorithm.PodSelector
	c := requiredAffinity{isFirst: true}
	for _, term := range p.Terms {
		if term.Required && !term.Repels {
			selector := affinity.Own(v, term)
			keys = append(keys, term.TopologyKey)
			selectors = append(selectors, selector)
			c.isFirst = c.isFirst && v.Matches(selector, p)
		}
	}
	for _, key := range keys {
		c.tallies.Add(v, key, affinity.Count(v, selectors...), 1)
	}
	c.isFirst = c.isFirst && c.tallies.Empty()
	return c
}

// missing returns the index of the first tally whose domain for the node lacks a matching pod, or -1.
func (c *requiredAffinity) missing(n *algorithm.Node) int {
	return slices.IndexFunc(c.tallies, func(t affinity.KeyedTally) bool {
		pods, labelled := t.At(n)
		return !labelled || pods == 0 && !c.isFirst
	})
}

func (c *requiredAffinity) describe(n *algorithm.Node) string {
	key := c.tallies[c.missing(n)].Key
	if value, ok := n.Labels[key]; ok {
		return fmt.Sprintf("%s=%s has no pod that this one must be near", key, value)
	}
	return "needs the label " + key
}

// antiAffinity holds the counts of the pods that must not share a domain with the incoming one.
type antiAffinity struct {
	affinity.Tallies
	counts []keyedCount
	first  map[domain]string // the first such pod by name in each domain; filled on first use
}

type keyedCount struct {
	key   string
	count *algorithm.Count
}

type domain struct{ key, value string }

func (f *antiAffinity) add(v *algorithm.View, key string, count *algorithm.Count) {
	f.Add(v, key, count, 1)
	f.counts = append(f.counts, keyedCount{key, count})
}

// near describes the first of the node's domains that holds such a pod, and names one pod in it.
func (f *antiAffinity) near(v *algorithm.View, n *algorithm.Node) string {
	if len(f.first) == 0 {
		f.findFirst(v)
	}
	i := slices.IndexFunc(f.Tallies, func(t affinity.KeyedTally) bool {
		pods, _ := t.At(n)
		return pods > 0
	})
	key := f.Tallies[i].Key
	return fmt.Sprintf("%s=%s has %s", key, n.Labels[key], cmp.Or(f.first[domain{key, n.Labels[key]}], "a pod"))
}

func (f *antiAffinity) findFirst(v *algorithm.View) {
	f.first = map[domain]string{}
	for _, c := range f.counts {
		for pod, n := range v.Counted(c.count) {
			value, inside := n.Labels[c.key]
			at := domain{c.key, value}
			name := pod.String()
			if inside && (f.first[at] == "" || name < f.first[at]) {
				f.first[at] = name
			}
		}
	}
}
