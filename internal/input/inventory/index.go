package inventory

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// An indexName says what an index finds pods by. Each index is built when it is first used.
type indexName struct {
	field podField
	label string // the key, for byLabel
}

type podField int

const (
	byNode podField = iota
	byOwner
	byClaim
	byLabel
)

type indexKey struct{ namespace, value string }

type podIndex map[indexKey]sets.Set[*Pod]

func (name indexName) keysOf(p *Pod) (keys []indexKey) {
	switch name.field {
	case byNode:
		keys = append(keys, indexKey{value: p.Node})
	case byOwner:
		keys = append(keys, indexKey{p.Namespace, p.Owner.Name}, indexKey{p.Namespace, p.Owner.Stem()})
	case byClaim:
		for _, claim := range p.Claims {
			keys = append(keys, indexKey{p.Namespace, claim})
		}
	case byLabel:
		if value, ok := p.Labels[name.label]; ok {
			keys = append(keys, indexKey{p.Namespace, value})
		}
	}
	return keys
}

func (index podIndex) add(name indexName, p *Pod) {
	for _, key := range name.keysOf(p) {
		if index[key] == nil {
			index[key] = sets.New[*Pod]()
		}
		index[key].Insert(p)
	}
}

// replacePod is the only way in which the kept pods change. Either pod may be nil. The indexes are
// not in the undo log themselves, so one that is built within a transaction outlives it.
func (inv *Inventory) replacePod(old, p *Pod) {
	inv.swapPods(old, p)
	inv.Cluster.OnRollback(func() { inv.swapPods(p, old) })
}

func (inv *Inventory) swapPods(old, p *Pod) {
	if old != nil {
		delete(inv.pods[old.Namespace], old.Name)
		inv.pending.Delete(old)
		for name, index := range inv.indexes {
			for _, key := range name.keysOf(old) {
				index[key].Delete(old)
			}
		}
	}
	if p == nil {
		return
	}
	if inv.pods[p.Namespace] == nil {
		inv.pods[p.Namespace] = map[string]*Pod{}
	}
	inv.pods[p.Namespace][p.Name] = p
	if p.Node == "" && !p.Finished {
		inv.pending.Insert(p)
	}
	for name, index := range inv.indexes {
		index.add(name, p)
	}
}

func (inv *Inventory) lookUp(name indexName, key indexKey) sets.Set[*Pod] {
	if inv.indexes[name] == nil {
		inv.indexes[name] = podIndex{}
		for p := range inv.pods.in(metav1.NamespaceAll) {
			inv.indexes[name].add(name, p)
		}
	}
	return inv.indexes[name][key]
}

// InOrder joins lists of pods without duplicates, in the order in which the pods came.
func InOrder(lists ...[]*Pod) []*Pod {
	pods := slices.Concat(lists...)
	slices.SortFunc(pods, byArrival)
	return slices.Compact(pods)
}

func sorted(pods sets.Set[*Pod]) []*Pod { return slices.SortedFunc(maps.Keys(pods), byArrival) }

// PodsOn returns the kept pods that are bound to a node.
func (inv *Inventory) PodsOn(node string) []*Pod {
	return sorted(inv.lookUp(indexName{field: byNode}, indexKey{value: node}))
}

// PodsOwnedBy returns the kept pods whose controller, of whatever kind, has this name or this [Owner.Stem].
func (inv *Inventory) PodsOwnedBy(namespace, name string) []*Pod {
	return sorted(inv.lookUp(indexName{field: byOwner}, indexKey{namespace, name}))
}

// PodsUsing returns the kept pods that mount a PersistentVolumeClaim.
func (inv *Inventory) PodsUsing(namespace, claim string) []*Pod {
	return sorted(inv.lookUp(indexName{field: byClaim}, indexKey{namespace, claim}))
}

// Select returns the kept pods of one namespace that a selector matches.
func (inv *Inventory) Select(namespace string, selector labels.Selector) []*Pod {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	var fewest sets.Set[*Pod]
	indexed := false
	for _, r := range requirements {
		if value, ok := requiredValue(r); ok {
			pods := inv.lookUp(indexName{byLabel, r.Key()}, indexKey{namespace, value})
			if !indexed || len(pods) < len(fewest) {
				fewest = pods
			}
			indexed = true
		}
	}
	matches := func(p *Pod) bool { return selector.Matches(labels.Set(p.Labels)) }
	if !indexed {
		return inv.Pods(namespace, matches)
	}
	return slices.DeleteFunc(sorted(fewest), func(p *Pod) bool { return !matches(p) })
}

// requiredValue returns the one value that a requirement allows, if there is only one.
func requiredValue(r labels.Requirement) (string, bool) {
	values := r.ValuesUnsorted()
	isEquality := r.Operator() == selection.Equals || r.Operator() == selection.In
	if !isEquality || len(values) != 1 {
		return "", false
	}
	return values[0], true
}

// Selectors find the items whose label selector matches a set of labels, without trying every selector.
// A scope, such as a namespace, keeps groups of items apart.
type Selectors[T any] map[selectorKey][]selecting[T]

// A selectorKey has a label that the selector requires, or none.
type selectorKey struct{ scope, label, value string }

type selecting[T any] struct {
	labels.Selector
	item T
}

// Add ignores a selector that is nil or invalid, since that matches nothing.
func (s Selectors[T]) Add(scope string, stated *metav1.LabelSelector, item T) {
	selector, err := metav1.LabelSelectorAsSelector(stated)
	if stated == nil || err != nil {
		return
	}
	key := selectorKey{scope: scope}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		value, ok := requiredValue(r)
		candidate := selectorKey{scope, r.Key(), value}
		if ok && (key.label == "" || len(s[candidate]) < len(s[key])) {
			key = candidate
		}
	}
	s[key] = append(s[key], selecting[T]{selector, item})
}

// Matching returns the items in an order that is the same for the same labels.
func (s Selectors[T]) Matching(scope string, set labels.Set) (items []T) {
	if len(s) == 0 {
		return nil
	}
	for _, label := range append(slices.Sorted(maps.Keys(set)), "") {
		for _, candidate := range s[selectorKey{scope, label, set[label]}] {
			if candidate.Matches(set) {
				items = append(items, candidate.item)
			}
		}
	}
	return items
}
