package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/requests"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A pod that requests an extended resource gets it from a node's device plugin if the
// node has some allocatable. On any other node a DeviceClass can provide it. The scheduler
// then makes a claim for the pod, and tells the kubelet in the pod's status which
// container gets which of the claim's requests.

// An extendedResource is a resource that a pod requests and a DeviceClass provides.
type extendedResource struct {
	algorithm.Request
	class    string
	requests []resourcev1.DeviceRequest
}

func (r extendedResource) needsClaimOn(n *algorithm.Node) bool {
	amount := n.Status.Allocatable[r.Name]
	return amount.IsZero()
}

func extendedResourcesOf(p *algorithm.Pod, v *algorithm.View) (resources []extendedResource) {
	for _, r := range p.Requests {
		if class := v.DeviceClassFor(r.Name); class != nil {
			requests, _ := requestsFor(p.Pod, r.Name, class.Name, v.Behaviour().InitContainersShareDevices)
			resources = append(resources, extendedResource{r, class.Name, requests})
		}
	}
	return resources
}

// A containerNeed is how many devices of one resource a container requests.
type containerNeed struct {
	container, request string
	count              int64
	isInit             bool // an init container that is not a sidecar
}

// needsFor returns a need for each container that requests the resource. It names the requests as kube-scheduler
// does, by the index of the container and the index of the resource in it.
func needsFor(pod *v1.Pod, resource v1.ResourceName) (needs []containerNeed) {
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if amount := c.Resources.Requests[resource]; amount.Value() > 0 {
			isSidecar := c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
			index := slices.Index(slices.Sorted(maps.Keys(c.Resources.Requests)), resource)
			needs = append(needs, containerNeed{
				container: c.Name,
				request:   fmt.Sprintf("container-%d-request-%d", i, index),
				count:     amount.Value(),
				isInit:    i < len(pod.Spec.InitContainers) && !isSidecar,
			})
		}
	}
	return needs
}

// requestsFor returns the device requests for one extended resource, and which container uses which. Each container
// gets a request of its own. If initShares is true, an init container instead uses the devices of the long-running
// containers that start after it. Where those are too few, the init containers share one more request, for the
// largest number that any of them lacks.
func requestsFor(
	pod *v1.Pod, resource v1.ResourceName, class string, initShares bool,
) (requests []resourcev1.DeviceRequest, uses []v1.ContainerExtendedResourceRequest) {
	addRequest := func(need containerNeed) {
		requests = append(requests, resourcev1.DeviceRequest{Name: need.request, Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: need.count,
		}})
	}
	addUse := func(user, owner containerNeed) {
		uses = append(uses, v1.ContainerExtendedResourceRequest{
			ContainerName: user.container, ResourceName: string(resource), RequestName: owner.request,
		})
	}

	needs := needsFor(pod, resource)
	var lacking []containerNeed // with what they lack as their counts
	for i, need := range needs {
		if !need.isInit || !initShares {
			addRequest(need)
			addUse(need, need)
			continue
		}
		for _, later := range needs[i+1:] {
			if !later.isInit && need.count > 0 {
				addUse(need, later)
				need.count -= later.count
			}
		}
		if need.count > 0 {
			lacking = append(lacking, need)
		}
	}
	if lacking != nil {
		most := slices.MaxFunc(lacking, func(a, b containerNeed) int { return cmp.Compare(a.count, b.count) })
		addRequest(most)
		for _, need := range lacking {
			addUse(need, most)
		}
	}
	return requests, uses
}

// newExtendedClaim builds the claim for a pod's extended resources. It sets a name and not generateName, so that a
// create call can be retried safely. Each scheduling attempt gets a different name.
func newExtendedClaim(pod *v1.Pod, resources []extendedResource, now time.Time) *resourcev1.ResourceClaim {
	var unique digest.Builder
	unique.String(pod.Name)
	unique.String(string(pod.UID))
	unique.Int(now.UnixNano())
	sum := unique.Sum()

	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: fmt.Sprintf("%.53s%x", pod.Name+"-extended-resources-", sum[:5]),
		Annotations:     map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
	}}
	requests := &claim.Spec.Devices.Requests
	for _, r := range resources {
		*requests = append(*requests, r.requests...)
	}
	slices.SortFunc(*requests, func(a, b resourcev1.DeviceRequest) int { return cmp.Compare(a.Name, b.Name) })
	return claim
}

// IsExtended reports whether a scheduler created the claim for a pod's extended resources.
func IsExtended(claim *resourcev1.ResourceClaim) bool {
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
}

// extendedClaimsOf returns the claims that were created for a pod's extended resources, except those that are
// deallocated and being deleted.
func extendedClaimsOf(pod *v1.Pod, v *algorithm.View) (claims []*resourcev1.ResourceClaim) {
	for _, claim := range algorithm.IndexBy(v, extendedClaimsByPod{}).Lookup(algorithm.IndexKey{Name: pod.Namespace, Value: pod.Name}) {
		if metav1.IsControlledBy(claim, pod) && (claim.DeletionTimestamp == nil || claim.Status.Allocation != nil) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// ExtendedStatus returns the pod status that tells the kubelet how to use a claim from [newExtendedClaim].
func ExtendedStatus(pod *v1.Pod, claim *resourcev1.ResourceClaim) *v1.PodExtendedResourceClaimStatus {
	status := &v1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
	isMissing := func(wanted resourcev1.DeviceRequest) bool {
		return !slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
			return r.Name == wanted.Name && r.Exactly.Count == wanted.Exactly.Count
		})
	}
	for _, r := range algorithm.NewPod(pod).Requests {
		// The claim may have been built either way, so see which way matches its requests.
		for _, initShares := range [...]bool{false, true} {
			if requests, uses := requestsFor(pod, r.Name, "", initShares); !slices.ContainsFunc(requests, isMissing) {
				status.RequestMappings = append(status.RequestMappings, uses...)
				break
			}
		}
	}
	return status
}

// resourcesIn returns the sorted names of the extended resources that the pod's status maps to the claim.
func resourcesIn(pod *v1.Pod, claim *resourcev1.ResourceClaim) (names []v1.ResourceName) {
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil && status.ResourceClaimName == claim.Name {
		for _, use := range status.RequestMappings {
			names = append(names, v1.ResourceName(use.ResourceName))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ExtendedClaimsIn returns the claims that a scheduler has made for a pod's extended resources.
func ExtendedClaimsIn(cluster *engine.Cluster, pod *v1.Pod) (claims []*resourcev1.ResourceClaim) {
	if requests.AnyExtended(pod) {
		cluster.Inspect(func(v *algorithm.View) { claims = extendedClaimsOf(pod, v) })
	}
	return claims
}
