// Package inventory holds a cluster at rest: the engine's view of it, and the objects
// that planning needs besides. Start at [New]; [Inventory.Gaps] says what is missing.
package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// An Inventory never modifies an object that it holds, and nor may its users.
type Inventory struct {
	Cluster *engine.Cluster
	// Schedulers are those that bound pods name.
	Schedulers sets.Set[string]

	coverage  Coverage
	objects   map[string]shelf[kinds.Object] // by kind
	keep      func(*v1.Pod) bool
	pods      shelf[*Pod]
	pending   sets.Set[*Pod]
	unkept    shelf[types.UID] // of the pods that only the engine has, if they have one
	hosts     sets.Set[string] // the nodes that pods are bound to
	populated sets.Set[string] // the namespaces that have pods
	claimless bool             // the source may have left out ResourceClaims, whichever have been made since
	serial    int
}

// A shelf holds things by namespace and name.
type shelf[T any] map[string]map[string]T

func (s shelf[T]) put(namespace, name string, thing T) {
	if s[namespace] == nil {
		s[namespace] = map[string]T{}
	}
	s[namespace][name] = thing
}

func (s shelf[T]) clone() shelf[T] {
	clone := shelf[T]{}
	for namespace, things := range s {
		clone[namespace] = maps.Clone(things)
	}
	return clone
}

// New returns an empty inventory. The engine counts every pod, but a pod that is bound
// or finished can be had again only if keep says so. A nil keep keeps none.
func New(clock clock.PassiveClock, keep func(*v1.Pod) bool) *Inventory {
	return &Inventory{
		Cluster: engine.NewCluster(clock), Schedulers: sets.New[string](), keep: keep, hosts: sets.New[string](), populated: sets.New[string](),
		objects: map[string]shelf[kinds.Object]{}, pods: shelf[*Pod]{}, pending: sets.New[*Pod](), unkept: shelf[types.UID]{},
	}
}

// Clone returns an inventory that changes apart from this one.
func (inv *Inventory) Clone() *Inventory {
	clone := *inv
	clone.Cluster, clone.Schedulers, clone.hosts = inv.Cluster.Clone(), inv.Schedulers.Clone(), inv.hosts.Clone()
	clone.pods, clone.pending, clone.unkept = inv.pods.clone(), inv.pending.Clone(), inv.unkept.clone()
	clone.populated, clone.coverage.Gaps = inv.populated.Clone(), slices.Clone(inv.coverage.Gaps)
	clone.objects = map[string]shelf[kinds.Object]{}
	for kind, objects := range inv.objects {
		clone.objects[kind] = objects.clone()
	}
	return &clone
}

// Set adds an object, or replaces the one of its name.
func (inv *Inventory) Set(obj kinds.Object) {
	if pod, ok := obj.(*v1.Pod); ok {
		inv.setPod(pod)
		return
	}
	kind := kinds.Of(obj)
	if inv.objects[kind] == nil {
		inv.objects[kind] = shelf[kinds.Object]{}
	}
	inv.objects[kind].put(obj.GetNamespace(), obj.GetName(), obj)
	inv.Cluster.Set(obj)
}

// Delete removes the object of the same kind and name, if there is one.
func (inv *Inventory) Delete(obj kinds.Object) {
	if _, ok := obj.(*v1.Pod); ok {
		inv.deletePod(obj.GetNamespace(), obj.GetName())
		return
	}
	delete(inv.objects[kinds.Of(obj)][obj.GetNamespace()], obj.GetName())
	inv.Cluster.Delete(obj)
}

// Object returns nil if there is no such object. It is not for pods, and nor are the functions below.
func (inv *Inventory) Object(kind, namespace, name string) kinds.Object {
	return inv.objects[kind][namespace][name]
}

// Objects returns those of a kind, by namespace and name. The namespace "" means all.
func (inv *Inventory) Objects(kind, namespace string) (objects []kinds.Object) {
	for in, named := range inv.objects[kind] {
		if namespace == metav1.NamespaceAll || namespace == in {
			objects = slices.AppendSeq(objects, maps.Values(named))
		}
	}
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

// NewUID is for an object that is made up. The same steps give the same UIDs.
func (inv *Inventory) NewUID() types.UID {
	inv.serial++
	return types.UID(fmt.Sprint("simulated-", inv.serial))
}
