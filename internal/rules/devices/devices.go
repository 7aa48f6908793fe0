// Package devices allocates the devices that a pod asks for, by ResourceClaims or as
// extended resources that a DeviceClass provides.
//
// Start at [Claims], the predicate that chooses the devices. [Ready] tells the scheduler when the chosen
// devices allow the pod to be bound. Kubernetes' own allocator makes every choice. Its searches are slow,
// so search.go caches each result for all the nodes and pods that would give the same one.
//
// [Fragmentation] is the priority that packs devices. It goes by the simpler model of stock.go, and the pods of demand.go.
package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// Claims refuses nodes on which a pod's ResourceClaims cannot be allocated, or
// have been allocated elsewhere. Make one with [NewClaims].
type Claims struct {
	// KeepAllocations leaves a claim allocated even where that keeps its pod Pending.
	KeepAllocations bool
	// Packs takes the devices that [Fragmentation] finds best, rather than the first that fit.
	Packs bool

	selectors *cel.Cache
}

// NewClaims returns the rule, with an empty cache of compiled device selectors.
func NewClaims() Claims {
	return Claims{selectors: cel.NewCache(256, celFeatures())}
}

// Describe implements [algorithm.Describer].
func (Claims) Describe() algorithm.Description {
	return algorithm.Description{
		ShownAs: "ResourceClaims",
		Summary: "nodes that lack the devices for the pod's ResourceClaims, or for extended resources that a DeviceClass provides",
		Runs:    algorithm.Always,
		Plugin:  "DynamicResources",
	}
}

// Watches implements [algorithm.Watcher].
func (Claims) Watches() []algorithm.Kind {
	return []algorithm.Kind{algorithm.ResourceClaims, algorithm.ResourceSlices, algorithm.DeviceClasses, algorithm.DeviceTaintRules}
}

// Filter implements [algorithm.Predicate].
func (c Claims) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	claims, refusal, err := c.newPodClaims(p, v)
	if claims == nil {
		return refusal, err
	}
	filter := claims.filter()
	if c.KeepAllocations {
		filter.Reset = nil
	}
	return filter, nil
}

// newPodClaims collects the pod's claims. If the answer is the same for every node, it returns nil and a filter that
// gives that answer.
func (c Claims) newPodClaims(p *algorithm.Pod, v *algorithm.View) (*podClaims, algorithm.Filter, error) {
	if len(p.Spec.ResourceClaims) == 0 && !requests.AnyExtended(p.Pod) {
		return nil, algorithm.Filter{}, nil
	}
	extended := extendedResourcesOf(p, v)
	leftOver := extendedClaimsOf(p.Pod, v) // from earlier attempts
	if len(p.Spec.ResourceClaims) == 0 && extended == nil && leftOver == nil {
		return nil, algorithm.Filter{}, nil
	}
	if !v.Served(algorithm.ResourceClaims) {
		lacking := algorithm.Nowhere("berth needs resource.k8s.io/v1 for a pod with resource claims, and the server lacks it", "")
		lacking.Everywhere.Undecided = true
		return nil, lacking, nil
	}
	claims, err := claimsOf(p.Pod, v)
	if err != nil { // the resource claim controller has not caught up yet
		held := algorithm.Nowhere(err.Error(), "")
		held.Held = true
		return nil, held, nil
	}

	pc := &podClaims{
		view: v, pod: p.Pod, selectors: c.selectors, extended: extended,
		devicesOf: devicesOfNodes(v), searchers: map[string]*searcher{},
	}
	pc.inBestOrder = func(n *algorithm.Node, devices *nodeDevices) *nodeDevices {
		if !c.Packs {
			return devices
		}
		return c.withBestFirst(p, v, n, devices)
	}
	var unallocated []*resourcev1.ResourceClaim
	for _, claim := range slices.Concat(claims, leftOver) {
		if claim.Status.Allocation == nil && !IsExtended(claim) {
			unallocated = append(unallocated, claim)
			continue
		}
		isFull := len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize
		if isFull && !resourceclaim.IsReservedForPod(p.Pod, claim, false) {
			return nil, algorithm.Nowhere(fmt.Sprintf("resourceclaim %q is shared by as many pods as it can be", claim.Name), ""), nil
		}
		a, err := newAllocatedClaim(p.Pod, claim, v.Now())
		if err != nil {
			return nil, algorithm.Filter{}, err
		}
		pc.allocated = append(pc.allocated, a)
	}
	pc.own, err = pc.newSearcher(unallocated)
	if err != nil {
		return nil, algorithm.Nowhere(err.Error(), ""), nil
	}

	return pc, algorithm.Filter{}, nil
}

// claimsOf returns each of the pod's claims once. The error says what is not ready.
func claimsOf(pod *v1.Pod, v *algorithm.View) (claims []*resourcev1.ResourceClaim, err error) {
	for i := range pod.Spec.ResourceClaims {
		name, mustOwn, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		switch {
		case errors.Is(err, resourceclaim.ErrClaimNotFound):
			return nil, fmt.Errorf("waiting for the resourceclaim of %q to be made from its template", pod.Spec.ResourceClaims[i].Name)
		case err != nil:
			return nil, err
		case name == nil: // none is needed
			continue
		}
		claim := algorithm.Get[*resourcev1.ResourceClaim](v, pod.Namespace, *name)
		switch {
		case claim == nil:
			return nil, fmt.Errorf("resourceclaim %q not found", *name)
		case claim.DeletionTimestamp != nil:
			return nil, fmt.Errorf("resourceclaim %q is being deleted", *name)
		case mustOwn && resourceclaim.IsForPod(pod, claim, false) != nil:
			return nil, resourceclaim.IsForPod(pod, claim, false)
		case !slices.Contains(claims, claim):
			claims = append(claims, claim)
		}
	}
	return claims, nil
}
