package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/berth-scheduler/berth/algorithm"
)

// The cluster is locked during the search for devices, so one pod's time is shared
// out: each node gets half of what is left of patience, or else leastSearch, so that
// slow nodes do not keep a quick one from being tried. At searchLimit all stop.
const (
	patience    = 8 * time.Second
	leastSearch = 50 * time.Millisecond
	searchLimit = 10 * time.Second
)

const (
	noDevices algorithm.Verdict = iota + 1
	timedOut
	allocatedElsewhere
)

// A plan is one pod's claims.
type plan struct {
	view        *algorithm.View
	pod         *v1.Pod
	selectors   *cel.Cache
	unallocated []*resourcev1.ResourceClaim
	allocated   []*allocatedClaim

	stock *stock // taken on first use
	began time.Time
	found map[string]search // by node
}

type allocatedClaim struct {
	*resourcev1.ResourceClaim
	nodes    *nodeaffinity.NodeSelector // nil for all
	failed   bool                       // its devices could not be made ready
	inTheWay bool                       // on some node
}

type search struct {
	verdict     algorithm.Verdict
	allocations []resourcev1.AllocationResult // for each unallocated claim
}

func (p *plan) addAllocated(claim *resourcev1.ResourceClaim) (err error) {
	a := &allocatedClaim{ResourceClaim: claim}
	_, failure := readiness(claim, p.view.Now())
	if a.failed = failure != nil; claim.Status.Allocation.NodeSelector != nil {
		if a.nodes, err = nodeaffinity.NewNodeSelector(claim.Status.Allocation.NodeSelector); err != nil {
			return fmt.Errorf("resourceclaim %s: %w", claim.Name, err)
		}
	}
	p.allocated = append(p.allocated, a)
	return nil
}

func (p *plan) filter(ctx context.Context) algorithm.Filter {
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			verdict := p.search(ctx, n).verdict
			for i := 0; i < len(p.allocated) && (verdict == algorithm.Fits || verdict == allocatedElsewhere); i++ {
				if a := p.allocated[i]; a.failed || a.nodes != nil && !a.nodes.Match(n.Node) {
					a.inTheWay, verdict = true, allocatedElsewhere
				}
			}
			return verdict
		},
		Why: func(_ *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
			texts := [...]string{noDevices: "cannot allocate all claims", timedOut: "timed out trying to allocate devices", allocatedElsewhere: "resourceclaim not available on the node"}
			return []algorithm.Reason{{Text: texts[verdict], Unresolvable: true}}
		},
		Reserve: func(n *algorithm.Node) []metav1.Object { return p.reserve(p.search(ctx, n)) },
		Reset:   p.deallocateOne,
	}
}

// search allocates all the unallocated claims together.
func (p *plan) search(ctx context.Context, n *algorithm.Node) search {
	if s, known := p.found[n.Name]; known || p.unallocated == nil {
		return s
	}
	if p.stock == nil {
		p.stock, p.found, p.began = takeStock(p.view), map[string]search{}, time.Now()
	}
	spent := time.Since(p.began)
	limited, cancel := context.WithTimeout(ctx, min(max((patience-spent)/2, leastSearch), searchLimit-spent))
	defer cancel()

	s := search{verdict: noDevices}
	allocator, err := structured.NewAllocator(limited, features(), p.stock.inUse, classes{p.view}, p.stock.near(n.Name), p.selectors)
	if err == nil {
		s.allocations, err = allocator.Allocate(limited, n.Node, p.unallocated)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		s.verdict = timedOut
	case errors.Is(err, structured.ErrFailedAllocationOnNode):
	case err != nil:
		p.view.Fail(err)
	case len(s.allocations) == len(p.unallocated):
		s.verdict = algorithm.Fits
	}
	p.found[n.Name] = s
	return s
}

// features are those that are on by default in some release. A server that has
// one of them off stores none of its fields.
func features() structured.Features {
	return structured.Features{
		AdminAccess: true, PrioritizedList: true, DeviceTaints: true, PartitionableDevices: true, ConsumableCapacity: true, DeviceBindingAndStatus: true,
	}
}

// reserve returns every claim, allocated and reserved for the pod.
func (p *plan) reserve(s search) (claims []metav1.Object) {
	add := func(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) {
		claim = claim.DeepCopy()
		claim.Status.Allocation = allocation
		reserveFor(p.pod, claim)
		claims = append(claims, claim)
	}
	for i, claim := range p.unallocated {
		s.allocations[i].AllocationTimestamp = &metav1.Time{Time: p.view.Now()}
		add(claim, &s.allocations[i])
	}
	for _, a := range p.allocated {
		add(a.ResourceClaim, a.Status.Allocation)
	}
	return claims
}

func reserveFor(pod *v1.Pod, claim *resourcev1.ResourceClaim) {
	if !resourceclaim.IsReservedForPod(pod, claim, false) {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
	}
}

// deallocateOne gives up an allocation that was in the way, and that no other pod relies on.
func (p *plan) deallocateOne() []metav1.Object {
	for _, a := range p.allocated {
		if a.inTheWay && !slices.ContainsFunc(a.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID != p.pod.UID }) {
			claim := a.DeepCopy()
			claim.Status = resourcev1.ResourceClaimStatus{}
			return []metav1.Object{claim}
		}
	}
	return nil
}
