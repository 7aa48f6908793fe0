package engine

import (
	"iter"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// A shelf holds the objects of one of the kinds that are kept whole.
type shelf map[types.NamespacedName]shelved

// The zero shelved stands for an object that does not exist.
type shelved struct {
	stored   metav1.Object // nil while a reserved object has yet to be created
	ahead    bool          // stored came from Refresh, and the watch has yet to reach it
	reserved []reservation // the last one stands in for stored
}

type reservation struct {
	holder PodID
	object metav1.Object
}

func (s shelved) current() metav1.Object {
	if last := len(s.reserved) - 1; last >= 0 {
		return s.reserved[last].object
	}
	return s.stored
}

func nameOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Get returns an object of one of the kinds that are kept whole, or nil. While a
// pod has reserved the object, it is as it will be once that is written. A rule
// that calls Get must be a [Watcher] of the kind, and must not modify the result.
func Get[T metav1.Object](v *View, namespace, name string) T {
	kind := reflect.TypeFor[T]()
	v.cluster.noteRead(objectRead{kind: kind, key: IndexKey{namespace, name}})
	obj, _ := v.cluster.shelves[kind][types.NamespacedName{Namespace: namespace, Name: name}].current().(T)
	return obj
}

// List is [Get] for all the objects of a kind, in no particular order.
func List[T metav1.Object](v *View) iter.Seq[T] {
	v.cluster.noteRead(objectRead{kind: reflect.TypeFor[T](), all: true})
	return objectsOf[T](v.cluster)
}

func objectsOf[T metav1.Object](c *Cluster) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, s := range c.shelves[reflect.TypeFor[T]()] {
			if !yield(s.current().(T)) {
				return
			}
		}
	}
}

func (c *Cluster) shelved(obj metav1.Object) shelved {
	return c.shelves[reflect.TypeOf(obj)][nameOf(obj)]
}

// shelve stores s under the kind and name of obj. Every change to a shelf goes
// through here, so that indexes and kept answers follow it.
func (c *Cluster) shelve(obj metav1.Object, s shelved) {
	kind, name := reflect.TypeOf(obj), nameOf(obj)
	old := c.shelves[kind][name]
	c.onRollback(func() { c.shelve(obj, old) })
	before, after := old.current(), s.current()
	switch {
	case after == nil:
		delete(c.shelves[kind], name)
	case c.shelves[kind] == nil:
		c.shelves[kind] = shelf{name: s}
	default:
		c.shelves[kind][name] = s
	}
	if before == after {
		return
	}
	c.strikeReaders(objectRead{kind: kind, key: IndexKey{name.Namespace, name.Name}})
	c.strikeReaders(objectRead{kind: kind, all: true})
	for indexer, index := range c.indexes {
		if !survives(func() { index.replace(before, after) }) {
			c.strikeAllReaders()
			delete(c.indexes, indexer)
		}
	}
}

func (c *Cluster) setObject(obj metav1.Object) bool {
	s := c.shelved(obj)
	if s.ahead && isOlder(obj, s.stored) {
		return false
	}
	if s.stored != nil && s.stored.GetUID() != obj.GetUID() {
		s.reserved = nil
	}
	changed := s.stored == nil || obj.GetResourceVersion() == "" || obj.GetResourceVersion() != s.stored.GetResourceVersion()
	c.shelve(obj, shelved{stored: obj, reserved: s.reserved})
	return changed
}

func (c *Cluster) deleteObject(obj metav1.Object) bool {
	known := c.shelved(obj).current() != nil
	c.shelve(obj, shelved{})
	return known
}

// isOlder reports whether a is an earlier version of b.
func isOlder(a, b metav1.Object) bool {
	return isEarlier(a.GetResourceVersion(), b.GetResourceVersion()) && a.GetUID() == b.GetUID()
}

func isEarlier(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// Reserve makes later pods see the objects of a [Placement] as that has them,
// until [Cluster.Release]. One without a UID may be an object that is yet to be created.
func (c *Cluster) Reserve(holder PodID, objects []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, obj := range objects {
		if s := c.shelved(obj); s.stored != nil || obj.GetUID() == "" {
			s.reserved = append(slices.Clip(s.reserved), reservation{holder, obj})
			c.shelve(obj, s)
		}
	}
}

// Release ends a reservation. Pass whatever was written to [Cluster.Refresh] first.
func (c *Cluster) Release(holder PodID, objects []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, obj := range objects {
		s := c.shelved(obj)
		s.reserved = slices.DeleteFunc(slices.Clone(s.reserved), func(r reservation) bool { return r == reservation{holder, obj} })
		c.shelve(obj, s)
	}
}

// Refresh takes the server's reply to a read or a write of an object that is kept
// whole. That may be ahead of the watch or behind it, and the newer version stands.
func (c *Cluster) Refresh(obj metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.shelved(obj)
	justCreated := s.stored == nil && len(s.reserved) > 0
	if justCreated || s.stored != nil && isOlder(s.stored, obj) {
		c.shelve(obj, shelved{stored: obj, ahead: true, reserved: s.reserved})
	}
}

// MissingFromList returns the objects, of the same kind as the one given, that came from
// [Cluster.Refresh] before a list was taken at this resource version and yet were
// not in it. They were created and deleted while the watch was down, so it will never report them.
func (c *Cluster) MissingFromList(like metav1.Object, version string) (gone []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.shelves[reflect.TypeOf(like)] {
		if s.ahead && isEarlier(s.stored.GetResourceVersion(), version) {
			gone = append(gone, s.stored)
		}
	}
	return gone
}
