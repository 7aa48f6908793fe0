package factory

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A feed passes one ListWatch's objects straight on. It stands in for the store
// of a reflector, but keeps only names: an informer would hold every object a
// second time, and could be synced before its handlers were.
type feed struct {
	source
	to        sink
	setServed func(bool)

	known      map[cache.ObjectName]types.UID
	listed     chan struct{} // closed once the first list has been passed on
	markListed func()
	relists    chan chan struct{}

	mayNotList, mayNotWatch atomic.Bool
}

var _ cache.TransformingStore = (*feed)(nil)

func newFeed(from source, to sink) *feed {
	listed := make(chan struct{})
	return &feed{
		source: from, to: to, setServed: func(bool) {}, known: map[cache.ObjectName]types.UID{},
		listed: listed, markListed: sync.OnceFunc(func() { close(listed) }), relists: make(chan chan struct{}),
	}
}

func (f *feed) hasListed() bool {
	select {
	case <-f.listed:
		return true
	default:
		return false
	}
}

func (f *feed) forbiddenVerbs() string {
	switch list, watch := f.mayNotList.Load(), f.mayNotWatch.Load(); {
	case list && watch:
		return "list and watch"
	case list:
		return "list"
	case watch:
		return "watch"
	}
	return ""
}

func (f *feed) Add(item any) error { return f.Update(item) }

func (f *feed) Update(item any) error {
	obj := item.(metav1.Object)
	name := cache.MetaObjectToName(obj)
	old, wasKnown := f.known[name]
	f.known[name] = obj.GetUID()
	obj.SetManagedFields(nil)
	f.to.Set(obj)
	// After a gap in the watch, a namesake arrives as an update. Other kinds are
	// kept by name, so for them that is all it is.
	if _, isPod := obj.(*v1.Pod); isPod && wasKnown && old != obj.GetUID() {
		f.to.Delete(f.stub(name, old))
	}
	return nil
}

func (f *feed) Delete(item any) error {
	f.forget(cache.MetaObjectToName(item.(metav1.Object)))
	return nil
}

// Replace takes a fresh list, oldest first so that pods queue in that order. What
// has gone is removed last, so that room is never overestimated on the way.
func (f *feed) Replace(items []any, _ string) error {
	slices.SortFunc(items, func(x, y any) int {
		a, b := x.(metav1.Object), y.(metav1.Object)
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	gone := maps.Clone(f.known)
	for _, item := range items {
		delete(gone, cache.MetaObjectToName(item.(metav1.Object)))
		if err := f.Update(item); err != nil {
			return err
		}
	}
	for name := range gone {
		f.forget(name)
	}
	f.markListed()
	return nil
}

func (f *feed) Resync() error { return nil }

func (f *feed) Transformer() cache.TransformFunc {
	return func(item any) (any, error) {
		if obj, ok := item.(metav1.Object); ok {
			f.trim(obj)
		}
		return item, nil
	}
}

func (f *feed) forget(name cache.ObjectName) {
	if uid, ok := f.known[name]; ok {
		delete(f.known, name)
		f.to.Delete(f.stub(name, uid))
	}
}

func (f *feed) forgetAll() {
	for name := range f.known {
		f.forget(name)
	}
}

func (f *feed) stub(name cache.ObjectName, uid types.UID) metav1.Object {
	obj := f.blank.DeepCopyObject().(metav1.Object)
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	obj.SetUID(uid)
	return obj
}
