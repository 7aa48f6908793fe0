package priorities

import (
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// A demand is an amount of a resource that the pod would add to a node.
type demand struct {
	resource algorithm.Resource
	amount   int64
}

func newDemand(v *algorithm.View, name v1.ResourceName, list v1.ResourceList) demand {
	return demand{v.Resource(name), requests.Amount(name, list[name])}
}

// use returns how much the node would have in use, which is never more than allocatable.
func (d *demand) use(n *algorithm.Node) (used, allocatable int64) {
	usage := d.resource.On(n)
	return min(usage.Requested+d.amount, usage.Allocatable), usage.Allocatable
}

// nonZeroUse is like use, but counts a default amount for containers that request none. See
// [algorithm.Usage.NonZero].
func (d *demand) nonZeroUse(n *algorithm.Node) (used, allocatable int64) {
	usage := d.resource.On(n)
	return min(usage.NonZero+d.amount, usage.Allocatable), usage.Allocatable
}

// A ResourceWeight is a resource's share in a mean.
type ResourceWeight struct {
	Name   v1.ResourceName
	Weight int64
}

// A weightedUse is one resource of a weighted mean.
type weightedUse struct {
	use    func(*algorithm.Node) (used, allocatable int64)
	weight int64
}

// weightedUsesOf prepares the resources of a weighted mean. It leaves out the extended resources that the pod does
// not request.
func weightedUsesOf(p *algorithm.Pod, v *algorithm.View, resources []ResourceWeight) (uses []weightedUse, reads algorithm.Reads) {
	var key []byte
	list := requests.ToScore(p.Pod)
	for _, resource := range resources {
		d := newDemand(v, resource.Name, list)
		key = requests.AppendKey(key, resource.Name, d.amount)
		switch {
		case resource.Name == v1.ResourceCPU || resource.Name == v1.ResourceMemory:
			uses = append(uses, weightedUse{d.nonZeroUse, resource.Weight})
		case requests.IsCore(resource.Name) || d.amount > 0:
			uses = append(uses, weightedUse{d.use, resource.Weight})
		}
	}
	return uses, algorithm.NodeAndPods(string(key))
}
