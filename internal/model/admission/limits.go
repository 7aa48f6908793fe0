package admission

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// containerLimits yields each Container item of the namespace's LimitRanges, with the name of its LimitRange.
func containerLimits(inv *inventory.Inventory, namespace string) iter.Seq2[string, v1.LimitRangeItem] {
	return func(yield func(string, v1.LimitRangeItem) bool) {
		for _, limits := range inventory.List[*v1.LimitRange](inv, namespace) {
			for _, item := range limits.Spec.Limits {
				if item.Type == v1.LimitTypeContainer && !yield(limits.Name, item) {
					return
				}
			}
		}
	}
}

func applyLimitRanges(inv *inventory.Inventory, pod *v1.Pod) {
	for _, item := range containerLimits(inv, pod.Namespace) {
		for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range containers {
				r := &containers[i].Resources
				r.Limits = mergeResources(r.Limits, item.Default, item.Max)
				r.Requests = mergeResources(r.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
			}
		}
	}
}

// mergeResources takes each amount from the first list that has one.
func mergeResources(lists ...v1.ResourceList) v1.ResourceList {
	out := v1.ResourceList{}
	for _, list := range slices.Backward(lists) {
		maps.Copy(out, list)
	}
	return out
}

// Refusals describes each request or limit for which the API server would reject the pod.
func Refusals(inv *inventory.Inventory, pod *v1.Pod) (refusals []string) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		check := func(low, high v1.ResourceList, fault string) {
			for _, name := range slices.Sorted(maps.Keys(low)) {
				if bound, ok := high[name]; ok && bound.Cmp(low[name]) < 0 {
					refusals = append(refusals, fmt.Sprintf("the container %q, whose %s %s", c.Name, name, fault))
				}
			}
		}
		check(c.Resources.Requests, c.Resources.Limits, "request is above its limit")
		for name, item := range containerLimits(inv, pod.Namespace) {
			check(item.Min, c.Resources.Requests, "request is below the min of the LimitRange "+name)
			check(c.Resources.Limits, item.Max, "limit is above the max of the LimitRange "+name)
		}
	}
	return refusals
}
