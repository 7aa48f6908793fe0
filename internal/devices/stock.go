package devices

import (
	"cmp"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

// A stock is the cluster's devices, and which of them are taken.
type stock struct {
	inUse structured.AllocatedState
	pools map[pool][]*resourcev1.ResourceSlice
	hosts map[string][]pool // by node; under "" if a slice is not for one node alone
}

type pool struct{ driver, name string }

func takeStock(v *algorithm.View) *stock {
	s := &stock{
		inUse: structured.AllocatedState{
			AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
			AggregatedCapacity: structured.NewConsumedCapacityCollection(),
		},
		pools: map[pool][]*resourcev1.ResourceSlice{}, hosts: map[string][]pool{},
	}
	for claim := range algorithm.List[*resourcev1.ResourceClaim](v) { // with those that are reserved but not written yet
		if claim.Status.Allocation != nil {
			s.take(claim.Status.Allocation.Devices.Results)
		}
	}
	rules := slices.Collect(algorithm.List[*resourcev1.DeviceTaintRule](v))
	for slice := range algorithm.List[*resourcev1.ResourceSlice](v) {
		p, host := pool{slice.Spec.Driver, slice.Spec.Pool.Name}, ptr.Deref(slice.Spec.NodeName, "")
		s.pools[p] = append(s.pools[p], tainted(slice, rules))
		if !slices.Contains(s.hosts[host], p) {
			s.hosts[host] = append(s.hosts[host], p)
		}
	}
	return s
}

func (s *stock) take(results []resourcev1.DeviceRequestAllocationResult) {
	for _, r := range results {
		switch id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device); {
		case ptr.Deref(r.AdminAccess, false): // which takes nothing from others
		case r.ShareID == nil:
			s.inUse.AllocatedDevices.Insert(id)
		default:
			s.inUse.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, r.ShareID))
			s.inUse.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, r.ConsumedCapacity))
		}
	}
}

// near returns, whole and in a fixed order, the pools that the node may have a
// share in. Given all the slices, the allocator would read them all for each node.
func (s *stock) near(node string) (near []*resourcev1.ResourceSlice) {
	for _, p := range slices.Concat(s.hosts[node], s.hosts[""]) {
		near = append(near, s.pools[p]...)
	}
	slices.SortFunc(near, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(near)
}

// tainted returns the slice with the taints that the rules put on its devices.
func tainted(slice *resourcev1.ResourceSlice, rules []*resourcev1.DeviceTaintRule) *resourcev1.ResourceSlice {
	allows := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	out := slice
	for _, rule := range rules {
		s := rule.Spec.DeviceSelector
		if s == nil || !allows(s.Driver, slice.Spec.Driver) || !allows(s.Pool, slice.Spec.Pool.Name) {
			continue
		}
		if out == slice {
			out = slice.DeepCopy()
		}
		for i := range out.Spec.Devices {
			if device := &out.Spec.Devices[i]; allows(s.Device, device.Name) {
				device.Taints = append(device.Taints, rule.Spec.Taint)
			}
		}
	}
	return out
}

// classes is a [structured.DeviceClassLister].
type classes struct{ view *algorithm.View }

func (c classes) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(algorithm.List[*resourcev1.DeviceClass](c.view)), nil
}

func (c classes) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := algorithm.Get[*resourcev1.DeviceClass](c.view, "", name); class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("device class %s does not exist", name)
}
