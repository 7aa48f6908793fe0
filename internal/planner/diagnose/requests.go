package diagnose

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-scheduler/berth/algorithm"
)

// lowerRequests proposes to lower each request to what the node has free, unless the node has none of that resource free.
func (p proposer) lowerRequests(n *algorithm.Node) (changes []change) {
	for _, wanted := range p.pod.Requests {
		usage := n.Usage(wanted.Name)
		free := algorithm.Request{Name: wanted.Name, Amount: usage.Allocatable - usage.Requested}
		if wanted.Name == v1.ResourceMemory || wanted.Name == v1.ResourceEphemeralStorage {
			free.Amount -= free.Amount % mebibyte
		}
		if free.Amount <= 0 || free.Amount >= wanted.Amount {
			continue
		}
		share := 1 - float64(free.Amount)/float64(wanted.Amount)
		text := fmt.Sprintf("lower the %s request", wanted.Name)
		lower := podChange(routine+share*notable, text, func(spec *v1.PodSpec) { p.lowerOwnRequest(spec, free) })
		lower.target = toRequests
		lower.text = fmt.Sprintf("%s from %s to %s", text, wanted.Quantity(), free.Quantity())
		changes = append(changes, lower)
	}
	return changes
}

// lowerOwnRequest leaves injected containers as they are, since no patch of the workload could change them.
func (p proposer) lowerOwnRequest(spec *v1.PodSpec, to algorithm.Request) {
	isInjected := func(c v1.Container) bool { return p.injected.Has(c.Name) }
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if isRegular := i >= len(spec.InitContainers); isInjected(c) && (isRegular || c.RestartPolicy != nil) {
			to.Amount -= amountOf(c.Resources.Requests, to.Name)
		}
	}
	if to.Amount <= 0 {
		return
	}
	own := *spec // the copy shares its maps with the pod
	own.InitContainers = slices.DeleteFunc(slices.Clone(spec.InitContainers), isInjected)
	own.Containers = slices.DeleteFunc(slices.Clone(spec.Containers), isInjected)
	lowerRequest(&own, to)
}

// lowerRequest brings a pod's total request for a resource down to an amount.
// The containers that run at the same time are lowered in proportion to their requests.
func lowerRequest(spec *v1.PodSpec, to algorithm.Request) {
	room := to.Amount - amountOf(spec.Overhead, to.Name)
	if spec.Resources != nil {
		capRequest(spec.Resources, to.Name, room)
	}
	var concurrent []*v1.ResourceRequirements
	var total int64
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if isRegular := i >= len(spec.InitContainers); isRegular || c.RestartPolicy != nil {
			concurrent = append(concurrent, &c.Resources) // c is a copy, but shares its maps with the pod
			total += amountOf(c.Resources.Requests, to.Name)
		}
	}
	ratio := min(1, float64(room)/float64(max(1, total)))
	left := room
	for i, r := range concurrent {
		share := int64(float64(amountOf(r.Requests, to.Name)) * ratio)
		if i == len(concurrent)-1 {
			share = left
		} else if share > mebibyte && to.Name != v1.ResourceCPU {
			share -= share % mebibyte
		}
		capRequest(r, to.Name, share)
		left -= amountOf(r.Requests, to.Name)
	}
	for i, c := range spec.InitContainers { // each runs at the same time as the sidecars before it
		capRequest(&spec.InitContainers[i].Resources, to.Name, room)
		if c.RestartPolicy != nil {
			room -= amountOf(c.Resources.Requests, to.Name)
		}
	}
}

// amountOf returns an amount in the unit of [algorithm.Request].
func amountOf(list v1.ResourceList, name v1.ResourceName) int64 {
	if name == v1.ResourceCPU {
		return list.Cpu().MilliValue()
	}
	return new(list[name]).Value()
}

// capRequest lowers one request, if it is above most.
func capRequest(r *v1.ResourceRequirements, name v1.ResourceName, most int64) {
	most = max(1, most) // overhead or sidecars may have left no room at all
	if amountOf(r.Requests, name) <= most {
		return
	}
	r.Requests[name] = resource.MustParse(algorithm.Request{Name: name, Amount: most}.Quantity())
	// For devices and huge pages, the request must equal the limit.
	if r.Limits != nil && (strings.Contains(string(name), "/") || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)) {
		r.Limits[name] = r.Requests[name]
	}
}

const mebibyte = 1 << 20
