package engine

import (
	"iter"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A selectorKey is one label of a pod, or its namespace: something that a selector can require. Every pod also
// has the zero key. Pods and selectors are both indexed by these keys, so each can find the other without a scan.
type selectorKey struct {
	namespace    string
	label, value string
}

func selectorKeysOf(namespace string, set labels.Set) iter.Seq[selectorKey] {
	return func(yield func(selectorKey) bool) {
		if !yield(selectorKey{}) || namespace != "" && !yield(selectorKey{namespace: namespace}) {
			return
		}
		for label, value := range set {
			if label != "" && !yield(selectorKey{label: label, value: value}) {
				return
			}
		}
	}
}

// narrowestKeys returns the keys to index some selectors under. A pod that matches all the selectors has
// exactly one of the keys. If several lists of keys would do, it returns the one with the fewest entries.
func narrowestKeys(entriesUnder func(selectorKey) int, selectors ...PodSelector) []selectorKey {
	best, least := []selectorKey{{}}, math.MaxInt
	consider := func(values []string, keyFor func(string) selectorKey) {
		var keys []selectorKey
		size := 0
		for _, value := range values {
			if k := keyFor(value); !slices.Contains(keys, k) {
				keys = append(keys, k)
				size += entriesUnder(k)
			}
		}
		if size < least && !slices.Contains(keys, selectorKey{}) {
			best, least = keys, size
		}
	}
	for _, s := range selectors {
		requirements, selectable := s.Labels.Requirements()
		if !selectable {
			return nil
		}
		for _, r := range requirements {
			if op := r.Operator(); op == selection.In || op == selection.Equals || op == selection.DoubleEquals {
				consider(r.ValuesUnsorted(), func(value string) selectorKey { return selectorKey{label: r.Key(), value: value} })
			}
		}
		if s.NamespaceLabels == nil {
			consider(s.Namespaces, func(name string) selectorKey { return selectorKey{namespace: name} })
		}
	}
	return best
}

// A selectorIndex holds items that have pod selectors, and finds those that might match a given pod.
type selectorIndex[T comparable] map[selectorKey][]T

// add indexes the item, and returns the keys that remove needs.
func (index selectorIndex[T]) add(item T, pods podGroups, selectors ...PodSelector) []selectorKey {
	keys := narrowestKeys(func(k selectorKey) int { return len(index[k]) + len(pods.bySelectorKey[k]) }, selectors...)
	for _, k := range keys {
		index[k] = append(index[k], item)
	}
	return keys
}

func (index selectorIndex[T]) remove(item T, keys []selectorKey) {
	for _, k := range keys {
		removeFrom(index, k, item)
	}
}

// near yields, once each, all the items that match such a pod, and some that do not.
func (index selectorIndex[T]) near(namespace string, set labels.Set) iter.Seq[T] {
	return func(yield func(T) bool) {
		if len(index) == 0 {
			return
		}
		for k := range selectorKeysOf(namespace, set) {
			for _, item := range index[k] {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// A podGroup is the assigned pods with one namespace and one set of labels,
// which no selector can tell apart. They share a single copy of the labels, and mostly of the requests.
type podGroup struct {
	key    string
	labels labels.Set
	pods   []*AssignedPod

	budgets         []*budget // those that selected the pods, as of budgetsRevision
	budgetsRevision int
}

// podGroups finds the pods that a selector might pick.
type podGroups struct {
	byKey         map[string]*podGroup
	bySelectorKey map[selectorKey][]*podGroup
}

func newPodGroups() podGroups {
	return podGroups{byKey: map[string]*podGroup{}, bySelectorKey: map[selectorKey][]*podGroup{}}
}

func (groups podGroups) add(p *AssignedPod) {
	key := appendStrings(make([]byte, 0, 256), p.Namespace)
	for _, label := range slices.Sorted(maps.Keys(p.Labels)) {
		key = appendStrings(key, label, p.Labels[label])
	}
	g := groups.byKey[string(key)]
	if g == nil {
		g = &podGroup{key: string(key), labels: p.Labels}
		groups.byKey[g.key] = g
		for k := range selectorKeysOf(p.Namespace, p.Labels) {
			groups.bySelectorKey[k] = append(groups.bySelectorKey[k], g)
		}
	}
	if last := len(g.pods) - 1; last >= 0 && slices.Equal(p.Requests, g.pods[last].Requests) {
		p.Namespace, p.Requests = g.pods[last].Namespace, g.pods[last].Requests
		if slices.Equal(p.limits, g.pods[last].limits) {
			p.limits = g.pods[last].limits
		}
	}
	p.Labels, p.group, p.placeInGroup = g.labels, g, len(g.pods)
	g.pods = append(g.pods, p)
}

func (groups podGroups) remove(p *AssignedPod) {
	g, last := p.group, len(p.group.pods)-1
	g.pods[last].placeInGroup = p.placeInGroup
	g.pods[p.placeInGroup] = g.pods[last]
	g.pods = slices.Delete(g.pods, last, last+1)
	if last == 0 {
		delete(groups.byKey, g.key)
		for k := range selectorKeysOf(p.Namespace, p.Labels) {
			removeFrom(groups.bySelectorKey, k, g)
		}
	}
}
