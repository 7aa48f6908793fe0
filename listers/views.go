package listers

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// Nodes returns a lister of all Nodes.
func (r *Registry) Nodes() Lister[*v1.Node] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.CoreV1().Nodes(), "") }
	return newLister[*v1.Node](r, storeKey{resource: "nodes"}, source)
}

// ReadyNodes are Ready, not cordoned, and not marked NetworkUnavailable.
func (r *Registry) ReadyNodes() Lister[*v1.Node] {
	return r.Nodes().where(func(n *v1.Node) bool { return kube.IsHealthy(n) && !n.Spec.Unschedulable })
}

// pods takes a field selector, and the same test as a function, for objects that no server has filtered.
func (r *Registry) pods(fields string, test func(*v1.Pod) bool) Lister[*v1.Pod] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.CoreV1().Pods(r.namespace), fields) }
	return newLister[*v1.Pod](r, storeKey{"pods", fields}, source).where(test)
}

// Pods are those that have not finished. They come from one watch, so a pod that is being bound is there exactly once.
func (r *Registry) Pods() Lister[*v1.Pod] {
	return r.pods(kube.UnfinishedPods, func(pod *v1.Pod) bool { return !engine.Finished(pod) })
}

// FinishedPods have Succeeded or Failed.
func (r *Registry) FinishedPods() Lister[*v1.Pod] {
	return r.pods(kube.FinishedPods, engine.Finished)
}

// ScheduledPods are the [Registry.Pods] that have a node, including those that are being deleted.
func (r *Registry) ScheduledPods() Lister[*v1.Pod] {
	return r.Pods().where(func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
}

// waitingPods have a watch of their own, so that a program which needs no others does not hold them.
func (r *Registry) waitingPods() Lister[*v1.Pod] {
	return r.pods(kube.UnassignedPods, func(pod *v1.Pod) bool {
		return pod.Spec.NodeName == "" && !engine.Finished(pod) && pod.DeletionTimestamp == nil
	})
}

// UnschedulablePods have no node, are not being deleted, and have PodScheduled=False with the reason Unschedulable.
func (r *Registry) UnschedulablePods() Lister[*v1.Pod] {
	return r.waitingPods().where(func(pod *v1.Pod) bool {
		c := kube.Unscheduled(pod)
		return c != nil && c.Reason == v1.PodReasonUnschedulable
	})
}

// UnprocessedPods name one of the schedulers, and have had no verdict from it. They
// have no node and no gates, and are not being deleted. With no names there are none.
func (r *Registry) UnprocessedPods(schedulerNames ...string) Lister[*v1.Pod] {
	schedulerNames = slices.Clone(schedulerNames)
	return r.waitingPods().where(func(pod *v1.Pod) bool {
		c := kube.Unscheduled(pod) // the condition SchedulingGated stays after the gate has gone
		return slices.Contains(schedulerNames, cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)) &&
			len(pod.Spec.SchedulingGates) == 0 && (c == nil || c.Reason == "" || c.Reason == v1.PodReasonSchedulingGated)
	})
}
