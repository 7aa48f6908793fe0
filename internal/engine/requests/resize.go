package requests

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// MayBeResizing reports whether the kubelet's account of the pod's requests could differ from its spec.
func MayBeResizing(pod *v1.Pod) bool {
	if pod.Status.Resources != nil || resourcehelper.IsPodResizeInfeasible(pod) {
		return true
	}
	for c := range LongRunning(pod) {
		status := statusOf(pod, c)
		if status == nil {
			continue
		}
		for _, reported := range [...]v1.ResourceList{status.Resources.Requests, status.AllocatedResources} {
			if reported != nil && !maps.EqualFunc(reported, c.Resources.Requests, resource.Quantity.Equal) {
				return true
			}
		}
	}
	return false
}

// statusOf returns nil unless the kubelet reports resources for the container.
func statusOf(pod *v1.Pod, c *v1.Container) *v1.ContainerStatus {
	for _, statuses := range [...][]v1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == c.Name && statuses[i].Resources != nil {
				return &statuses[i]
			}
		}
	}
	return nil
}

// resized returns the pod with each running container's requests, and its pod-level
// ones, raised to what the kubelet reports for them.
func resized(pod *v1.Pod) *v1.Pod {
	infeasible := resourcehelper.IsPodResizeInfeasible(pod)
	raise := func(spec *v1.ResourceRequirements, inForce, allocated v1.ResourceList) {
		if infeasible {
			spec.Requests = nil
		}
		spec.Requests = largest(spec.Requests, inForce, allocated)
	}

	out := *pod
	out.Spec.Containers = slices.Clone(pod.Spec.Containers)
	out.Spec.InitContainers = slices.Clone(pod.Spec.InitContainers)
	for c := range LongRunning(&out) {
		if status := statusOf(pod, c); status != nil {
			raise(&c.Resources, status.Resources.Requests, status.AllocatedResources)
		}
	}
	if resourcehelper.IsPodLevelRequestsSet(pod) && pod.Status.Resources != nil {
		out.Spec.Resources = pod.Spec.Resources.DeepCopy()
		raise(out.Spec.Resources, pod.Status.Resources.Requests, pod.Status.AllocatedResources)
	}
	return &out
}

func largest(lists ...v1.ResourceList) v1.ResourceList {
	out := v1.ResourceList{}
	for _, list := range lists {
		for name, q := range list {
			if held, ok := out[name]; !ok || q.Cmp(held) > 0 {
				out[name] = q
			}
		}
	}
	return out
}
