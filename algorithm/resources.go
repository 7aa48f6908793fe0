package algorithm

import (
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm/internal/requests"
)

// Usage is one node's account of one resource, in the units of a [Request].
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

// Resource returns the usage of a resource. That of "pods" counts pods.
func (v *View) Resource(name v1.ResourceName) Resource {
	c := v.cluster
	if c.trace.note(sawPods); c.trace != nil {
		// Trying a pod on a node must not move the figures that the rule holds.
		c.resources[name] = grown(c.resources[name], len(c.nodes))
	}
	return Resource{c.resources[name]}
}

func (c *Cluster) usage(name v1.ResourceName, slot int32) *Usage {
	bySlot := c.resources[name]
	if int(slot) >= len(bySlot) {
		bySlot = grown(bySlot, int(slot)+1)
		c.resources[name] = bySlot
	}
	return &bySlot[slot]
}

func (c *Cluster) chargeResources(p *AssignedPod, slot int32, sign int64) {
	cpu, memory := c.usage(v1.ResourceCPU, slot), c.usage(v1.ResourceMemory, slot)
	cpu.NonZero += sign * p.nonZeroCPU
	memory.NonZero += sign * p.nonZeroMemory
	for _, r := range p.Requests {
		switch r.Name {
		case v1.ResourceCPU:
			cpu.Requested += sign * r.Amount
		case v1.ResourceMemory:
			memory.Requested += sign * r.Amount
		default:
			c.usage(r.Name, slot).Requested += sign * r.Amount
		}
	}
}

func (c *Cluster) addAllocatable(n *Node, sign int64) {
	for name, q := range n.Status.Allocatable {
		if name == v1.ResourcePods || requests.IsTracked(name) {
			c.usage(name, n.slot).Allocatable += sign * requests.Amount(name, q)
		}
	}
}
