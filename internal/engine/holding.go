package engine

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// A holding is what a pod takes up on its node.
type holding struct {
	requests                  []Request
	nonZeroCPU, nonZeroMemory int64
}

func holdingOf(held, nonZero v1.ResourceList) holding {
	return holding{
		requests:      requestsIn(held),
		nonZeroCPU:    requests.Amount(v1.ResourceCPU, nonZero[v1.ResourceCPU]),
		nonZeroMemory: requests.Amount(v1.ResourceMemory, nonZero[v1.ResourceMemory]),
	}
}

func (h holding) equal(other holding) bool {
	return h.nonZeroCPU == other.nonZeroCPU && h.nonZeroMemory == other.nonZeroMemory && slices.Equal(h.requests, other.requests)
}

// A resize is one on whose size the releases disagree. Both are kept, since a pod can arrive before the release is known.
type resize struct {
	byContainer, byPodTotals holding
}

// measure sets what the pod holds.
func (p *AssignedPod) measure(pod *v1.Pod) {
	byContainer := holdingOf(requests.Held(pod))
	p.hold(byContainer)
	if !requests.MayBeResizing(pod) {
		return
	}
	byPodTotals := holdingOf(requests.HeldByPodTotals(pod))
	if !byPodTotals.equal(byContainer) {
		p.resize = &resize{byContainer, byPodTotals}
	}
}

// follow sizes the pod as a release does. The pod must not be charged to a node.
func (p *AssignedPod) follow(b *Behaviour) {
	switch {
	case p.resize == nil:
	case b.ResizesByPodTotals:
		p.hold(p.resize.byPodTotals)
	default:
		p.hold(p.resize.byContainer)
	}
}

func (p *AssignedPod) hold(h holding) {
	p.Requests, p.nonZeroCPU, p.nonZeroMemory = h.requests, h.nonZeroCPU, h.nonZeroMemory
}
