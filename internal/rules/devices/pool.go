package devices

import (
	"cmp"
	"slices"
	"strconv"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A pool is the devices that a driver publishes under one name, and which of them
// are taken. It never changes, so a search can read it outside the cluster's lock.
type pool struct {
	slices []slice // sorted by name
	inUse  structured.AllocatedState
	// layout is equal for pools that differ only in their names, in the attributes and usage of their devices, or in
	// which nodes can reach them.
	layout digest.Sum
}

// A slice is a ResourceSlice with the taints of DeviceTaintRules applied to its devices.
type slice struct {
	*resourcev1.ResourceSlice
	devices []device
	// selectable is equal for slices whose devices, in order, look the same to a selector.
	selectable digest.Sum
}

// forAllocator returns the ResourceSlice to give to the allocator. It is a copy if a device has a RequestPolicy,
// because a policy holds quantities by pointer, and comparing a quantity can modify it.
func (s *slice) forAllocator() *resourcev1.ResourceSlice {
	if slices.ContainsFunc(s.devices, func(d device) bool { return d.hasPolicy }) {
		return s.DeepCopy()
	}
	return s.ResourceSlice
}

func nothingInUse() structured.AllocatedState {
	return structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
}

// newPool takes all of a pool's slices, and the claims that have been allocated any of its devices.
func newPool(published []*resourcev1.ResourceSlice, claims []*resourcev1.ResourceClaim, rules []*resourcev1.DeviceTaintRule) *pool {
	p := &pool{inUse: nothingInUse()}
	spec := &published[0].Spec
	for _, claim := range claims {
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver == spec.Driver && result.Pool == spec.Pool.Name {
				p.take(result)
			}
		}
	}
	var copies []*resourcev1.ResourceSlice
	for _, original := range published {
		copies = append(copies, tainted(original, rules))
	}
	p.setSlices(copies)
	return p
}

// withFirst returns the same pool, with some devices moved to the front of their slices.
func (p *pool) withFirst(first []structured.DeviceID) *pool {
	var copies []*resourcev1.ResourceSlice
	for _, s := range p.slices {
		rank := func(d resourcev1.Device) uint { // in which -1 comes last
			return uint(slices.Index(first, structured.MakeDeviceID(s.Spec.Driver, s.Spec.Pool.Name, d.Name)))
		}
		reordered := *s.ResourceSlice
		reordered.Spec.Devices = slices.Clone(s.Spec.Devices)
		slices.SortStableFunc(reordered.Spec.Devices, func(a, b resourcev1.Device) int { return cmp.Compare(rank(a), rank(b)) })
		copies = append(copies, &reordered)
	}
	out := &pool{inUse: p.inUse}
	out.setSlices(copies)
	return out
}

func (p *pool) setSlices(all []*resourcev1.ResourceSlice) {
	var layout digest.Builder
	numbers := map[string]int{}
	for _, published := range all {
		s := slice{ResourceSlice: published}
		s.selectable = selectableDigest(&s.Spec)
		for i := range s.Spec.Devices {
			s.devices = append(s.devices, newDevice(&s.Spec, i, &p.inUse))
		}
		p.slices = append(p.slices, s)

		plain := anonymize(&s.Spec, numbers)
		plain.Pool.Generation -= all[0].Spec.Pool.Generation // only their order matters
		layout.Message(plain)
	}
	p.layout = layout.Sum()
}

func (p *pool) take(r resourcev1.DeviceRequestAllocationResult) {
	id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device)
	switch {
	case ptr.Deref(r.AdminAccess, false): // admin access leaves the device free for others
	case r.ShareID == nil:
		p.inUse.AllocatedDevices.Insert(id)
	default:
		p.inUse.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, r.ShareID))
		p.inUse.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, r.ConsumedCapacity))
	}
}

// anonymize returns a slice's spec without its attributes, and without the names of
// its pool, nodes and devices. A device gets a number, which is the same for the same name.
func anonymize(spec *resourcev1.ResourceSliceSpec, numbers map[string]int) *resourcev1.ResourceSliceSpec {
	someNode := func(name *string) *string {
		if ptr.Deref(name, "") == "" {
			return name
		}
		return new("some node")
	}
	plain := *spec
	plain.Pool.Name = ""
	plain.NodeName = someNode(spec.NodeName)
	plain.Devices = slices.Clone(spec.Devices)
	for i := range plain.Devices {
		d := &plain.Devices[i]
		if numbers[d.Name] == 0 {
			numbers[d.Name] = len(numbers) + 1
		}
		d.Name = strconv.Itoa(numbers[d.Name])
		d.NodeName = someNode(d.NodeName)
		d.Attributes = nil
	}
	return &plain
}

func selectableDigest(spec *resourcev1.ResourceSliceSpec) digest.Sum {
	var b digest.Builder
	b.String(spec.Driver)
	for _, d := range spec.Devices {
		b.Message(&resourcev1.Device{Attributes: d.Attributes, Capacity: d.Capacity, AllowMultipleAllocations: d.AllowMultipleAllocations})
	}
	return b.Sum()
}

// tainted returns a copy of the slice, with the taints that the rules put on its devices.
func tainted(slice *resourcev1.ResourceSlice, rules []*resourcev1.DeviceTaintRule) *resourcev1.ResourceSlice {
	allows := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	out := &resourcev1.ResourceSlice{Spec: *slice.Spec.DeepCopy()}
	out.Name = slice.Name
	for _, rule := range rules {
		s := rule.Spec.DeviceSelector
		if s == nil || !allows(s.Driver, slice.Spec.Driver) || !allows(s.Pool, slice.Spec.Pool.Name) {
			continue
		}
		for i := range out.Spec.Devices {
			if device := &out.Spec.Devices[i]; allows(s.Device, device.Name) {
				device.Taints = append(device.Taints, rule.Spec.Taint)
			}
		}
	}
	return out
}
