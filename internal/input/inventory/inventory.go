// Package inventory holds a copy of a cluster for the read-only commands: the engine's view of it, and the
// other objects that planning needs. Start at [New]. [Inventory.Gaps] says what is missing from the copy.
package inventory

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// An Inventory is the objects of a cluster. It never modifies an object that it holds, and its callers must not either.
type Inventory struct {
	Cluster *engine.Cluster
	// Schedulers are the schedulerNames of the bound pods.
	Schedulers sets.Set[string]
	// Server, if set, is asked how it would admit new pods and applied workloads.
	Server *Server

	clock     *offsetClock
	coverage  Coverage
	objects   map[string]byName[kinds.Object] // by kind
	keep      func(*v1.Pod) bool
	pods      byName[*Pod]
	pending   sets.Set[*Pod]
	indexes   map[indexName]podIndex
	unkept    byName[types.UID] // the UIDs of the pods that only the engine holds
	hosts     sets.Set[string]  // the nodes that pods are bound to
	populated sets.Set[string]  // the namespaces that have pods
	claimless bool              // the source may have left out ResourceClaims, even if some have been created since
	serial    int
}

// A Server is the API server that an inventory was read from.
type Server struct {
	// DryRun returns an object as the server would create or update it, and stores nothing.
	DryRun func(obj kinds.Object, exists bool) (kinds.Object, error)
	// ServiceAccounts are those that the manifests would create, and so may not be on the server yet.
	ServiceAccounts sets.Set[types.NamespacedName]
}

// New returns an empty inventory. The engine counts every pod, but a bound or finished pod
// can be looked up later only if keep returns true for it. A nil keep keeps none.
func New(clock clock.PassiveClock, keep func(*v1.Pod) bool) *Inventory {
	own := &offsetClock{base: clock}
	return &Inventory{
		Cluster: engine.NewCluster(own), clock: own, keep: keep,
		Schedulers: sets.New[string](), hosts: sets.New[string](), populated: sets.New[string](),
		objects: map[string]byName[kinds.Object]{}, pods: byName[*Pod]{}, pending: sets.New[*Pod](), unkept: byName[types.UID]{},
		indexes: map[indexName]podIndex{},
	}
}

// Set adds an object, or replaces the one with the same name.
func (inv *Inventory) Set(obj kinds.Object) {
	if pod, ok := obj.(*v1.Pod); ok {
		inv.setPod(pod)
		return
	}
	kind := kinds.Of(obj)
	if inv.objects[kind] == nil {
		put(inv, inv.objects, kind, byName[kinds.Object]{})
	}
	inv.objects[kind].put(inv, obj.GetNamespace(), obj.GetName(), obj)
	inv.Cluster.Set(obj)
}

// Delete removes the object of the same kind and name, if there is one.
func (inv *Inventory) Delete(obj kinds.Object) {
	if _, ok := obj.(*v1.Pod); ok {
		inv.deletePod(obj.GetNamespace(), obj.GetName())
		return
	}
	remove(inv, inv.objects[kinds.Of(obj)][obj.GetNamespace()], obj.GetName())
	inv.Cluster.Delete(obj)
}

// Object looks up an object, and returns nil if there is none. For pods, use [Inventory.Pod].
func (inv *Inventory) Object(kind, namespace, name string) kinds.Object {
	return inv.objects[kind][namespace][name]
}

// Objects returns the objects of a kind, sorted by namespace and name. The namespace "" means all. For pods, use [Inventory.Pods].
func (inv *Inventory) Objects(kind, namespace string) (objects []kinds.Object) {
	objects = slices.Collect(inv.objects[kind].in(namespace))
	slices.SortFunc(objects, func(a, b kinds.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// Get is [Inventory.Object] by type.
func Get[T kinds.Object](inv *Inventory, namespace, name string) (obj T) {
	obj, _ = inv.Object(kinds.Of(obj), namespace, name).(T)
	return obj
}

// List is [Inventory.Objects] by type.
func List[T kinds.Object](inv *Inventory, namespace string) (objects []T) {
	var none T
	for _, obj := range inv.Objects(kinds.Of(none), namespace) {
		objects = append(objects, obj.(T))
	}
	return objects
}

// NewUID returns a UID for a simulated object. The same sequence of calls gives the same UIDs.
func (inv *Inventory) NewUID() types.UID {
	inv.serial++
	return types.UID(fmt.Sprint("simulated-", inv.serial))
}
