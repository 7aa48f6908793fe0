package factory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// A feed passes one ListWatch's objects straight on. It stands in for the store
// of a reflector, but keeps only names: an informer would hold every object a
// second time, and could be synced before its handlers were.
type feed struct {
	name        string
	source      *cache.ListWatch
	blank       runtime.Object
	set, remove func(metav1.Object)
	trim        func(metav1.Object) // optional; makes a list smaller while it is being received

	known      map[cache.ObjectName]types.UID
	listed     chan struct{} // closed once the first list has been passed on
	markListed func()
}

var _ cache.TransformingStore = (*feed)(nil)

func newFeed(name string, source *cache.ListWatch, blank runtime.Object, set, remove func(metav1.Object)) *feed {
	listed := make(chan struct{})
	return &feed{
		name: name, source: source, blank: blank, set: set, remove: remove,
		known: map[cache.ObjectName]types.UID{}, listed: listed, markListed: sync.OnceFunc(func() { close(listed) }),
	}
}

func (f *feed) run(ctx context.Context, client kubernetes.Interface) {
	source := *f.source
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.ResourceVersion == "0" {
			// "Any version" could miss the pods that the last process bound.
			options.ResourceVersion = ""
		}
		return f.source.ListWithContext(ctx, options)
	}
	lw := cache.ToListWatcherWithWatchListSemantics(&source, client)
	cache.NewReflectorWithOptions(lw, f.blank, f, cache.ReflectorOptions{Name: f.name}).RunWithContext(ctx)
}

func (f *feed) Add(item any) error { return f.Update(item) }

func (f *feed) Update(item any) error {
	obj := item.(metav1.Object)
	name := cache.MetaObjectToName(obj)
	old, wasKnown := f.known[name]
	f.known[name] = obj.GetUID()
	f.set(obj)
	// After a gap in the watch, a namesake arrives as an update. Other kinds are
	// kept by name, so for them that is all it is.
	if _, isPod := obj.(*v1.Pod); isPod && wasKnown && old != obj.GetUID() {
		f.remove(f.stub(name, old))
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
		if obj, ok := item.(metav1.Object); ok && f.trim != nil {
			obj.SetManagedFields(nil)
			f.trim(obj)
		}
		return item, nil
	}
}

func (f *feed) forget(name cache.ObjectName) {
	if uid, ok := f.known[name]; ok {
		delete(f.known, name)
		f.remove(f.stub(name, uid))
	}
}

func (f *feed) stub(name cache.ObjectName, uid types.UID) metav1.Object {
	obj := f.blank.DeepCopyObject().(metav1.Object)
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	obj.SetUID(uid)
	return obj
}
