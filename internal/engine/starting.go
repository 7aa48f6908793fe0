package engine

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Starting returns how many of the node's pods are Pending, or have a container that
// is on its first run and has yet to pass its startup probe. Those being deleted are left out.
func (n *Node) Starting() (pods int64) {
	n.cluster.startsMatter = true
	for _, p := range n.Pods() {
		if p.starting && !p.Terminating {
			pods++
		}
	}
	return pods
}

func isStarting(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" || pod.Status.Phase == v1.PodPending ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
			return c.RestartCount == 0 && c.State.Terminated == nil && !ptr.Deref(c.Started, true)
		})
}

// setStarting updates whether a pod is starting, and reports whether a rule could notice. This changes for
// every pod, so it invalidates cached results only once some rule has called [Node.Starting].
func (c *Cluster) setStarting(p *AssignedPod, starting bool) bool {
	changed := p.starting != starting
	p.starting = starting
	n := c.node(p.NodeName)
	if n == nil || !changed || !c.startsMatter {
		return false
	}
	n.podsChanged = c.tick()
	c.anyChanges.record(n.slot)
	return true
}
