package devices

import (
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

// CheckAllocation checks an allocation that another scheduler is about to write. It returns an error if the
// allocation takes a device, a share of one or a counter that other claims already have.
func CheckAllocation(v *algorithm.View, claim *resourcev1.ResourceClaim) error {
	isItself := func(other *resourcev1.ResourceClaim) bool {
		return other.Namespace == claim.Namespace && other.Name == claim.Name
	}
	for _, r := range claim.Status.Allocation.Devices.Results {
		key := poolKey(r.Driver, r.Pool)
		published := algorithm.IndexBy(v, slicesByPool{}).Lookup(key)
		others := slices.DeleteFunc(slices.Clone(algorithm.IndexBy(v, claimsByPool{}).Lookup(key)), isItself)
		if len(published) == 0 || len(others) == 0 || ptr.Deref(r.AdminAccess, false) {
			continue
		}
		id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device)
		isTaken := newPool(published, others, nil).inUse.AllocatedDevices.Has(id)
		if isTaken || newPool(published, append(others, claim), nil).isOvercommitted(id) {
			return fmt.Errorf("the device %s has been given to another claim", id)
		}
	}
	return nil
}

// isOvercommitted reports whether claims use more of the device's capacity, or of a counter that it consumes, than
// exists.
func (p *pool) isOvercommitted(id structured.DeviceID) bool {
	left := p.countersLeft()
	for _, s := range p.slices {
		for i, d := range s.devices {
			if d.id != id {
				continue
			}
			overCapacity := slices.ContainsFunc(d.capacities, func(c capacity) bool { return c.left.Sign() < 0 })
			if overCapacity || left.anyNegative(s.Spec.Devices[i].ConsumesCounters) {
				return true
			}
		}
	}
	return false
}

type counter struct{ set, name string }

// counterAmounts has the amount that is left of each of a pool's shared counters.
type counterAmounts map[counter]*resource.Quantity

func (left counterAmounts) anyNegative(consumptions []resourcev1.DeviceCounterConsumption) bool {
	for _, consumed := range consumptions {
		for name := range consumed.Counters {
			if amount := left[counter{consumed.CounterSet, name}]; amount != nil && amount.Sign() < 0 {
				return true
			}
		}
	}
	return false
}

func (left counterAmounts) subtract(consumptions []resourcev1.DeviceCounterConsumption) {
	for _, consumed := range consumptions {
		for name, c := range consumed.Counters {
			if amount := left[counter{consumed.CounterSet, name}]; amount != nil {
				amount.Sub(c.Value)
			}
		}
	}
}

func (p *pool) countersLeft() counterAmounts {
	left := counterAmounts{}
	for _, s := range p.slices {
		for _, set := range s.Spec.SharedCounters {
			for name, c := range set.Counters {
				left[counter{set.Name, name}] = new(c.Value.DeepCopy())
			}
		}
	}
	for _, s := range p.slices {
		for i, d := range s.devices {
			if d.taken || d.shared {
				left.subtract(s.Spec.Devices[i].ConsumesCounters)
			}
		}
	}
	return left
}
