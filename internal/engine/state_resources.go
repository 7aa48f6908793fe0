package engine

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// Usage is how much of one resource a node has, and how much its pods request, in the units of a [Request].
type Usage struct {
	Allocatable int64
	// Requested is the sum over the node's pods.
	Requested int64
	// NonZero is kept for cpu and memory only. It is like Requested, but counts
	// 100m or 200Mi for each container that states no request.
	NonZero int64
}

// A Resource holds every node's [Usage] of one resource.
type Resource struct {
	bySlot []Usage // nodes beyond the end have none of it
}

// On returns the usage on one node.
func (r Resource) On(n *Node) Usage {
	if int(n.slot) < len(r.bySlot) {
		return r.bySlot[n.slot]
	}
	return Usage{}
}

// resources holds the usage of every resource. The three that every pod uses have their own fields, which
// saves three map lookups each time that a pod is added or removed.
type resources struct {
	cpu, memory, pods Resource
	others            map[v1.ResourceName]*Resource
}

func (all *resources) named(name v1.ResourceName) *Resource {
	switch name {
	case v1.ResourceCPU:
		return &all.cpu
	case v1.ResourceMemory:
		return &all.memory
	case v1.ResourcePods:
		return &all.pods
	}
	if all.others[name] == nil {
		all.others[name] = &Resource{}
	}
	return all.others[name]
}

// at is like On, for changing the usage.
func (r *Resource) at(slot int32) *Usage {
	if int(slot) >= len(r.bySlot) {
		r.bySlot = grown(r.bySlot, int(slot)+1)
	}
	return &r.bySlot[slot]
}

// Resource returns every node's usage of a resource. For the resource "pods", Requested is the number of pods.
func (v *View) Resource(name v1.ResourceName) Resource {
	c := v.cluster
	r := c.resources.named(name)
	c.trace.note(readPods)
	if c.trace != nil {
		// The rule keeps a copy of the slice. Grow it now, so that a recheck does not have to reallocate it.
		r.bySlot = grown(r.bySlot, len(c.nodes))
	}
	return *r
}

func (c *Cluster) chargeResources(p *AssignedPod, slot int32, sign int64) {
	c.nodes[slot].podsChanged = c.tick() // here, so that it follows the moves of a recheck too
	c.resources.cpu.at(slot).NonZero += sign * p.nonZeroCPU
	c.resources.memory.at(slot).NonZero += sign * p.nonZeroMemory
	for _, r := range p.Requests {
		c.resources.named(r.Name).at(slot).Requested += sign * r.Amount
	}
}

func (c *Cluster) addAllocatable(n *Node, sign int64) {
	for name, q := range n.Status.Allocatable {
		if name == v1.ResourcePods || requests.IsTracked(name) {
			c.resources.named(name).at(n.slot).Allocatable += sign * requests.Amount(name, q)
		}
	}
}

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
