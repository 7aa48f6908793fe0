package admission

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// As in a cluster, what is in use is kept in the status of each ResourceQuota. So it follows the inventory's transactions.

func quotaRefusal(inv *inventory.Inventory, obj kinds.Object) string {
	for _, q := range quotasOf(inv, obj) {
		if name := unstated(q, obj); name != "" {
			return fmt.Sprintf("the ResourceQuota %s needs every container to state %s", q.Name, name)
		}
		wanted := quota.RemoveZeros(usageOf(inv, obj))
		after := quota.Mask(quota.Add(q.Status.Used, wanted), quota.ResourceNames(wanted))
		if over := exceeding(after, q.Spec.Hard); len(over) > 0 {
			needs, used, hard := wanted[over[0]], q.Status.Used[over[0]], q.Spec.Hard[over[0]]
			const exceeds = "it would exceed the ResourceQuota %s for %s: it needs %v, and %v of %v is used"
			return fmt.Sprintf(exceeds, q.Name, over[0], &needs, &used, &hard)
		}
	}
	return ""
}

func charge(inv *inventory.Inventory, obj kinds.Object) { adjustQuotas(inv, obj, quota.Add) }

// Release gives back what an object has taken of its namespace's quotas. Call it before the object is deleted or finishes.
func Release(inv *inventory.Inventory, obj kinds.Object) {
	adjustQuotas(inv, obj, quota.SubtractWithNonNegativeResult)
}

func adjustQuotas(inv *inventory.Inventory, obj kinds.Object, adjust func(used, by v1.ResourceList) v1.ResourceList) {
	for _, q := range quotasOf(inv, obj) {
		adjusted := *q
		adjusted.Status.Used = adjust(q.Status.Used, quota.Mask(usageOf(inv, obj), quota.ResourceNames(q.Spec.Hard)))
		inv.Set(&adjusted)
	}
}

// quotasOf returns the quotas whose scopes cover an object. It first works out the status of any that is new or has changed.
func quotasOf(inv *inventory.Inventory, obj kinds.Object) (quotas []*v1.ResourceQuota) {
	if obj.GetNamespace() == "" || kinds.IsStandIn(obj) {
		return nil
	}
	for _, q := range inventory.List[*v1.ResourceQuota](inv, obj.GetNamespace()) {
		if !covers(q, obj) {
			continue
		}
		if !quota.Equals(q.Spec.Hard, q.Status.Hard) {
			q = recounted(inv, q)
			inv.Set(q)
		}
		quotas = append(quotas, q)
	}
	return quotas
}

func recounted(inv *inventory.Inventory, q *v1.ResourceQuota) *v1.ResourceQuota {
	q = q.DeepCopy()
	q.Status = v1.ResourceQuotaStatus{Hard: q.Spec.Hard}
	count := func(obj kinds.Object) {
		if covers(q, obj) {
			q.Status.Used = quota.Add(q.Status.Used, quota.Mask(usageOf(inv, obj), quota.ResourceNames(q.Spec.Hard)))
		}
	}
	for _, p := range inv.Pods(q.Namespace, func(*inventory.Pod) bool { return true }) {
		count(p.Object())
	}
	for _, kind := range kinds.All() {
		for _, obj := range inv.Objects(kind.Kind, q.Namespace) {
			count(obj)
		}
	}
	return q
}

// usageOf returns what an object counts for, under every name that a quota can use.
func usageOf(inv *inventory.Inventory, obj kinds.Object) v1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	switch obj := obj.(type) {
	case *v1.Pod:
		isOverdue := obj.DeletionTimestamp != nil && obj.DeletionTimestamp.Time.Before(inv.Clock().Now())
		if engine.Finished(obj) || isOverdue {
			return v1.ResourceList{"count/pods": one}
		}
		return mergeResources(v1.ResourceList{"count/pods": one, v1.ResourcePods: one}, computeUsage(obj))
	case *v1.PersistentVolumeClaim:
		size := obj.Spec.Resources.Requests[v1.ResourceStorage]
		ofClass := v1.ResourceName(volume.GetPersistentVolumeClaimClass(obj) + ".storageclass.storage.k8s.io/")
		return v1.ResourceList{
			"count/persistentvolumeclaims": one, v1.ResourcePersistentVolumeClaims: one, v1.ResourceRequestsStorage: size,
			ofClass + v1.ResourcePersistentVolumeClaims: one, ofClass + v1.ResourceRequestsStorage: size,
		}
	}
	kind, _ := kinds.Named(kinds.Of(obj))
	usage := v1.ResourceList{v1.ResourceName("count/" + kind.Resource()): one, v1.ResourceName(kind.Resource()): one}
	for name, count := range partsOf(obj) {
		usage[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	return usage
}

// partsOf counts the node ports and load balancers of a Service, or the devices of a ResourceClaim.
func partsOf(obj kinds.Object) map[v1.ResourceName]int64 {
	counts := map[v1.ResourceName]int64{}
	switch obj := obj.(type) {
	case *v1.Service:
		isBalanced := obj.Spec.Type == v1.ServiceTypeLoadBalancer
		if isBalanced {
			counts[v1.ResourceServicesLoadBalancers] = 1
		}
		if obj.Spec.Type == v1.ServiceTypeNodePort || isBalanced && ptr.Deref(obj.Spec.AllocateLoadBalancerNodePorts, true) {
			counts[v1.ResourceServicesNodePorts] = int64(len(obj.Spec.Ports))
		}
	case *resourcev1.ResourceClaim:
		for _, request := range obj.Spec.Devices.Requests {
			for class, count := range mostDevicesOf(request) {
				counts[v1.ResourceName(class+v1.ResourceClaimsPerClass)] += count
			}
		}
	}
	return counts
}

// mostDevicesOf returns, by DeviceClass, the most that a request could get.
func mostDevicesOf(request resourcev1.DeviceRequest) map[string]int64 {
	most := map[string]int64{}
	note := func(class string, mode resourcev1.DeviceAllocationMode, count int64) {
		if mode == resourcev1.DeviceAllocationModeAll {
			count = resourcev1.AllocationResultsMaxSize
		}
		most[class] = max(most[class], count, 1)
	}
	if r := request.Exactly; r != nil {
		note(r.DeviceClassName, r.AllocationMode, r.Count)
	}
	for _, r := range request.FirstAvailable {
		note(r.DeviceClassName, r.AllocationMode, r.Count)
	}
	return most
}

func computeUsage(pod *v1.Pod) v1.ResourceList {
	total := totals(pod, resourcehelper.PodResourcesOptions{})
	usage := v1.ResourceList{}
	for name, amount := range total.Requests {
		usage["requests."+name] = amount
		if !strings.Contains(string(name), "/") { // an extended resource has no short form
			usage[name] = amount
		}
	}
	for name, amount := range total.Limits {
		usage["limits."+name] = amount
	}
	return usage
}

// unstated returns a request or limit of cpu or memory that the quota restricts, and that one of the pod's containers lacks.
func unstated(q *v1.ResourceQuota, obj kinds.Object) v1.ResourceName {
	pod, ok := obj.(*v1.Pod)
	if !ok || resourcehelper.IsPodLevelResourcesSet(pod) {
		return ""
	}
	restricted := quota.Mask(q.Spec.Hard, []v1.ResourceName{
		v1.ResourceCPU, v1.ResourceMemory, v1.ResourceRequestsCPU, v1.ResourceRequestsMemory, v1.ResourceLimitsCPU, v1.ResourceLimitsMemory,
	})
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		alone := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{c}}}
		if names := missing(restricted, computeUsage(alone)); len(names) > 0 {
			return names[0]
		}
	}
	return ""
}

func covers(q *v1.ResourceQuota, obj kinds.Object) bool {
	scopes := slices.Clone(ptr.Deref(q.Spec.ScopeSelector, v1.ScopeSelector{}).MatchExpressions)
	for _, scope := range q.Spec.Scopes {
		scopes = append(scopes, v1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: v1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope v1.ScopedResourceSelectorRequirement) bool { return !isInScope(obj, scope) })
}

func isInScope(obj kinds.Object, scope v1.ScopedResourceSelectorRequirement) bool {
	if claim, ok := obj.(*v1.PersistentVolumeClaim); ok && scope.ScopeName == v1.ResourceQuotaScopeVolumeAttributesClass {
		return selectsClass(scope, ptr.Deref(claim.Spec.VolumeAttributesClassName, ""))
	}
	pod, ok := obj.(*v1.Pod)
	if !ok {
		return false
	}
	switch scope.ScopeName {
	case v1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case v1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case v1.ResourceQuotaScopeBestEffort:
		return isBestEffort(pod)
	case v1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(pod)
	case v1.ResourceQuotaScopePriorityClass:
		return selectsClass(scope, pod.Spec.PriorityClassName)
	case v1.ResourceQuotaScopeCrossNamespacePodAffinity:
		crosses := func(t *v1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil }
		return slices.ContainsFunc(affinityTerms(pod), crosses)
	}
	return false
}

func selectsClass(scope v1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case v1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case v1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case v1.ScopeSelectorOpDoesNotExist:
		return class == ""
	}
	return class != ""
}

func isBestEffort(pod *v1.Pod) bool {
	total := totals(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	return quota.IsZero(quota.Mask(quota.Add(total.Requests, total.Limits), []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory}))
}
