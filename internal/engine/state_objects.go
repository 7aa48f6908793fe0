package engine

import (
	"iter"
	"reflect"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// An objectStore holds the objects of one kind, for the kinds that [Cluster.Set] stores whole.
type objectStore map[types.NamespacedName]storedObject

// A storedObject is an object with the reservations that pods hold on it. The zero value is an object that does not exist.
type storedObject struct {
	stored   metav1.Object // nil while a reserved object has yet to be created
	ahead    bool          // stored came from Refresh, and the watch has yet to reach it
	reserved []reservation // rules see the last one's object instead of stored
}

type reservation struct {
	holder PodID
	object metav1.Object
}

func (s storedObject) current() metav1.Object {
	if last := len(s.reserved) - 1; last >= 0 {
		return s.reserved[last].object
	}
	return s.stored
}

func nameOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Get returns the object of type T with this namespace and name, or nil. It serves the kinds that
// [Cluster.Set] stores whole. If a pod has reserved the object, Get returns it as it will be once the
// reservation has been written.
//
// A rule that calls Get must be a [Watcher] of the kind, and must not modify the result.
func Get[T metav1.Object](v *View, namespace, name string) T {
	v.cluster.noteRead(objectRead{kind: reflect.TypeFor[T](), key: IndexKey{namespace, name}})
	return stored[T](v.cluster, types.NamespacedName{Namespace: namespace, Name: name})
}

func stored[T metav1.Object](c *Cluster, name types.NamespacedName) T {
	obj, _ := c.stores[reflect.TypeFor[T]()][name].current().(T)
	return obj
}

// List is [Get] for all the objects of a kind, in no particular order.
func List[T metav1.Object](v *View) iter.Seq[T] {
	v.cluster.noteRead(objectRead{kind: reflect.TypeFor[T](), all: true})
	return objectsOf[T](v.cluster)
}

func objectsOf[T metav1.Object](c *Cluster) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, s := range c.stores[reflect.TypeFor[T]()] {
			if !yield(s.current().(T)) {
				return
			}
		}
	}
}

func (c *Cluster) lookup(obj metav1.Object) storedObject {
	return c.stores[reflect.TypeOf(obj)][nameOf(obj)]
}

// store puts s under the kind and name of obj. Every change to an objectStore goes through here, so that
// indexes are updated and cached results are invalidated.
func (c *Cluster) store(obj metav1.Object, s storedObject) {
	kind, name := reflect.TypeOf(obj), nameOf(obj)
	old := c.stores[kind][name]
	c.onRollback(func() { c.store(obj, old) })
	before, after := old.current(), s.current()
	switch {
	case after == nil:
		delete(c.stores[kind], name)
	case c.stores[kind] == nil:
		c.stores[kind] = objectStore{name: s}
	default:
		c.stores[kind][name] = s
	}
	if before == after {
		return
	}
	if _, isClaim := obj.(*resourcev1.ResourceClaim); isClaim {
		c.shapes.noteClaim(name)
	}
	c.invalidateReaders(objectRead{kind: kind, key: IndexKey{name.Namespace, name.Name}})
	c.invalidateReaders(objectRead{kind: kind, all: true})
	for indexer, index := range c.indexes {
		if !runsWithoutPanic(func() { index.replace(before, after) }) {
			c.invalidateAllReaders()
			delete(c.indexes, indexer)
		}
	}
}

func (c *Cluster) setObject(obj metav1.Object) bool {
	s := c.lookup(obj)
	if s.ahead && isOlder(obj, s.stored) {
		return false
	}
	if s.stored != nil && s.stored.GetUID() != obj.GetUID() {
		s.reserved = nil
	}
	changed := s.stored == nil || obj.GetResourceVersion() == "" || obj.GetResourceVersion() != s.stored.GetResourceVersion()
	c.store(obj, storedObject{stored: obj, reserved: s.reserved})
	return changed
}

func (c *Cluster) deleteObject(obj metav1.Object) bool {
	known := c.lookup(obj).current() != nil
	c.store(obj, storedObject{})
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

// Reserve makes later pods see the objects in [Placement.Reserved] in place of the stored ones, until
// [Cluster.Release]. An object without a UID may be one that has yet to be created.
func (c *Cluster) Reserve(holder PodID, objects []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserve(holder, objects)
}

func (c *Cluster) reserve(holder PodID, objects []metav1.Object) {
	for _, obj := range objects {
		if s := c.lookup(obj); s.stored != nil || obj.GetUID() == "" {
			s.reserved = append(slices.Clip(s.reserved), reservation{holder, obj})
			c.store(obj, s)
		}
	}
}

// Release ends a reservation. Pass whatever was written to [Cluster.Refresh] first.
func (c *Cluster) Release(holder PodID, objects []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(holder, objects)
}

func (c *Cluster) release(holder PodID, objects []metav1.Object) {
	for _, obj := range objects {
		s := c.lookup(obj)
		s.reserved = slices.DeleteFunc(slices.Clone(s.reserved), func(r reservation) bool { return r == reservation{holder, obj} })
		c.store(obj, s)
	}
}

// Refresh stores the API server's reply to a read or a write of an object. The reply may be ahead of the watch
// or behind it, and the newer version is kept.
func (c *Cluster) Refresh(obj metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.lookup(obj)
	justCreated := s.stored == nil && len(s.reserved) > 0
	if justCreated || s.stored != nil && isOlder(s.stored, obj) {
		c.store(obj, storedObject{stored: obj, ahead: true, reserved: s.reserved})
	}
}

// MissingFromList is called after a new list, taken at this resource version, has been applied. It returns the
// objects of the same kind as like that came from [Cluster.Refresh] before the list was taken, but were not in
// it. They were created and deleted while the watch was down, so the watch will never report them.
func (c *Cluster) MissingFromList(like metav1.Object, version string) (gone []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.stores[reflect.TypeOf(like)] {
		if s.ahead && isEarlier(s.stored.GetResourceVersion(), version) {
			gone = append(gone, s.stored)
		}
	}
	return gone
}

// A Kind is the kind of an API object, as a manifest spells it.
type Kind string

// The kinds of controller whose selectors are kept.
const (
	replicationControllers Kind = "ReplicationController"
	replicaSets            Kind = "ReplicaSet"
	statefulSets           Kind = "StatefulSet"
)

// SetServed records whether the API server serves a kind. Until it is called, every kind counts as served.
func (c *Cluster) SetServed(kind Kind, served bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unserved[kind] = !served
}

// Served reports whether the API server has the kind.
func (v *View) Served(kind Kind) bool { return !v.cluster.unserved[kind] }
