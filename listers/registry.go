// Package listers gives autoscalers, dashboards and clean-up jobs the usual views of a cluster.
//
// Start at a factory's NewListers, or at [New]; a test starts at [FromObjects].
//
//	pods, err := registry.UnschedulablePods().List(ctx, nil)
//
// A lister lists and watches from its first use. It returns whole API objects, which
// are shared and must not be modified. All of this is safe for concurrent use.
package listers

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// A Registry has a cluster's listers. Those of one kind share a watch where they can.
type Registry struct {
	lifetime  context.Context
	client    kubernetes.Interface // nil if there are only objects
	namespace string
	objects   []runtime.Object

	mu     sync.Mutex
	stores map[storeKey]*store
}

// New contacts no server. Its watches end with ctx. With a namespace other than "", it has
// only that namespace's objects, and those of the whole cluster, and needs no rights in others.
func New(ctx context.Context, client kubernetes.Interface, namespace string) *Registry {
	return &Registry{lifetime: ctx, client: client, namespace: namespace, stores: map[storeKey]*store{}}
}

// FromObjects returns a registry that has just these objects, and contacts no server.
func FromObjects(objects ...runtime.Object) *Registry {
	return &Registry{lifetime: context.Background(), objects: objects, stores: map[storeKey]*store{}}
}

// newLister takes a function, since a registry of objects has no client to call.
func newLister[T Object](r *Registry, key storeKey, source func() *cache.ListWatch) Lister[T] {
	return Lister[T]{resource: key.resource, open: func() *store {
		r.mu.Lock()
		defer r.mu.Unlock()
		switch {
		case r.stores[key] != nil:
		case r.client == nil:
			r.stores[key] = fixedStore[T](r.objects)
		default:
			r.stores[key] = watchedStore[T](r.lifetime, key.resource, source())
		}
		return r.stores[key]
	}}
}
