package inventory

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A Pod has the fields that pods are searched by. [Pod.Object] returns the whole pod.
type Pod struct {
	algorithm.PodID
	Node   string
	Labels map[string]string
	// Owner is its controller, if it has one.
	Owner                 Owner
	Finished, Terminating bool

	arrival int
	whole   *v1.Pod
	packed  []byte // the pod as protobuf, if whole is nil; that takes a fifth of the memory
}

// An Owner is an object's controller. It is in the same namespace, unless it is a node.
type Owner struct{ Kind, Name string }

// OwnerOf returns the zero Owner for an object without a controller.
func OwnerOf(obj metav1.Object) Owner {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return Owner{ref.Kind, ref.Name}
	}
	return Owner{}
}

// Object returns the whole pod.
func (p *Pod) Object() *v1.Pod {
	if p.whole != nil {
		return p.whole
	}
	pod := &v1.Pod{}
	_ = pod.Unmarshal(p.packed) // cannot fail, since Marshal wrote it
	return pod
}

// Active reports whether a controller would count the pod among its replicas.
func (p *Pod) Active() bool { return !p.Finished && !p.Terminating }

// IsDaemonOrStatic reports whether the pod is a daemon or static one, which exists only for its node.
func (p *Pod) IsDaemonOrStatic() bool {
	return p.Owner.Kind == kinds.DaemonSet || p.Owner.Kind == kinds.Node
}

func (inv *Inventory) setPod(pod *v1.Pod) {
	inv.implyNamespace(pod.Namespace)
	inv.serial++
	arrival := inv.serial
	old := inv.Pod(pod.Namespace, pod.Name)
	if old != nil && old.UID == pod.UID {
		arrival = old.arrival
	}
	withoutUID := algorithm.PodID{Namespace: pod.Namespace, Name: pod.Name}
	if old != nil || inv.unkept[pod.Namespace][pod.Name] != "" || inv.Cluster.Has(withoutUID) {
		inv.deletePod(pod.Namespace, pod.Name)
	}
	inv.Cluster.Set(pod)

	finished, bound := engine.Finished(pod), pod.Spec.NodeName != ""
	if bound && !finished {
		insert(inv, inv.Schedulers, pod.Spec.SchedulerName)
		insert(inv, inv.hosts, pod.Spec.NodeName)
	}
	if (bound || finished) && (inv.keep == nil || !inv.keep(pod)) {
		if pod.UID != "" {
			inv.unkept.put(inv, pod.Namespace, pod.Name, pod.UID)
		}
		return
	}
	p := &Pod{
		PodID: algorithm.IDOf(pod), Node: pod.Spec.NodeName, Labels: pod.Labels, Owner: OwnerOf(pod),
		Finished: finished, Terminating: pod.DeletionTimestamp != nil, arrival: arrival,
	}
	inv.pods.put(inv, pod.Namespace, pod.Name, p)
	if bound || finished {
		p.packed, _ = pod.Marshal() // the generated code cannot fail
	} else {
		p.whole = pod
		insert(inv, inv.pending, p)
	}
}

// implyNamespace tells the engine of a namespace that has a pod, and so must exist.
func (inv *Inventory) implyNamespace(name string) {
	if inv.populated.Has(name) {
		return
	}
	insert(inv, inv.populated, name)
	if Get[*v1.Namespace](inv, "", name) == nil {
		inv.Cluster.Set(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelMetadataName: name}}})
	}
}

func (inv *Inventory) deletePod(namespace, name string) {
	uid := inv.unkept[namespace][name]
	if p := inv.Pod(namespace, name); p != nil {
		uid = p.UID
		remove(inv, inv.pending, p)
	}
	remove(inv, inv.pods[namespace], name)
	remove(inv, inv.unkept[namespace], name)
	inv.Cluster.Delete(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uid}})
}

// Started records that a pending pod, which the engine has assumed on a node, runs there and has long been ready.
func (inv *Inventory) Started(id algorithm.PodID, node string) {
	pod := *inv.Pod(id.Namespace, id.Name).whole
	pod.Spec.NodeName = node
	pod.Status.Phase = v1.PodRunning
	pod.Status.NominatedNodeName = ""
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Unix(1, 0)}}
	inv.Update(&pod)
}

// Update replaces a pending pod by a version that a scheduler has written. The engine knows of that already.
func (inv *Inventory) Update(pod *v1.Pod) {
	old := inv.Pod(pod.Namespace, pod.Name)
	updated := *old
	updated.Node = pod.Spec.NodeName
	updated.whole = pod
	remove(inv, inv.pending, old)
	inv.pods.put(inv, pod.Namespace, pod.Name, &updated)
	if updated.Node == "" {
		insert(inv, inv.pending, &updated)
	}
}

// Pod returns nil if there is no such pod, or it was not kept.
func (inv *Inventory) Pod(namespace, name string) *Pod { return inv.pods[namespace][name] }

// Pods returns the kept pods that match, in the order in which they came. The namespace "" means all.
func (inv *Inventory) Pods(namespace string, match func(*Pod) bool) (pods []*Pod) {
	for in, named := range inv.pods {
		if namespace != metav1.NamespaceAll && namespace != in {
			continue
		}
		for _, p := range named {
			if match(p) {
				pods = append(pods, p)
			}
		}
	}
	slices.SortFunc(pods, byArrival)
	return pods
}

// Pending returns the unfinished pods without a node, in the order in which they came.
func (inv *Inventory) Pending() []*v1.Pod {
	return Objects(slices.SortedFunc(maps.Keys(inv.pending), byArrival))
}

func byArrival(a, b *Pod) int { return a.arrival - b.arrival }

// Objects returns the whole pods.
func Objects(pods []*Pod) []*v1.Pod {
	objects := make([]*v1.Pod, len(pods))
	for i, p := range pods {
		objects[i] = p.Object()
	}
	return objects
}
