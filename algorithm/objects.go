package algorithm

import (
	"iter"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// A shelf holds the objects of one of the kinds that are kept whole.
type shelf map[types.NamespacedName]*shelved

type shelved struct {
	stored   metav1.Object
	ahead    bool          // stored came from Refresh, and the watch has yet to reach it
	reserved []reservation // the last one stands in for stored
}

type reservation struct {
	holder PodID
	object metav1.Object
}

func (s *shelved) current() metav1.Object {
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
func Get[T metav1.Object](v *View, namespace, name string) (obj T) {
	if s := v.cluster.shelves[reflect.TypeFor[T]()][types.NamespacedName{Namespace: namespace, Name: name}]; s != nil {
		return s.current().(T)
	}
	return obj
}

// List is [Get] for all the objects of a kind, in no particular order.
func List[T metav1.Object](v *View) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, s := range v.cluster.shelves[reflect.TypeFor[T]()] {
			if !yield(s.current().(T)) {
				return
			}
		}
	}
}

func (c *Cluster) shelved(obj metav1.Object) *shelved {
	return c.shelves[reflect.TypeOf(obj)][nameOf(obj)]
}

func (c *Cluster) setObject(obj metav1.Object) bool {
	kind, s := reflect.TypeOf(obj), c.shelved(obj)
	switch {
	case s == nil:
		if c.shelves[kind] == nil {
			c.shelves[kind] = shelf{}
		}
		c.shelves[kind][nameOf(obj)] = &shelved{stored: obj}
		return true
	case s.ahead && isOlder(obj, s.stored):
		return false
	case s.stored.GetUID() != obj.GetUID():
		s.reserved = nil
	}
	changed := obj.GetResourceVersion() == "" || obj.GetResourceVersion() != s.stored.GetResourceVersion()
	s.stored, s.ahead = obj, false
	return changed
}

func (c *Cluster) deleteObject(obj metav1.Object) bool {
	known := c.shelved(obj) != nil
	delete(c.shelves[reflect.TypeOf(obj)], nameOf(obj))
	return known
}

// isOlder reports whether a is an earlier version of b.
func isOlder(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order < 0 && a.GetUID() == b.GetUID()
}

// Reserve makes later pods see the objects of a [Placement] as that has them,
// until [Cluster.Release].
func (c *Cluster) Reserve(holder PodID, objects []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, obj := range objects {
		if s := c.shelved(obj); s != nil {
			s.reserved = append(s.reserved, reservation{holder, obj})
		}
	}
}

// Release ends a reservation. Pass whatever was written to [Cluster.Refresh] first.
func (c *Cluster) Release(holder PodID, objects []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, obj := range objects {
		if s := c.shelved(obj); s != nil {
			s.reserved = slices.DeleteFunc(s.reserved, func(r reservation) bool { return r.holder == holder && r.object == obj })
		}
	}
}

// Refresh takes the server's reply to a read or a write of an object that is kept
// whole. That may be ahead of the watch or behind it, and the newer version stands.
func (c *Cluster) Refresh(obj metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.shelved(obj); s != nil && isOlder(s.stored, obj) {
		s.stored, s.ahead = obj, true
	}
}
