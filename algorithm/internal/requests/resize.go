package requests

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// resized returns the pod with each running container's requests raised to what
// the kubelet reports for it. kube-scheduler 1.34 takes this maximum container by
// container; the helper's own UseStatusResources takes it over pod-wide sums.
func resized(pod *v1.Pod) *v1.Pod {
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	statuses = slices.DeleteFunc(statuses, func(s v1.ContainerStatus) bool { return s.Resources == nil })
	if len(statuses) == 0 {
		return pod
	}
	infeasible := resourcehelper.IsPodResizeInfeasible(pod)
	resize := func(c *v1.Container) {
		i := slices.IndexFunc(statuses, func(s v1.ContainerStatus) bool { return s.Name == c.Name })
		if i < 0 {
			return
		}
		if infeasible {
			c.Resources.Requests = nil
		}
		c.Resources.Requests = largest(c.Resources.Requests, statuses[i].Resources.Requests, statuses[i].AllocatedResources)
	}

	out := *pod
	out.Spec.Containers = slices.Clone(pod.Spec.Containers)
	out.Spec.InitContainers = slices.Clone(pod.Spec.InitContainers)
	for c := range LongRunning(&out) {
		resize(c)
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
