package factory

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
	// unlisted returns what the cluster has from its own writes, and a list at this version shows to be gone.
	unlisted func(version string) []metav1.Object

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
		source: from, to: to, setServed: func(bool) {}, unlisted: func(string) []metav1.Object { return nil },
		known:  map[cache.ObjectName]types.UID{},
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
func (f *feed) Replace(items []any, version string) error {
	gone := maps.Clone(f.known)
	items = slices.DeleteFunc(items, func(item any) bool {
		early, ok := item.(*passedOn)
		if ok {
			delete(gone, early.name)
		}
		return ok
	})
	slices.SortFunc(items, func(x, y any) int {
		a, b := x.(metav1.Object), y.(metav1.Object)
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	for _, item := range items {
		delete(gone, cache.MetaObjectToName(item.(metav1.Object)))
		if err := f.Update(item); err != nil {
			return err
		}
	}
	for name := range gone {
		f.forget(name)
	}
	for _, obj := range f.unlisted(version) {
		f.to.Delete(obj)
	}
	f.markListed()
	return nil
}

func (f *feed) Resync() error { return nil }

func (f *feed) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return f.lighten(item.(runtime.Object)) }
}

// passedOn stands in a list for a pod that has been passed on already.
type passedOn struct {
	runtime.Object // nil; a list can hold nothing else
	name           cache.ObjectName
}

// lighten returns what must be kept of an item until its list is complete. A pod
// with a node goes on at once, since all of them together would be most of the
// process's memory. One that rules may be run on waits its turn; none is in a first list.
func (f *feed) lighten(item runtime.Object) (runtime.Object, error) {
	if pod, ok := item.(*v1.Pod); ok && pod.Spec.NodeName != "" && (!f.judged || !f.hasListed()) {
		return &passedOn{name: cache.MetaObjectToName(pod)}, f.Update(pod)
	}
	trim(item.(metav1.Object))
	return item, nil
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
	obj := f.kind.New()
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	obj.SetUID(uid)
	return obj
}
