// Package devices allocates the devices that a pod's ResourceClaims ask for.
//
// Start at [Claims], which chooses them, and at [Write] and [Ready], which carry
// that choice out before the pod is bound.
package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth-scheduler/berth/algorithm"
)

// Claims refuses nodes on which a pod's ResourceClaims cannot be allocated, or
// have been allocated elsewhere. Make one with [NewClaims].
type Claims struct {
	// KeepAllocations leaves a claim allocated even where that keeps its pod Pending.
	KeepAllocations bool

	selectors *cel.Cache
}

// NewClaims returns the rule, with an empty cache of compiled device selectors.
func NewClaims() Claims {
	return Claims{selectors: cel.NewCache(256, cel.Features{EnableConsumableCapacity: true})}
}

// Watches implements [algorithm.Watcher].
func (Claims) Watches() []algorithm.Kind {
	return []algorithm.Kind{algorithm.ResourceClaims, algorithm.ResourceSlices, algorithm.DeviceClasses, algorithm.DeviceTaintRules}
}

// Filter implements [algorithm.Predicate].
func (c Claims) Filter(ctx context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	if name := servedOnlyByDevices(p, v); name != "" {
		return nowhere("berth lacks extended resources that a DeviceClass provides, such as %s; ask for the device with a ResourceClaim", name), nil
	}
	if len(p.Spec.ResourceClaims) == 0 {
		return algorithm.Filter{}, nil
	}
	if !v.Served(algorithm.ResourceClaims) {
		return nowhere("berth needs resource.k8s.io/v1 for a pod with resource claims, and the server lacks it"), nil
	}
	claims, err := claimsOf(p.Pod, v)
	if err != nil { // its controller has yet to catch up
		held := nowhere("%v", err)
		held.Held = true
		return held, nil
	}

	plan := &plan{view: v, pod: p.Pod, selectors: c.selectors}
	for _, claim := range claims {
		switch request, class := missingClass(v, claim); {
		case claim.Status.Allocation == nil && class != "":
			return nowhere("request %s: device class %s does not exist", request, class), nil
		case claim.Status.Allocation == nil:
			plan.unallocated = append(plan.unallocated, claim)
		case len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize && !resourceclaim.IsReservedForPod(p.Pod, claim, false):
			return nowhere("resourceclaim %q is shared by as many pods as it can be", claim.Name), nil
		default:
			if err := plan.addAllocated(claim); err != nil {
				return algorithm.Filter{}, err
			}
		}
	}
	filter := plan.filter(ctx)
	if c.KeepAllocations {
		filter.Reset = nil
	}
	return filter, nil
}

func nowhere(format string, args ...any) algorithm.Filter {
	return algorithm.Filter{Everywhere: &algorithm.Reason{Text: fmt.Sprintf(format, args...), Unresolvable: true}}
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
		switch claim := algorithm.Get[*resourcev1.ResourceClaim](v, pod.Namespace, *name); {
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

// missingClass returns the first request whose class does not exist, and that class.
func missingClass(v *algorithm.View, claim *resourcev1.ResourceClaim) (request, class string) {
	missing := func(name string) bool { return algorithm.Get[*resourcev1.DeviceClass](v, "", name) == nil }
	for _, r := range claim.Spec.Devices.Requests {
		if r.Exactly != nil && missing(r.Exactly.DeviceClassName) {
			return r.Name, r.Exactly.DeviceClassName
		}
		for _, choice := range r.FirstAvailable {
			if missing(choice.DeviceClassName) {
				return r.Name + "/" + choice.Name, choice.DeviceClassName
			}
		}
	}
	return "", ""
}

// servedOnlyByDevices returns a resource of the pod's that no node has, but that
// kube-scheduler, from 1.36 on, would turn into a claim.
func servedOnlyByDevices(p *algorithm.Pod, v *algorithm.View) v1.ResourceName {
	for _, r := range p.Requests {
		if !strings.Contains(string(r.Name), "/") {
			continue
		}
		for class := range algorithm.List[*resourcev1.DeviceClass](v) {
			named := class.Spec.ExtendedResourceName != nil && *class.Spec.ExtendedResourceName == string(r.Name)
			if (named || string(r.Name) == resourcev1.ResourceDeviceClassPrefix+class.Name) && nodesWith(v, r.Name).Len() == 0 {
				return r.Name
			}
		}
	}
	return ""
}

func nodesWith(v *algorithm.View, name v1.ResourceName) algorithm.NodeSet {
	type hasResource v1.ResourceName
	return v.Select(algorithm.NodeObject(hasResource(name)), func(n *algorithm.Node) bool {
		amount := n.Status.Allocatable[name]
		return !amount.IsZero()
	})
}
