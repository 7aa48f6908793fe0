package engine

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An IndexKey is a pair that objects are looked up by, such as a label and its value.
type IndexKey struct{ Name, Value string }

// An Indexer returns the keys under which an [Index] lists an object. The indexer itself identifies the index,
// so it must be comparable, and equal indexers must return the same keys.
type Indexer[T metav1.Object] interface {
	Keys(T) []IndexKey
}

// An Index finds objects of one kind by key. It has the same objects as [Get]. Make one with [IndexBy].
type Index[T metav1.Object] struct {
	recency
	cluster *Cluster
	indexer Indexer[T]
	objects map[IndexKey][]T // sorted by namespace and name
	names   map[string]int64 // how many of those keys have each Name
}

// objectIndex is an [Index] of any kind.
type objectIndex interface {
	idler
	// replace takes nil for an object that is new or gone, and ignores other kinds.
	replace(before, after metav1.Object)
}

// IndexBy returns the index that an indexer makes. Only its first use looks at
// every object; from then on the cluster keeps it up to date.
func IndexBy[T metav1.Object](v *View, indexer Indexer[T]) *Index[T] {
	c := v.cluster
	index, ok := c.indexes[indexer].(*Index[T])
	if !ok {
		index = &Index[T]{cluster: c, indexer: indexer, objects: map[IndexKey][]T{}, names: map[string]int64{}}
		for _, obj := range slices.SortedFunc(objectsOf[T](c), byName) { // so that each is added at the end
			index.add(obj)
		}
		c.indexes[indexer] = index
	}
	index.touch()
	return index
}

func byName[T metav1.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// Lookup returns the objects under a key, sorted by name. The caller must neither modify nor keep the list.
func (x *Index[T]) Lookup(key IndexKey) []T {
	x.cluster.noteRead(objectRead{index: x, key: key})
	return x.objects[key]
}

// replace updates the index after a change. Before is nil for a new object, and after is nil for a deleted
// one. It ignores objects of other kinds.
func (x *Index[T]) replace(before, after metav1.Object) {
	if obj, ok := before.(T); ok {
		x.remove(obj)
	}
	if obj, ok := after.(T); ok {
		x.add(obj)
	}
}

func (x *Index[T]) add(obj T) {
	for _, key := range x.indexer.Keys(obj) {
		objects := x.objects[key]
		i, there := slices.BinarySearchFunc(objects, obj, byName)
		if there { // the indexer gave the key twice
			continue
		}
		if x.names[key.Name] == 0 {
			x.cluster.invalidateReaders(objectRead{index: x, all: true})
		}
		if len(objects) == 0 {
			addTo(x.names, key.Name, +1)
		}
		x.objects[key] = slices.Insert(objects, i, obj)
		x.cluster.invalidateReaders(objectRead{index: x, key: key})
	}
}

func (x *Index[T]) remove(obj T) {
	for _, key := range x.indexer.Keys(obj) {
		objects := x.objects[key]
		i, there := slices.BinarySearchFunc(objects, obj, byName)
		if !there {
			continue
		}
		x.objects[key] = slices.Delete(objects, i, i+1)
		if len(objects) == 1 {
			delete(x.objects, key)
			addTo(x.names, key.Name, -1)
		}
		x.cluster.invalidateReaders(objectRead{index: x, key: key})
	}
}

// nodeNameKey cannot clash with the key of a label, since it has a space in it.
const nodeNameKey = "node name"

// NodeKey returns the key for an object that belongs to one node, so that [Index.Near] finds it.
func NodeKey(name string) IndexKey { return IndexKey{nodeNameKey, name} }

// SelectorKeys returns the keys for an object that applies to the nodes of a selector, so that [Index.Near]
// finds it. Every selected node has at least one of the keys as a label. If the selector is nil, or requires
// no label, the result is the zero key, which applies to all nodes.
func SelectorKeys(selector *v1.NodeSelector) (keys []IndexKey) {
	if selector == nil {
		return []IndexKey{{}}
	}
	for _, term := range selector.NodeSelectorTerms {
		var narrowest *v1.NodeSelectorRequirement
		for i, r := range term.MatchExpressions {
			if r.Operator == v1.NodeSelectorOpIn && (narrowest == nil || r.Key == v1.LabelHostname) {
				narrowest = &term.MatchExpressions[i]
			}
		}
		if narrowest == nil {
			return []IndexKey{{}}
		}
		for _, value := range narrowest.Values {
			keys = append(keys, IndexKey{narrowest.Key, value})
		}
	}
	return keys
}

// Near yields all the objects that apply to the node, and some that do not, in no particular order. It is
// [Index.Lookup] for the zero key, the node's [NodeKey] and each of its labels.
func (x *Index[T]) Near(n *Node) iter.Seq2[IndexKey, []T] {
	return func(yield func(IndexKey, []T) bool) {
		x.cluster.noteRead(objectRead{index: x, all: true})
		for name := range x.names { // which are far fewer than a node's labels
			value, applies := n.Labels[name]
			switch name {
			case "":
				value, applies = "", true
			case nodeNameKey:
				value, applies = n.Name, true
			}
			if !applies {
				continue
			}
			key := IndexKey{name, value}
			if objects := x.Lookup(key); objects != nil && !yield(key, objects) {
				return
			}
		}
	}
}

// DeviceClassFor returns the DeviceClass that provides an extended resource on nodes that do not list it as
// allocatable, or nil. If several classes name the resource, it returns the newest. A rule that calls it must
// be a [Watcher] of DeviceClasses.
func (v *View) DeviceClassFor(name v1.ResourceName) (provider *resourcev1.DeviceClass) {
	if !strings.Contains(string(name), "/") {
		return nil
	}
	index := IndexBy(v, byExtendedResource{})
	if class, implicit := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix); implicit {
		// An older server stores extendedResourceName only if the feature has been turned on.
		if v.Behaviour().ClassesProvideResources || index.Lookup(IndexKey{}) != nil {
			return Get[*resourcev1.DeviceClass](v, "", class)
		}
		return nil
	}
	for _, class := range index.Lookup(IndexKey{Value: string(name)}) {
		if provider == nil || class.CreationTimestamp.After(provider.CreationTimestamp.Time) {
			provider = class
		}
	}
	return provider
}

// byExtendedResource indexes DeviceClasses by the extended resource that they name. The zero key has every
// class that names one.
type byExtendedResource struct{}

func (byExtendedResource) Keys(class *resourcev1.DeviceClass) []IndexKey {
	if class.Spec.ExtendedResourceName == nil {
		return nil
	}
	return []IndexKey{{}, {Value: *class.Spec.ExtendedResourceName}}
}
