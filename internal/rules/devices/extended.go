package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A pod that requests an extended resource gets it from a node's device plugin if the
// node has some allocatable. On any other node a DeviceClass can provide it. The scheduler
// then makes a claim for the pod, and tells the kubelet in the pod's status which
// container gets which of the claim's requests.

// An extendedResource is one that a pod requests and a DeviceClass provides.
type extendedResource struct {
	algorithm.Request
	class    string
	requests []resourcev1.DeviceRequest
}

func (r extendedResource) needsClaimOn(n *algorithm.Node) bool {
	amount := n.Status.Allocatable[r.Name]
	return amount.IsZero()
}

// RequestsExtended reports whether the pod requests any resource that a DeviceClass could provide.
func RequestsExtended(pod *v1.Pod) bool {
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for name := range containers[i].Resources.Requests {
				if strings.Contains(string(name), "/") {
					return true
				}
			}
		}
	}
	return false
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
	runsToEnd          bool // it is an init container, and no sidecar
}

// needsFor names each request as kube-scheduler does, by the indexes of the container and of the resource in it.
func needsFor(pod *v1.Pod, resource v1.ResourceName) (needs []containerNeed) {
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if amount := c.Resources.Requests[resource]; amount.Value() > 0 {
			isSidecar := c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
			index := slices.Index(slices.Sorted(maps.Keys(c.Resources.Requests)), resource)
			needs = append(needs, containerNeed{c.Name, fmt.Sprintf("container-%d-request-%d", i, index), amount.Value(), i < len(pod.Spec.InitContainers) && !isSidecar})
		}
	}
	return needs
}

// requestsFor gives each container a request of its own. With borrowing, an init container instead
// uses the devices of the long-running ones that start after it has ended. Where that is not enough,
// all the init containers share one more request, which is for the most that any of them lacks.
func requestsFor(pod *v1.Pod, resource v1.ResourceName, class string, borrowing bool) (requests []resourcev1.DeviceRequest, uses []v1.ContainerExtendedResourceRequest) {
	addRequest := func(need containerNeed) {
		requests = append(requests, resourcev1.DeviceRequest{Name: need.request, Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: need.count,
		}})
	}
	addUse := func(user, owner containerNeed) {
		uses = append(uses, v1.ContainerExtendedResourceRequest{ContainerName: user.container, ResourceName: string(resource), RequestName: owner.request})
	}

	needs := needsFor(pod, resource)
	var lacking []containerNeed // with what they lack as their counts
	for i, need := range needs {
		if !need.runsToEnd || !borrowing {
			addRequest(need)
			addUse(need, need)
			continue
		}
		for _, later := range needs[i+1:] {
			if !later.runsToEnd && need.count > 0 {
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

// newExtendedClaim names the claim itself, so that creating it can be repeated. Each attempt has another name.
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

func IsExtended(claim *resourcev1.ResourceClaim) bool {
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
}

// extendedClaimsOf returns the claims that have been made for a pod's extended resources, and are not as good as gone.
func extendedClaimsOf(pod *v1.Pod, v *algorithm.View) (claims []*resourcev1.ResourceClaim) {
	for _, claim := range algorithm.IndexBy(v, extendedClaimsByPod{}).Lookup(algorithm.IndexKey{Name: pod.Namespace, Value: pod.Name}) {
		if metav1.IsControlledBy(claim, pod) && (claim.DeletionTimestamp == nil || claim.Status.Allocation != nil) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// ExtendedStatus returns what the kubelet must be told of a claim from [newExtendedClaim].
func ExtendedStatus(pod *v1.Pod, claim *resourcev1.ResourceClaim) *v1.PodExtendedResourceClaimStatus {
	status := &v1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
	isMissing := func(wanted resourcev1.DeviceRequest) bool {
		return !slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
			return r.Name == wanted.Name && r.Exactly.Count == wanted.Exactly.Count
		})
	}
	for _, r := range algorithm.NewPod(pod).Requests {
		for _, borrowing := range [...]bool{false, true} { // the claim shows which way it was made, if it has the resource at all
			if requests, uses := requestsFor(pod, r.Name, "", borrowing); !slices.ContainsFunc(requests, isMissing) {
				status.RequestMappings = append(status.RequestMappings, uses...)
				break
			}
		}
	}
	return status
}

// resourcesIn returns those that the kubelet has been told to take from the claim, sorted.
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
	if RequestsExtended(pod) {
		cluster.Inspect(func(v *algorithm.View) { claims = extendedClaimsOf(pod, v) })
	}
	return claims
}
