package controller

import (
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// Evictable returns the pods that a drain of the nodes would evict.
func (m *Manager) Evictable(nodes ...*v1.Node) []*inventory.Pod {
	var lists [][]*inventory.Pod
	for _, node := range nodes {
		lists = append(lists, m.inv.PodsOn(node.Name))
	}
	return slices.DeleteFunc(inventory.InOrder(lists...), func(p *inventory.Pod) bool { return p.Finished || p.IsDaemonOrStatic() })
}

// SetCordon marks a node as unschedulable, or as schedulable.
func (m *Manager) SetCordon(name string, cordoned bool) {
	node := inventory.Get[*v1.Node](m.inv, "", name).DeepCopy()
	node.Spec.Unschedulable = cordoned
	syncCordonTaint(node)
	m.inv.Set(node)
}

func syncCordonTaint(node *v1.Node) {
	setTaint(node, v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}, node.Spec.Unschedulable)
}

func setTaint(node *v1.Node, taint v1.Taint, present bool) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) })
	if present {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// UpdateNode stores a node, evicts the pods that do not tolerate a new NoExecute taint, and syncs the DaemonSets with the change.
func (m *Manager) UpdateNode(before, after *v1.Node) {
	syncCordonTaint(after)
	m.inv.Set(after)
	for _, p := range m.Evictable(after) {
		if m.inv.Current(p.PodID) != nil && isTaintedOff(p, before, after) {
			m.Evict(p)
		}
	}
	for _, ds := range inventory.List[*appsv1.DaemonSet](m.inv, "") {
		m.syncDaemonPods(daemon.NewSet(ds), before, after)
	}
}

// isTaintedOff reports whether a node has a new NoExecute taint that the pod does not tolerate, or not for ever.
func isTaintedOff(p *inventory.Pod, before, after *v1.Node) bool {
	isNewNoExecute := func(taint *v1.Taint) bool {
		existed := slices.ContainsFunc(before.Spec.Taints, func(old v1.Taint) bool { return old.MatchTaint(taint) })
		return taint.Effect == v1.TaintEffectNoExecute && !existed
	}
	expires := func(t v1.Toleration) bool { return t.TolerationSeconds != nil }
	lasting := slices.DeleteFunc(slices.Clone(p.Object().Spec.Tolerations), expires)
	_, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), after.Spec.Taints, lasting, isNewNoExecute, false)
	return found
}

// DeleteNode deletes a node that has been drained, with its daemon pods and static pods.
func (m *Manager) DeleteNode(node *v1.Node) {
	for _, p := range m.inv.PodsOn(node.Name) {
		m.DeletePod(p.Object())
	}
	for _, pod := range m.inv.Pending() {
		if m.inv.Current(algorithm.IDOf(pod)).IsDaemonOrStatic() && daemon.NodeOf(pod) == node.Name {
			m.DeletePod(pod)
		}
	}
	m.inv.Delete(node)
}

// LoseNodes makes nodes unreachable, and lets the time pass for which their pods tolerate that. The nodes stay
// in the cluster. So do their pods, as Terminating, since no kubelet confirms that they have stopped.
func (m *Manager) LoseNodes(nodes []*v1.Node) {
	var leaving []*inventory.Pod
	for _, before := range nodes {
		after := before.DeepCopy()
		setTaint(after, v1.Taint{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoSchedule}, true)
		setTaint(after, v1.Taint{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoExecute}, true)
		after.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
		m.inv.Set(after)
		for _, p := range m.Evictable(after) {
			switch {
			case !p.Active() || !slices.ContainsFunc(after.Spec.Taints, isMissingFrom(before)):
			case isTaintedOff(p, before, after):
				leaving = append(leaving, p)
			default:
				m.inv.SetStatus(p.PodID, p.Node, v1.PodRunning, false)
				m.NoteStuck(p, "it tolerates an unreachable node for ever, so it is not replaced")
			}
		}
	}
	for _, p := range inventory.InOrder(leaving) {
		if m.inv.Current(p.PodID) != nil { // or else its Job has failed meanwhile
			m.abandon(p)
		}
	}
}

func isMissingFrom(node *v1.Node) func(v1.Taint) bool {
	return func(taint v1.Taint) bool {
		return !slices.ContainsFunc(node.Spec.Taints, func(own v1.Taint) bool { return own.MatchTaint(&taint) })
	}
}

// abandon deletes a pod on an unreachable node.
func (m *Manager) abandon(p *inventory.Pod) {
	terminating := p.Object().DeepCopy()
	terminating.DeletionTimestamp = new(metav1.Unix(1, 0))
	if m.waitsUntilGone(p) {
		m.NoteStuck(p, "it stays Terminating on the unreachable node, and is not replaced until it is force-deleted")
	} else {
		m.Evict(p)
		terminating.Name += ".terminating" // since its replacement has taken the name
		terminating.UID = m.inv.NewUID()
	}
	m.inv.Set(terminating)
}

func (m *Manager) waitsUntilGone(p *inventory.Pod) bool {
	job, ok := m.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name).(*batchv1.Job)
	if !ok {
		return p.Owner.Kind == kinds.StatefulSet
	}
	return job.Spec.PodFailurePolicy != nil || ptr.Deref(job.Spec.PodReplacementPolicy, "") == batchv1.Failed
}
