package rebalance

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
)

const (
	// acceleratorCost is in cores. Clouds charge from about 15 to over 100 times as much for a GPU as for a core.
	acceleratorCost = 40
	// maxAccelerators bounds a node's count, since some device plugins count slices or memory.
	maxAccelerators = 16
)

// countAccelerators sets how many accelerators each node has, as extended resources or as devices.
func (s *search) countAccelerators() {
	for _, slice := range inventory.List[*resourcev1.ResourceSlice](s.inv, "") {
		if n := s.nodeNamed[ptr.Deref(slice.Spec.NodeName, "")]; n != nil && nodetypes.IsAccelerator(slice.Spec.Driver) {
			n.accelerators += float64(len(slice.Spec.Devices))
		}
	}
	for _, n := range s.nodes {
		for name, amount := range n.Status.Allocatable {
			if nodetypes.IsAccelerator(string(name)) {
				n.accelerators = max(n.accelerators, amount.AsApproximateFloat64())
			}
		}
		n.accelerators = min(n.accelerators, maxAccelerators)
	}
}

// price sets each node's cost. A node of no listed type is priced by its size, at the rate of those that are listed.
func (s *search) price() {
	var unlisted []*node
	var prices, sizes float64
	for _, n := range s.nodes {
		n.cost = sizeOf(n.Status.Allocatable) + acceleratorCost*n.accelerators
		if t := nodetypes.Of(n.Node, n.accelerators > 0, s.Types); t != nil {
			prices, sizes = prices+t.Price, sizes+n.cost
			n.cost = t.Price
		} else {
			unlisted = append(unlisted, n)
		}
	}
	if len(s.Types) == 0 || len(unlisted) == 0 {
		return
	}
	const gap = "%d node(s), such as %s, have no type in --node-types, and are priced by their size; name a type after their label %s"
	s.inv.AddGap(gap, len(unlisted), unlisted[0].Name, v1.LabelInstanceTypeStable)
	for _, n := range unlisted {
		n.cost *= cmp.Or(prices, 1) / cmp.Or(sizes, 1)
	}
}

// sizeOf returns the cores plus an eighth of the GiB.
func sizeOf(allocatable v1.ResourceList) float64 {
	return allocatable.Cpu().AsApproximateFloat64() + allocatable.Memory().AsApproximateFloat64()/(8<<30)
}

func costOf(nodes []*node) (cost float64) {
	for _, n := range nodes {
		cost += n.cost
	}
	return cost
}

// lowerBound returns a cost that no plan can beat: that of the nodes needed if pods could be cut up and go anywhere.
// Any blend of the resources gives such a bound, and it takes the highest of those that it tries.
func (s *search) lowerBound() (bound float64) {
	needed := amounts{}
	for _, p := range s.pods {
		needed.add(p.requests, 1)
	}
	var blends []amounts
	for name := range needed {
		blends = append(blends, amounts{name: 1})
	}
	const steps = 20
	for i := range steps {
		blends = append(blends, amounts{v1.ResourceCPU: float64(i) / steps, v1.ResourceMemory: 1 - float64(i)/steps})
	}
	for _, blend := range blends {
		bound = max(bound, s.leastCost(needed, blend))
	}
	return bound
}

// leastCost keeps the nodes that give the most of a blend for their cost, until they have all that is needed of it.
func (s *search) leastCost(needed, blend amounts) (cost float64) {
	type offer struct{ cost, share float64 }
	var offers []offer
	var lacking float64
	for name, weight := range blend {
		lacking += weight * min(1, needed[name])
	}
	for _, n := range s.nodes {
		o := offer{cost: n.cost}
		for name, weight := range blend {
			o.share += weight * max(0, n.net[name]) / max(1, needed[name]) * min(1, needed[name])
		}
		if n.mustStay() {
			cost, lacking = cost+o.cost, lacking-o.share
		} else if o.share > 0 {
			offers = append(offers, o)
		}
	}
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Compare(a.cost/a.share, b.cost/b.share) })
	for _, o := range offers {
		cost += o.cost * max(0, min(1, lacking/o.share))
		lacking -= o.share
	}
	return cost
}
