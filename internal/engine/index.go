package engine

import (
	"iter"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A mark is something a pod has that a selector can insist on: one of its
// labels, or its namespace. Every pod also has the zero mark. Filing both pods
// and selectors under marks lets each find the other without a scan.
type mark struct {
	namespace    string
	label, value string
}

func marksOf(namespace string, set labels.Set) iter.Seq[mark] {
	return func(yield func(mark) bool) {
		if !yield(mark{}) || namespace != "" && !yield(mark{namespace: namespace}) {
			return
		}
		for label, value := range set {
			if label != "" && !yield(mark{label: label, value: value}) {
				return
			}
		}
	}
}

// narrowestMarks returns marks such that a pod picked by all the selectors has
// exactly one of them. Of the possible answers it takes the least crowded.
func narrowestMarks(crowd func(mark) int, selectors ...PodSelector) []mark {
	best, least := []mark{{}}, math.MaxInt
	consider := func(values []string, markOf func(string) mark) {
		var marks []mark
		size := 0
		for _, value := range values {
			if m := markOf(value); !slices.Contains(marks, m) {
				marks, size = append(marks, m), size+crowd(m)
			}
		}
		if size < least && !slices.Contains(marks, mark{}) {
			best, least = marks, size
		}
	}
	for _, s := range selectors {
		requirements, selectable := s.Labels.Requirements()
		if !selectable {
			return nil
		}
		for _, r := range requirements {
			if op := r.Operator(); op == selection.In || op == selection.Equals || op == selection.DoubleEquals {
				consider(r.ValuesUnsorted(), func(value string) mark { return mark{label: r.Key(), value: value} })
			}
		}
		if s.NamespaceLabels == nil {
			consider(s.Namespaces, func(name string) mark { return mark{namespace: name} })
		}
	}
	return best
}

// A selectorIndex finds the things whose selectors might pick a pod.
type selectorIndex[T comparable] map[mark][]T

// add files item, and returns the marks that remove needs.
func (index selectorIndex[T]) add(item T, pods podGroups, selectors ...PodSelector) []mark {
	marks := narrowestMarks(func(m mark) int { return len(index[m]) + len(pods.byMark[m]) }, selectors...)
	for _, m := range marks {
		index[m] = append(index[m], item)
	}
	return marks
}

func (index selectorIndex[T]) remove(item T, marks []mark) {
	for _, m := range marks {
		removeFrom(index, m, item)
	}
}

// near yields, once each, all the items that pick such a pod and some that do not.
func (index selectorIndex[T]) near(namespace string, set labels.Set) iter.Seq[T] {
	return func(yield func(T) bool) {
		if len(index) == 0 {
			return
		}
		for m := range marksOf(namespace, set) {
			for _, item := range index[m] {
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

	budgets         []*budget // that selected them at budgetsRevision
	budgetsRevision int
}

// podGroups finds the pods that a selector might pick.
type podGroups struct {
	byKey  map[string]*podGroup
	byMark map[mark][]*podGroup
}

func newPodGroups() podGroups {
	return podGroups{byKey: map[string]*podGroup{}, byMark: map[mark][]*podGroup{}}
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
		for m := range marksOf(p.Namespace, p.Labels) {
			groups.byMark[m] = append(groups.byMark[m], g)
		}
	}
	if last := len(g.pods) - 1; last >= 0 && slices.Equal(p.Requests, g.pods[last].Requests) {
		p.Namespace, p.Requests = g.pods[last].Namespace, g.pods[last].Requests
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
		for m := range marksOf(p.Namespace, p.Labels) {
			removeFrom(groups.byMark, m, g)
		}
	}
}
