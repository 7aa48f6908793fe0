package devices

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

const (
	noDevices algorithm.Verdict = 1 << iota
	tooManySteps
	// This bit and each higher one each stand for one allocated claim that the node cannot use.
	allocatedElsewhere
)

// A podClaims holds one pod's claims and extended resources, during one scheduling attempt.
type podClaims struct {
	view      *algorithm.View
	pod       *v1.Pod
	selectors *cel.Cache

	own       *searcher // for the unallocated claims in the pod's spec; there may be none
	allocated []*allocatedClaim
	extended  []extendedResource

	devicesOf   func(*algorithm.Node) *nodeDevices
	inBestOrder func(*algorithm.Node, *nodeDevices) *nodeDevices
	searchers   map[string]*searcher // see searcherWith
}

// A podClaimsKey is equal for pods that ask for the same devices.
type podClaimsKey digest.Sum

func (p *podClaims) key() podClaimsKey {
	var key digest.Builder
	key.Digest(p.own.key)
	key.Int(int64(len(p.allocated)))
	for _, a := range p.allocated {
		a.addTo(&key)
	}
	for _, r := range p.extended {
		key.String(string(r.Name))
		key.Digest(p.searcherWith([]extendedResource{r}).key)
	}
	return podClaimsKey(key.Sum())
}

func (p *podClaims) filter() algorithm.Filter {
	return algorithm.Filter{
		Check: p.check, Why: p.why, Reads: algorithm.NodeObject(p.key()).AndObjects(),
		Room: p.room, Reserve: p.reserve, Reset: p.deallocateOne,
	}
}

func (p *podClaims) check(n *algorithm.Node) algorithm.Verdict {
	extended := p.extendedOn(n)
	if s := p.searcherFor(extended); s.claims != nil {
		found, err := s.find(p.devicesOf(n))
		if errors.Is(err, algorithm.ErrTooManySteps) {
			return tooManySteps
		}
		p.view.Fail(err)
		if err != nil || found.allocations == nil {
			return noDevices
		}
	}
	verdict := algorithm.Fits
	for i, a := range p.allocated {
		if !a.isUsableOn(n, extended) {
			a.blocksPod = true
			verdict |= allocatedElsewhere << min(i, 60)
		}
	}
	return verdict
}

func (p *podClaims) why(n *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
	reason := algorithm.Reason{Unresolvable: true}
	switch verdict {
	case noDevices:
		reason.Text = "cannot allocate all claims"
		var needs []string
		for _, r := range p.extendedOn(n) {
			needs = append(needs, fmt.Sprintf("needs %d %s, as free devices of the class %s", r.Amount, r.Name, r.class))
		}
		reason.Detail = strings.Join(needs, "; ")
	case tooManySteps:
		reason.Text = "node(s) took too many steps to search for devices"
		reason.Undecided = true
		reason.Detail = "ask for fewer devices, or narrow the choice with simpler selectors"
	default:
		reason.Text = "resourceclaim not available on the node"
	}
	return []algorithm.Reason{reason}
}

// extendedOn returns the extended resources that the node has no device plugin for.
func (p *podClaims) extendedOn(n *algorithm.Node) (resources []extendedResource) {
	for _, r := range p.extended {
		if r.needsClaimOn(n) {
			resources = append(resources, r)
		}
	}
	return resources
}

// searcherFor returns the searcher for all the claims that must be allocated on a node. The extended resources are
// those that need a claim on that node.
func (p *podClaims) searcherFor(extended []extendedResource) *searcher {
	if extended == nil || slices.ContainsFunc(p.allocated, func(a *allocatedClaim) bool { return a.isExtended }) {
		return p.own
	}
	return p.searcherWith(extended)
}

// searcherWith returns the searcher for the pod's own claims plus a new claim for these extended resources.
func (p *podClaims) searcherWith(extended []extendedResource) *searcher {
	var list []string
	for _, r := range extended {
		list = append(list, string(r.Name))
	}
	names := strings.Join(list, " ")
	if p.searchers[names] == nil {
		claims := append(slices.Clip(p.own.claims), newExtendedClaim(p.pod, extended, p.view.Now()))
		p.searchers[names], _ = p.newSearcher(claims) // cannot fail: all the classes have been found before
	}
	return p.searchers[names]
}

func (p *podClaims) newSearcher(claims []*resourcev1.ResourceClaim) (*searcher, error) {
	d, err := newClaimSet(p.view, claims)
	return &searcher{claimSet: d, view: p.view, cache: p.selectors, summaries: map[*pool]*poolSummary{}}, err
}

// reserve returns every claim, allocated and reserved for the pod.
func (p *podClaims) reserve(n *algorithm.Node) (claims []metav1.Object) {
	add := func(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) {
		claim = claim.DeepCopy()
		claim.Status.Allocation = allocation
		ReserveFor(p.pod, claim)
		claims = append(claims, claim)
	}
	if s := p.searcherFor(p.extendedOn(n)); s.claims != nil {
		devices := p.inBestOrder(n, p.devicesOf(n))
		found, err := s.find(devices)
		if errors.Is(err, algorithm.ErrTooManySteps) || err == nil && found.allocations == nil { // the order can matter to a hard search
			devices = p.devicesOf(n)
			found, err = s.find(devices)
		}
		if err != nil {
			p.view.Fail(err)
			return nil
		}
		for i, allocation := range found.on(devices) {
			p.setTimeAndShareIDs(allocation, s.claims[i])
			add(s.claims[i], allocation)
		}
	}
	for _, a := range p.allocated {
		add(a.ResourceClaim, a.Status.Allocation)
	}
	return claims
}

// setTimeAndShareIDs gives an allocation its time, and gives each share of a device an ID of its own.
func (p *podClaims) setTimeAndShareIDs(allocation *resourcev1.AllocationResult, claim *resourcev1.ResourceClaim) {
	now := p.view.Now()
	allocation.AllocationTimestamp = &metav1.Time{Time: now}
	for i := range allocation.Devices.Results {
		if r := &allocation.Devices.Results[i]; r.ShareID != nil {
			share := fmt.Appendf(nil, "%s/%s/%s/%d/%d", claim.Namespace, claim.Name, claim.UID, i, now.UnixNano())
			r.ShareID = new(types.UID(uuid.NewSHA1(uuid.Nil, share).String()))
		}
	}
}

// ReserveFor adds the pod to the claim's status.reservedFor, unless it is there already.
func ReserveFor(pod *v1.Pod, claim *resourcev1.ResourceClaim) {
	if !resourceclaim.IsReservedForPod(pod, claim, false) {
		consumer := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, consumer)
	}
}

// deallocateOne deallocates one claim that kept the pod off a node and that no other pod has reserved. If the claim
// was created for extended resources, it is deleted.
func (p *podClaims) deallocateOne() []metav1.Object {
	isOtherPod := func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID != p.pod.UID }
	for _, a := range p.allocated {
		if a.blocksPod && !slices.ContainsFunc(a.Status.ReservedFor, isOtherPod) {
			claim := a.DeepCopy()
			claim.Status = resourcev1.ResourceClaimStatus{}
			if a.isExtended {
				claim.DeletionTimestamp = &metav1.Time{Time: p.view.Now()}
			}
			return []metav1.Object{claim}
		}
	}
	return nil
}
