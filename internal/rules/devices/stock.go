package devices

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// This file has a simple model of a node's devices, which is cheap enough to ask about thousands of pods that
// have yet to come. It is for scores and estimates only: the allocator decides whether a pod fits.

// A fraction is a part of one device.
type fraction = int32

const (
	whole fraction = 1_000_000
	// rounding is how far a share can exceed what is free, and still count as fitting.
	rounding fraction = 16
)

// A stock is how much is free of each of a node's own devices. It leaves out those that other nodes can use too.
type stock struct {
	slices []*slice
	ids    []structured.DeviceID
	free   []fraction
}

// stocksOfNodes returns a function that gives a node's stock, which is cached as its devices are.
func stocksOfNodes(v *algorithm.View) func(*algorithm.Node) *stock {
	type stockKey struct{}
	devicesOf := devicesOfNodes(v)
	return algorithm.Derive(v, algorithm.NodeObject(stockKey{}).AndObjects(), func(n *algorithm.Node) *stock {
		st := &stock{}
		for s := range devicesOf(n).slices() {
			if ptr.Deref(s.Spec.NodeName, "") != n.Name {
				continue
			}
			st.slices = append(st.slices, s)
			for i := range s.devices {
				st.ids, st.free = append(st.ids, s.devices[i].id), append(st.free, s.freeOf(i))
			}
		}
		return st
	})
}

// freeOf goes by the capacity of which the least is left.
func (s *slice) freeOf(i int) fraction {
	if s.devices[i].taken {
		return 0
	}
	free := whole
	for _, c := range s.devices[i].capacities {
		free = min(free, partOf(c.left, c.whole))
	}
	return free
}

func partOf(part, all resource.Quantity) fraction {
	if all.IsZero() {
		return whole
	}
	return fraction(math.Round(float64(whole) * min(2, max(0, part.AsApproximateFloat64()/all.AsApproximateFloat64()))))
}

// A need is some devices that a pod asks for, by a request of a claim or as an extended resource.
type need struct {
	count int64
	// resource is set for an extended resource. A node that has a device plugin for it needs none of its stock.
	resource v1.ResourceName
	// request is nil if only device plugins provide the resource.
	request *request
	// isTolerant says that it may get tainted devices.
	isTolerant bool
	key        digest.Sum
}

// needsOfClaim leaves out the requests that have no fixed count. Of a list of alternatives, it takes the first.
func needsOfClaim(claim *resourcev1.ResourceClaim, known classes) (needs []need) {
	for _, r := range claim.Spec.Devices.Requests {
		exact := r.Exactly
		if len(r.FirstAvailable) > 0 {
			first := r.FirstAvailable[0]
			exact = &resourcev1.ExactDeviceRequest{
				DeviceClassName: first.DeviceClassName, Selectors: first.Selectors, AllocationMode: first.AllocationMode,
				Count: first.Count, Tolerations: first.Tolerations, Capacity: first.Capacity,
			}
		}
		if exact != nil && needsOf(exact) > 0 && known[exact.DeviceClassName] != nil {
			needs = append(needs, newNeed(exact, known[exact.DeviceClassName]))
		}
	}
	return needs
}

func newNeed(r *resourcev1.ExactDeviceRequest, class *resourcev1.DeviceClass) need {
	amounts := ptr.Deref(r.Capacity, resourcev1.CapacityRequirements{}).Requests
	var key digest.Builder
	key.Message(r)
	key.Message(&class.Spec)
	return need{
		count: r.Count, request: &request{newSelectors(class.Spec.Selectors, r.Selectors), r.Count, amounts},
		isTolerant: len(r.Tolerations) > 0, key: key.Sum(),
	}
}

// needOfResource takes the class that provides the resource, or nil.
func needOfResource(r algorithm.Request, class *resourcev1.DeviceClass) need {
	n := need{count: r.Amount}
	if class != nil {
		n = newNeed(&resourcev1.ExactDeviceRequest{Count: r.Amount}, class)
	}
	var key digest.Builder
	key.Digest(n.key)
	key.String(string(r.Name))
	key.Int(r.Amount)
	n.resource, n.key = r.Name, key.Sum()
	return n
}

// pluginHas returns how many devices a node's plugin has free for the need, and false if it has no such plugin.
func (nd *need) pluginHas(n *algorithm.Node) (free int64, hasPlugin bool) {
	if nd.resource == "" {
		return 0, false
	}
	usage := n.Usage(nd.resource)
	return max(0, usage.Allocatable-usage.Requested), usage.Allocatable > 0 || nd.request == nil
}

// sharesIn returns how much of each device of a stock the need would take. That is 0 for a device that it cannot have.
func (nd *need) sharesIn(st *stock, v *algorithm.View, cache *cel.Cache) []fraction {
	shares := make([]fraction, 0, len(st.free))
	for _, s := range st.slices {
		var selection *selection
		isKnown := nd.request != nil
		if isKnown {
			var err error
			selection, err = selectionOf(v, cache, nd.request.selectors, s)
			isKnown = err == nil // if the work was put off, the pod is judged again
		}
		for i := range s.devices {
			var share fraction
			if isKnown && selection.of(i) == selected && (nd.isTolerant || !isTainted(&s.Spec.Devices[i])) {
				share = nd.shareOf(&s.Spec.Devices[i])
			}
			shares = append(shares, share)
		}
	}
	return shares
}

func isTainted(d *resourcev1.Device) bool {
	return slices.ContainsFunc(d.Taints, func(t resourcev1.DeviceTaint) bool {
		return t.Effect == resourcev1.DeviceTaintEffectNoSchedule || t.Effect == resourcev1.DeviceTaintEffectNoExecute
	})
}

// shareOf goes by the capacity of which the need takes the most.
func (nd *need) shareOf(d *resourcev1.Device) fraction {
	if !ptr.Deref(d.AllowMultipleAllocations, false) {
		return whole
	}
	share := fraction(1)
	for name, c := range d.Capacity {
		amount, isNamed := nd.request.amounts[name]
		if !isNamed {
			amount = ptr.Deref(ptr.Deref(c.RequestPolicy, resourcev1.CapacityRequestPolicy{}).Default, c.Value)
		}
		share = max(share, partOf(amount, c.Value))
	}
	return share
}

func fits(share, free fraction) bool { return share > 0 && share <= free+rounding }
