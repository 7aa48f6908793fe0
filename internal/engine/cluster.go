package engine

import (
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A Cluster holds what scheduling needs to know of a Kubernetes cluster. It is
// safe for concurrent use.
type Cluster struct {
	// Judging a pod updates the caches, so one lock covers both judging and changes to the cluster.
	mu    sync.Mutex
	clock clock.PassiveClock

	// Each node has a slot: a small number that is its index in these slices, in a NodeSet and in everything else
	// that is stored per node. The slot of a deleted node is given to the next new one.
	nodes      []Node
	nameHashes []uint64
	slots      map[string]int32
	freeSlots  []int32
	live       NodeSet
	nodesAdded uint64
	resources  resources
	images     imageIndex

	pods               map[PodID]*AssignedPod
	podsOnUnknownNodes map[string][]*AssignedPod // by node name; they move to the node if it appears
	groups             podGroups
	terms              map[string]*sharedTerm
	termIndex          selectorIndex[*sharedTerm]
	claimUsers         map[types.NamespacedName]int64
	priorities         map[int32]int64     // the number of pods with each priority
	ownerCounts        map[ownerKey]*Count // the pods of each workload and controller
	gangs              map[gang.ID][]*AssignedPod
	pendingInGangs     gangCounter
	succeededInGangs   gangCounter
	shapes             shapes

	startsMatter bool // some rule has called Node.Starting or Node.RunningSince
	onWarning    func(rule string, err error)

	nominations map[PodID]*AssignedPod
	nominees    map[string][]*AssignedPod // the same, by node
	budgets     budgets

	namespaces   map[string]*Namespace
	services     map[types.NamespacedName]*service
	serviceIndex selectorIndex[*service]
	controllers  map[controllerKey]labels.Selector
	stores       map[reflect.Type]objectStore
	unserved     map[Kind]bool
	behaviour    Behaviour

	undo undoLog

	// The rest are caches. Each is built on first use, kept up to date, and dropped when it is idle.
	counts      map[string]*cachedCount
	countIndex  selectorIndex[*cachedCount]
	ownerSums   map[ownerKey][]*cachedCount // those of the counts that are for one workload or controller
	partitions  map[Topology]*partition
	caches      map[cacheKey]*resultCache
	cacheBytes  int
	nodeChanges changeLog           // of node objects
	anyChanges  changeLog           // of node objects or their pods
	indexes     map[any]objectIndex // by Indexer
	derived     map[any]idler       // derivedValues, by key
	readers     readers
	timers      timers
	jobs        jobs
	victims     victimCache
	ticks       uint64
	attempts    uint64
	located     location // the last result of locate, until a node is added or deleted
	scratch     scratch
	trace       *trace // of the attempt under way, if it has one

	// exhaustive turns off all caching and short cuts, so that tests can check that those change no result.
	exhaustive bool
}

// NewCluster returns an empty cluster whose rules read the time from clock.
func NewCluster(clock clock.PassiveClock) *Cluster {
	return &Cluster{
		clock:              clock,
		behaviour:          BehaviourOf(0),
		slots:              map[string]int32{},
		resources:          resources{others: map[v1.ResourceName]*Resource{}},
		images:             imageIndex{},
		pods:               map[PodID]*AssignedPod{},
		podsOnUnknownNodes: map[string][]*AssignedPod{},
		groups:             newPodGroups(),
		terms:              map[string]*sharedTerm{},
		termIndex:          selectorIndex[*sharedTerm]{},
		namespaces:         map[string]*Namespace{},
		services:           map[types.NamespacedName]*service{},
		serviceIndex:       selectorIndex[*service]{},
		controllers:        map[controllerKey]labels.Selector{},
		claimUsers:         map[types.NamespacedName]int64{},
		priorities:         map[int32]int64{},
		ownerCounts:        map[ownerKey]*Count{},
		gangs:              map[gang.ID][]*AssignedPod{},
		pendingInGangs:     newGangCounter(),
		succeededInGangs:   newGangCounter(),
		shapes:             newShapes(),
		nominations:        map[PodID]*AssignedPod{},
		nominees:           map[string][]*AssignedPod{},
		budgets:            newBudgets(),
		stores:             map[reflect.Type]objectStore{},
		unserved:           map[Kind]bool{},
		counts:             map[string]*cachedCount{},
		countIndex:         selectorIndex[*cachedCount]{},
		ownerSums:          map[ownerKey][]*cachedCount{},
		partitions:         map[Topology]*partition{},
		caches:             map[cacheKey]*resultCache{},
		indexes:            map[any]objectIndex{},
		derived:            map[any]idler{},
		readers:            readers{slots: map[objectRead][]int32{}},
		jobs:               jobs{young: map[any]*job{}},
	}
}

// Set adds or updates an object, and reports whether a rule could notice the difference. The caller must not
// modify obj afterwards. Objects may come in any order.
//
// Of Pods, Nodes, Namespaces, Services, ReplicationControllers, ReplicaSets and StatefulSets, the cluster
// keeps only what scheduling needs. Objects of any other kind are stored whole, and rules read them with [Get].
//
// A pod counts while it has a node name and has not finished, whichever scheduler placed it.
// Until it has one, it counts only among the [View.Shapes], and in its gang.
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
		return c.setNamespace(obj.Name, &Namespace{Labels: obj.Labels, Annotations: obj.Annotations})
	case *v1.Service:
		return c.setService(obj, obj.Spec.Selector)
	case *v1.ReplicationController:
		return c.setController(replicationControllers, obj, &metav1.LabelSelector{MatchLabels: obj.Spec.Selector})
	case *appsv1.ReplicaSet:
		return c.setController(replicaSets, obj, obj.Spec.Selector)
	case *appsv1.StatefulSet:
		return c.setController(statefulSets, obj, obj.Spec.Selector)
	case *appsv1.DaemonSet:
		return c.isNewGeneration(obj) && c.setObject(obj)
	case *policyv1.PodDisruptionBudget:
		if c.setObject(obj) {
			c.setBudget(obj)
		}
		return false
	}
	return c.setObject(obj)
}

// isNewGeneration reports whether obj may differ from the stored object in more than its status.
// The generation goes up when the spec changes, and when a deletion starts.
func (c *Cluster) isNewGeneration(obj metav1.Object) bool {
	old := c.lookup(obj).stored
	return old == nil || obj.GetResourceVersion() == "" || old.GetUID() != obj.GetUID() || old.GetGeneration() != obj.GetGeneration()
}

func (c *Cluster) observePod(pod *v1.Pod) bool {
	if Finished(pod) {
		return c.Delete(pod)
	}
	var p *AssignedPod
	var pending *gangPod
	if pod.Spec.NodeName != "" {
		p = newAssignedPod(pod, pod.Spec.NodeName)
	} else if pod.DeletionTimestamp == nil {
		pending = gangPodOf(pod)
	}
	devices := devicePodOf(pod)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setDevicePod(IDOf(pod), devices)
	c.setGangPod(c.pendingInGangs, IDOf(pod), pending)
	if p == nil {
		return false
	}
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
		c.setDevicePod(IDOf(obj), nil)
		c.setGangPod(c.pendingInGangs, IDOf(obj), nil)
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

// ForgetPending undoes [Cluster.Set] for a pod without a node. It leaves a pod that has one since as it is.
func (c *Cluster) ForgetPending(id PodID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setGangPod(c.pendingInGangs, id, nil)
	if c.pods[id] == nil {
		c.setDevicePod(id, nil)
	}
}

// A Size counts what a cluster holds. Assumed pods are among the Pods.
type Size struct {
	Nodes, Pods, Assumed, Nominated int
}

// Size counts the cluster's nodes and pods. It takes time in proportion to the number of pods.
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

// grown returns s, padded with zero values to at least n elements.
func grown[E any](s []E, n int) []E {
	if len(s) >= n {
		return s
	}
	return append(s, make([]E, n-len(s))...)
}

// without removes e, which must be there, from s. The order is not kept.
func without[E comparable](s []E, e E) []E {
	last := len(s) - 1
	s[slices.Index(s, e)] = s[last]
	clear(s[last:])
	return s[:last]
}

// removeFrom removes e from the list under key, and the key once its list is empty.
func removeFrom[K, E comparable](lists map[K][]E, key K, e E) {
	lists[key] = without(lists[key], e)
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}

// addTo changes the number under key, and removes the key once that is zero.
func addTo[K comparable](numbers map[K]int64, key K, change int64) {
	numbers[key] += change
	if numbers[key] == 0 {
		delete(numbers, key)
	}
}
