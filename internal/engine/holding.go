package engine

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// heldResources are what a pod takes up on its node.
type heldResources struct {
	requests                  []Request
	nonZeroCPU, nonZeroMemory int64
}

func heldResourcesOf(held, nonZero v1.ResourceList) heldResources {
	return heldResources{
		requests:      requestsIn(held),
		nonZeroCPU:    requests.Amount(v1.ResourceCPU, nonZero[v1.ResourceCPU]),
		nonZeroMemory: requests.Amount(v1.ResourceMemory, nonZero[v1.ResourceMemory]),
	}
}

func (h heldResources) equal(other heldResources) bool {
	return h.nonZeroCPU == other.nonZeroCPU && h.nonZeroMemory == other.nonZeroMemory && slices.Equal(h.requests, other.requests)
}

// A resize holds the two sizes of a pod that is being resized, when Kubernetes releases count it differently.
// Both are kept, since a pod can arrive before the release is known.
type resize struct {
	byContainer, byPodTotals heldResources
}

// measure sets what the pod holds.
func (p *AssignedPod) measure(pod *v1.Pod) {
	byContainer := heldResourcesOf(requests.Held(pod))
	p.hold(byContainer)
	if !requests.MayBeResizing(pod) {
		return
	}
	byPodTotals := heldResourcesOf(requests.HeldByPodTotals(pod))
	if !byPodTotals.equal(byContainer) {
		p.resize = &resize{byContainer, byPodTotals}
	}
}

// sizeFor picks the size that a release would use. The pod must not be charged to a node.
func (p *AssignedPod) sizeFor(b *Behaviour) {
	switch {
	case p.resize == nil:
	case b.ResizesByPodTotals:
		p.hold(p.resize.byPodTotals)
	default:
		p.hold(p.resize.byContainer)
	}
}

func (p *AssignedPod) hold(h heldResources) {
	p.Requests, p.nonZeroCPU, p.nonZeroMemory = h.requests, h.nonZeroCPU, h.nonZeroMemory
}
