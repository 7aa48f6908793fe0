// Package affinity tallies pod affinity terms for the rules that filter and
// score by them. Start at [Tallies].
package affinity

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/algorithm"
)

// Own returns the pod selector for a term of the incoming pod.
//
// Before 1.37, kube-scheduler takes a namespace selector that matches a namespace
// without labels, such as a lone NotIn, to mean every namespace. It does so for
// the incoming pod only.
func Own(v *algorithm.View, term algorithm.Term) algorithm.PodSelector {
	s := term.Pods
	if s.NamespaceLabels != nil && !v.Behaviour().ExactNamespaceSelectors && s.NamespaceLabels.Matches(labels.Set{}) {
		s.NamespaceLabels = labels.Everything()
	}
	return s
}

// Count counts the pods that all the selectors pick, terminating ones too.
func Count(v *algorithm.View, selectors ...algorithm.PodSelector) *algorithm.Count {
	return v.Count(algorithm.PodQuery{Selectors: selectors})
}

// Tallies holds one tally for each topology key, sorted by key.
type Tallies []KeyedTally

// A KeyedTally is a tally over the values of a node label.
type KeyedTally struct {
	Key string
	*algorithm.Tally
}

// Add adds weight for each counted pod to the tally for a topology key.
func (t *Tallies) Add(v *algorithm.View, key string, count *algorithm.Count, weight int64) {
	i, ok := slices.BinarySearchFunc(*t, key, func(e KeyedTally, key string) int { return cmp.Compare(e.Key, key) })
	if !ok {
		*t = slices.Insert(*t, i, KeyedTally{key, v.Tally(algorithm.ByLabel(key))})
	}
	(*t)[i].Add(count, weight, v.All())
}

// Sum returns the total of the tallies for the domains that the node is in.
func (t Tallies) Sum(n *algorithm.Node) int64 {
	var total int64
	for _, tally := range t {
		sum, _ := tally.At(n)
		total += sum
	}
	return total
}

// Empty reports whether no domain holds a counted pod.
func (t Tallies) Empty() bool {
	return !slices.ContainsFunc(t, func(e KeyedTally) bool { return e.Len() > 0 })
}

// Reads returns the Reads of a rule that depends only on these tallies.
func (t Tallies) Reads() algorithm.Reads {
	tallies := make([]*algorithm.Tally, len(t))
	for i := range t {
		tallies[i] = t[i].Tally
	}
	return algorithm.PerDomain(tallies...)
}
