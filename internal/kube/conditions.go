package kube

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Unscheduled returns a pod's PodScheduled=False, or nil.
func Unscheduled(pod *v1.Pod) *v1.PodCondition {
	isUnscheduled := func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled && c.Status == v1.ConditionFalse }
	if i := slices.IndexFunc(pod.Status.Conditions, isUnscheduled); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}

// HasCondition reports whether a node's condition is True.
func HasCondition(node *v1.Node, kind v1.NodeConditionType) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == kind && c.Status == v1.ConditionTrue })
}

// IsHealthy reports whether a node is Ready, and its network is not known to be unavailable.
func IsHealthy(node *v1.Node) bool {
	return HasCondition(node, v1.NodeReady) && !HasCondition(node, v1.NodeNetworkUnavailable)
}
