package admission

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// limitsOf yields each item of one type in the namespace's LimitRanges, with the name of its LimitRange.
func limitsOf(inv *inventory.Inventory, namespace string, of v1.LimitType) iter.Seq2[string, v1.LimitRangeItem] {
	return func(yield func(string, v1.LimitRangeItem) bool) {
		for _, limits := range inventory.List[*v1.LimitRange](inv, namespace) {
			for _, item := range limits.Spec.Limits {
				if item.Type == of && !yield(limits.Name, item) {
					return
				}
			}
		}
	}
}

func applyLimitRanges(inv *inventory.Inventory, pod *v1.Pod) {
	for _, item := range limitsOf(inv, pod.Namespace, v1.LimitTypeContainer) {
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

// ResourceRefusals describes each request or limit for which the API server would reject the pod.
func ResourceRefusals(inv *inventory.Inventory, pod *v1.Pod) (refusals []string) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		subject := fmt.Sprintf("the container %q", c.Name)
		for _, name := range exceeding(c.Resources.Requests, c.Resources.Limits) {
			refusals = append(refusals, fmt.Sprintf("the %s request of %s is above its limit", name, subject))
		}
		for name, item := range limitsOf(inv, pod.Namespace, v1.LimitTypeContainer) {
			refusals = append(refusals, outOfRange(subject, c.Resources, name, item)...)
		}
	}
	for name, item := range limitsOf(inv, pod.Namespace, v1.LimitTypePod) {
		refusals = append(refusals, outOfRange("the pod", totals(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true}), name, item)...)
	}
	return refusals
}

func totals(pod *v1.Pod, options resourcehelper.PodResourcesOptions) v1.ResourceRequirements {
	return v1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, options), Limits: resourcehelper.PodLimits(pod, options)}
}

func claimRefusals(inv *inventory.Inventory, claim *v1.PersistentVolumeClaim) (refusals []string) {
	size := v1.ResourceRequirements{Requests: claim.Spec.Resources.Requests, Limits: claim.Spec.Resources.Requests}
	for name, item := range limitsOf(inv, claim.Namespace, v1.LimitTypePersistentVolumeClaim) {
		refusals = append(refusals, outOfRange("the claim "+claim.Name, size, name, item)...)
	}
	return refusals
}

// outOfRange compares the resources of a container, a pod or a claim with one item of a LimitRange.
func outOfRange(subject string, has v1.ResourceRequirements, limitRange string, item v1.LimitRangeItem) (refusals []string) {
	refuse := func(names []v1.ResourceName, fault string) {
		for _, name := range names {
			refusals = append(refusals, fmt.Sprintf("%s %s of the LimitRange %s for %s", subject, fault, limitRange, name))
		}
	}
	refuse(missing(item.Min, has.Requests), "needs a request, because of the min")
	refuse(exceeding(item.Min, has.Requests), "is below the min")
	refuse(missing(mergeResources(item.Max, item.MaxLimitRequestRatio), has.Limits), "needs a limit, because of the max")
	refuse(exceeding(mergeResources(has.Limits, has.Requests), item.Max), "is above the max")
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		ratio, request, limit := item.MaxLimitRequestRatio[name], has.Requests[name], has.Limits[name]
		if float64(limit.MilliValue())*1000 > float64(request.MilliValue())*float64(ratio.MilliValue()) {
			refuse([]v1.ResourceName{name}, "is above the maxLimitRequestRatio")
		}
	}
	return refusals
}

// exceeding returns the resources that are in both lists, with the greater amount in the first.
func exceeding(amounts, bounds v1.ResourceList) []v1.ResourceName {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(amounts)), func(name v1.ResourceName) bool {
		bound, ok := bounds[name]
		return !ok || bound.Cmp(amounts[name]) >= 0
	})
}

// missing returns the resources that are only in the first list.
func missing(wanted, stated v1.ResourceList) []v1.ResourceName {
	return sets.List(sets.KeySet(wanted).Difference(sets.KeySet(stated)))
}
