package inventory

import (
	"slices"
	"strings"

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
	Owner Owner
	// Claims are the PersistentVolumeClaims that it names.
	Claims []string
	// Ready says that it is bound, started and ready. A pod without a Ready condition counts as ready.
	Ready, Finished, Terminating bool

	arrival int
	whole   *v1.Pod
	packed  []byte // the pod as protobuf, if whole is nil; that takes a fifth of the memory
}

// An Owner is an object's controller. It is in the same namespace, unless it is a node.
type Owner struct{ Kind, Name string }

// Stem is the name without its last part, which is the hash of a ReplicaSet or the time of a CronJob's Job.
func (o Owner) Stem() string { return o.Name[:max(0, strings.LastIndexByte(o.Name, '-'))] }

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
	inv.Cluster.SetSucceeded(pod)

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
		Ready: isReady(pod), Finished: finished, Terminating: pod.DeletionTimestamp != nil, arrival: arrival,
	}
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			p.Claims = append(p.Claims, source.ClaimName)
		}
	}
	if bound || finished {
		p.packed, _ = pod.Marshal() // the generated code cannot fail
	} else {
		p.whole = pod
	}
	inv.replacePod(nil, p)
}

func isReady(pod *v1.Pod) bool {
	isUnready := func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status != v1.ConditionTrue }
	hasStarted := pod.Spec.NodeName != "" && pod.Status.Phase != v1.PodPending
	return hasStarted && !engine.Finished(pod) && !slices.ContainsFunc(pod.Status.Conditions, isUnready)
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
		inv.replacePod(p, nil)
	}
	remove(inv, inv.unkept[namespace], name)
	inv.Cluster.Delete(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uid}})
	inv.Cluster.DeleteSucceeded(algorithm.PodID{Namespace: namespace, Name: name, UID: uid})
}

// SetStatus records the state of a pod that the engine has on the node already. A ready pod has long been ready.
func (inv *Inventory) SetStatus(id algorithm.PodID, node string, phase v1.PodPhase, ready bool) {
	condition := v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse, LastTransitionTime: metav1.Unix(1, 0)}
	if ready {
		condition.Status = v1.ConditionTrue
	}
	pod := *inv.Pod(id.Namespace, id.Name).Object()
	pod.Spec.NodeName = node
	pod.Status.Phase = phase
	pod.Status.NominatedNodeName = ""
	pod.Status.Conditions = []v1.PodCondition{condition}
	inv.Update(&pod)
}

// Update replaces a pod by a version that a scheduler or a kubelet has written. The engine knows of that already.
func (inv *Inventory) Update(pod *v1.Pod) {
	old := inv.Pod(pod.Namespace, pod.Name)
	updated := *old
	updated.Node = pod.Spec.NodeName
	updated.Ready = isReady(pod)
	updated.whole = pod
	inv.replacePod(old, &updated)
}

// Pod returns nil if there is no such pod, or it was not kept.
func (inv *Inventory) Pod(namespace, name string) *Pod { return inv.pods[namespace][name] }

// Current is like [Inventory.Pod], but returns nil if the pod has been deleted and a replacement has its name.
func (inv *Inventory) Current(id algorithm.PodID) *Pod {
	p := inv.Pod(id.Namespace, id.Name)
	if p == nil || p.PodID != id {
		return nil
	}
	return p
}

// Pods returns the kept pods that match, in the order in which they came. The namespace "" means all.
func (inv *Inventory) Pods(namespace string, match func(*Pod) bool) (pods []*Pod) {
	for p := range inv.pods.in(namespace) {
		if match(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, byArrival)
	return pods
}

// Pending returns the unfinished pods without a node, in the order in which they came.
func (inv *Inventory) Pending() []*v1.Pod {
	return Objects(sorted(inv.pending))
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
