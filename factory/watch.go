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

// A resourceWatch passes the objects of one ListWatch straight to a handler. It is the store of a reflector, but
// keeps only names. An informer would hold every object a second time, and could report itself synced before its
// handlers had seen the list.
type resourceWatch struct {
	source
	handler eventHandler
	// setServed tells the cluster whether the server has this kind.
	setServed func(bool)
	// unlisted returns the objects that the cluster learnt from berth's own writes, and that a list at this version lacks.
	unlisted func(version string) []metav1.Object
	// If wanted is set, the watch starts only once that is closed. Nothing waits for such a watch to list.
	wanted chan struct{}

	known      map[cache.ObjectName]types.UID
	listed     chan struct{} // closed once the first list has been passed on
	markListed func()
	relists    chan chan struct{} // requests to list again, each with a channel to close when that is done

	mayNotList, mayNotWatch atomic.Bool
}

var _ cache.TransformingStore = (*resourceWatch)(nil)

func newResourceWatch(from source, handler eventHandler) *resourceWatch {
	listed := make(chan struct{})
	return &resourceWatch{
		source:     from,
		handler:    handler,
		setServed:  func(bool) {},
		unlisted:   func(string) []metav1.Object { return nil },
		known:      map[cache.ObjectName]types.UID{},
		listed:     listed,
		markListed: sync.OnceFunc(func() { close(listed) }),
		relists:    make(chan chan struct{}),
	}
}

func (w *resourceWatch) hasListed() bool {
	select {
	case <-w.listed:
		return true
	default:
		return false
	}
}

func (w *resourceWatch) forbiddenVerbs() string {
	list, watch := w.mayNotList.Load(), w.mayNotWatch.Load()
	switch {
	case list && watch:
		return "list and watch"
	case list:
		return "list"
	case watch:
		return "watch"
	}
	return ""
}

func (w *resourceWatch) Add(item any) error { return w.Update(item) }

func (w *resourceWatch) Update(item any) error {
	obj := item.(metav1.Object)
	name := cache.MetaObjectToName(obj)
	old, wasKnown := w.known[name]
	w.known[name] = obj.GetUID()
	obj.SetManagedFields(nil)
	w.handler.Set(obj)
	// After a gap in the watch, a new pod with an old name arrives as an update, so the old pod has to be deleted.
	// Other kinds are kept by name, so for them the update is enough.
	if _, isPod := obj.(*v1.Pod); isPod && wasKnown && old != obj.GetUID() {
		w.handler.Delete(w.stub(name, old))
	}
	return nil
}

func (w *resourceWatch) Delete(item any) error {
	w.forget(cache.MetaObjectToName(item.(metav1.Object)))
	return nil
}

// Replace takes a fresh list, oldest first so that pods queue in that order. What
// has gone is removed last, so that room is never overestimated on the way.
func (w *resourceWatch) Replace(items []any, version string) error {
	gone := maps.Clone(w.known)
	items = slices.DeleteFunc(items, func(item any) bool {
		early, ok := item.(*deliveredPod)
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
		if err := w.Update(item); err != nil {
			return err
		}
	}
	for name := range gone {
		w.forget(name)
	}
	for _, obj := range w.unlisted(version) {
		w.handler.Delete(obj)
	}
	w.markListed()
	return nil
}

func (w *resourceWatch) Resync() error { return nil }

func (w *resourceWatch) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return w.shrink(item.(runtime.Object)) }
}

// A deliveredPod takes the place, in a list, of a pod that the handler has been given already.
type deliveredPod struct {
	runtime.Object // always nil; it makes this type fit into a list
	name           cache.ObjectName
}

// shrink returns what must be kept of an item until its list is complete. A pod with a node is delivered at
// once, since all of those together would be most of the process's memory. The exception is a pod that shadow
// mode may judge, which has to be delivered in order. It judges none from the first list.
func (w *resourceWatch) shrink(item runtime.Object) (runtime.Object, error) {
	pod, isPod := item.(*v1.Pod)
	mayBeJudged := isPod && w.judged && w.hasListed()
	if isPod && pod.Spec.NodeName != "" && !mayBeJudged {
		return &deliveredPod{name: cache.MetaObjectToName(pod)}, w.Update(pod)
	}
	trim(item.(metav1.Object))
	return item, nil
}

func (w *resourceWatch) forget(name cache.ObjectName) {
	if uid, ok := w.known[name]; ok {
		delete(w.known, name)
		w.handler.Delete(w.stub(name, uid))
	}
}

func (w *resourceWatch) forgetAll() {
	for name := range w.known {
		w.forget(name)
	}
}

func (w *resourceWatch) stub(name cache.ObjectName, uid types.UID) metav1.Object {
	obj := w.kind.New()
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	obj.SetUID(uid)
	return obj
}
