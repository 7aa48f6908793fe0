package devices

import (
	"cmp"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A device records how much of one published device is in use, by any claim.
type device struct {
	id         structured.DeviceID
	taken      bool // a claim has all of it
	shared     bool // some claim has a share of it
	capacities []capacity
	hasPolicy  bool // some capacity has a RequestPolicy
}

type capacity struct {
	name        resourcev1.QualifiedName
	whole, left resource.Quantity
}

func newDevice(slice *resourcev1.ResourceSliceSpec, index int, inUse *structured.AllocatedState) device {
	published := &slice.Devices[index]
	d := device{id: structured.MakeDeviceID(slice.Driver, slice.Pool.Name, published.Name)}
	consumed, shared := inUse.AggregatedCapacity[d.id]
	d.taken = inUse.AllocatedDevices.Has(d.id)
	d.shared = shared
	for name, c := range published.Capacity {
		left := c.Value.DeepCopy()
		if consumed[name] != nil {
			left.Sub(*consumed[name])
		}
		d.capacities = append(d.capacities, capacity{name, c.Value, left})
		d.hasPolicy = d.hasPolicy || c.RequestPolicy != nil
	}
	slices.SortFunc(d.capacities, func(a, b capacity) int { return cmp.Compare(a.name, b.name) })
	return d
}

// mayHaveRoom reports whether enough is left of each capacity. A request that names no amount takes all of it. For a
// device with a RequestPolicy it returns true, and leaves the decision to the allocator.
func (d *device) mayHaveRoom(r request) bool {
	return d.hasPolicy || !slices.ContainsFunc(d.capacities, func(c capacity) bool {
		amount, named := r.amounts[c.name]
		if !named {
			amount = c.whole
		}
		return c.left.Cmp(amount) < 0
	})
}

// addUse adds the device's usage to a cache key. For a single request only whether there is room matters, so shared
// devices with many different usages still give few keys.
func (d *device) addUse(key *digest.Builder, requests []request) {
	key.Bool(d.taken)
	key.Bool(d.shared)
	if len(requests) == 1 && !d.hasPolicy {
		key.Bool(d.mayHaveRoom(requests[0]))
		return
	}
	for _, c := range d.capacities {
		key.String(c.left.String())
	}
}
