package engine

import (
	"reflect"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

// A Cluster holds what scheduling needs to know of a Kubernetes cluster. It is
// safe for concurrent use.
type Cluster struct {
	// Judging updates what is derived, so one lock covers judging and changing.
	mu    sync.Mutex
	clock clock.PassiveClock

	// Each node has a slot, a small number that indexes all that is kept per node.
	nodes      []Node
	nameHashes []uint64
	slots      map[string]int32
	freeSlots  []int32
	live       NodeSet
	nodesAdded uint64
	resources  resources
	images     imageIndex

	pods       map[PodID]*AssignedPod
	stranded   map[string][]*AssignedPod // by the name of their node, which is unknown
	groups     podGroups
	terms      map[string]*heldTerm
	termIndex  selectorIndex[*heldTerm]
	claimUsers map[types.NamespacedName]int64
	priorities map[int32]int64 // how many pods have each
	families   map[family]*Count

	startsMatter bool // some rule has called Node.Starting
	onWarning    func(rule string, err error)

	nominations map[PodID]*AssignedPod
	nominees    map[string][]*AssignedPod // the same, by node
	budgets     budgets

	namespaces   map[string]labels.Set
	services     map[types.NamespacedName]*service
	serviceIndex selectorIndex[*service]
	controllers  map[controllerKey]labels.Selector
	shelves      map[reflect.Type]shelf
	unserved     map[Kind]bool
	behaviour    Behaviour

	undo undoLog

	// The rest is built on first use, kept up to date, and dropped when idle.
	counts      map[string]*keptCount
	countIndex  selectorIndex[*keptCount]
	partitions  map[Topology]*partition
	columns     map[columnKey]*column
	columnBytes int
	nodeChanges changeLog           // of node objects
	anyChanges  changeLog           // of node objects or their pods
	indexes     map[any]objectIndex // by Indexer
	derived     map[any]idler       // derivedValues, by key
	readers     readers
	jobs        jobs
	ticks       uint64
	attempts    uint64
	located     location // until a node comes or goes
	scratch     scratch
	trace       *trace // of the attempt under way, if it has one

	// exhaustive turns off all reuse of answers, so that tests can compare.
	exhaustive bool
}

// NewCluster returns an empty cluster whose rules read the time from clock.
func NewCluster(clock clock.PassiveClock) *Cluster {
	return &Cluster{
		clock:        clock,
		behaviour:    BehaviourOf(0),
		slots:        map[string]int32{},
		resources:    resources{others: map[v1.ResourceName]*Resource{}},
		images:       imageIndex{},
		pods:         map[PodID]*AssignedPod{},
		stranded:     map[string][]*AssignedPod{},
		groups:       newPodGroups(),
		terms:        map[string]*heldTerm{},
		termIndex:    selectorIndex[*heldTerm]{},
		namespaces:   map[string]labels.Set{},
		services:     map[types.NamespacedName]*service{},
		serviceIndex: selectorIndex[*service]{},
		controllers:  map[controllerKey]labels.Selector{},
		claimUsers:   map[types.NamespacedName]int64{},
		priorities:   map[int32]int64{},
		families:     map[family]*Count{},
		nominations:  map[PodID]*AssignedPod{},
		nominees:     map[string][]*AssignedPod{},
		budgets:      newBudgets(),
		shelves:      map[reflect.Type]shelf{},
		unserved:     map[Kind]bool{},
		counts:       map[string]*keptCount{},
		countIndex:   selectorIndex[*keptCount]{},
		partitions:   map[Topology]*partition{},
		columns:      map[columnKey]*column{},
		indexes:      map[any]objectIndex{},
		derived:      map[any]idler{},
		readers:      readers{slots: map[objectRead][]int32{}},
		jobs:         jobs{young: map[any]*job{}},
	}
}

// Set adds or updates an object, and reports whether a rule could notice the difference.
// Of the kinds that are named here, the cluster keeps only what scheduling needs. It keeps
// any other whole, for [Get]. Either way obj must not be modified afterwards.
//
// A pod counts while it has a node name and has not finished, whichever
// scheduler placed it. Objects may come in any order.
func (c *Cluster) Set(obj metav1.Object) bool {
	if pod, ok := obj.(*v1.Pod); ok {
		return c.observePod(pod)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch obj := obj.(type) {
	case *v1.Node:
		changed := c.setNode(obj)
		c.setVersion(obj.Name, obj.ResourceVersion)
		return changed
	case *v1.Namespace:
		return c.setNamespace(obj.Name, obj.Labels)
	case *v1.Service:
		return c.setService(obj, obj.Spec.Selector)
	case *v1.ReplicationController:
		return c.setController(replicationControllers, obj, &metav1.LabelSelector{MatchLabels: obj.Spec.Selector})
	case *appsv1.ReplicaSet:
		return c.setController(replicaSets, obj, obj.Spec.Selector)
	case *appsv1.StatefulSet:
		return c.setController(statefulSets, obj, obj.Spec.Selector)
	case *appsv1.DaemonSet:
		s := c.shelved(obj) // the generation follows the spec, and the start of a deletion
		return (s.stored == nil || obj.ResourceVersion == "" || s.stored.GetUID() != obj.UID || s.stored.GetGeneration() != obj.Generation) && c.setObject(obj)
	case *policyv1.PodDisruptionBudget:
		if c.setObject(obj) {
			c.setBudget(obj)
		}
		return false
	}
	return c.setObject(obj)
}

func (c *Cluster) observePod(pod *v1.Pod) bool {
	switch {
	case Finished(pod):
		return c.Delete(pod)
	case pod.Spec.NodeName == "":
		return false
	}
	p := newAssignedPod(pod, pod.Spec.NodeName)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearNomination(p.PodID)
	return c.setPod(p)
}

// Delete undoes [Cluster.Set], and reports whether a rule could notice. It
// reads only the type, namespace and name of obj and, for a pod, its UID.
func (c *Cluster) Delete(obj metav1.Object) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch obj := obj.(type) {
	case *v1.Pod:
		c.clearNomination(IDOf(obj))
		return c.deletePod(IDOf(obj))
	case *v1.Node:
		return c.deleteNode(obj.Name)
	case *v1.Namespace:
		return c.setNamespace(obj.Name, nil)
	case *v1.Service:
		return c.setService(obj, nil)
	case *v1.ReplicationController:
		return c.setController(replicationControllers, obj, nil)
	case *appsv1.ReplicaSet:
		return c.setController(replicaSets, obj, nil)
	case *appsv1.StatefulSet:
		return c.setController(statefulSets, obj, nil)
	case *policyv1.PodDisruptionBudget:
		c.deleteObject(obj)
		c.deleteBudget(obj)
		return false
	}
	return c.deleteObject(obj)
}

// A Size counts what a cluster holds. Assumed pods are among the Pods.
type Size struct {
	Nodes, Pods, Assumed, Nominated int
}

// Size takes time in proportion to the number of pods.
func (c *Cluster) Size() Size {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := Size{Nodes: len(c.slots), Pods: len(c.pods), Nominated: len(c.nominations)}
	for _, p := range c.pods {
		if p.assumed {
			size.Assumed++
		}
	}
	return size
}
