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

// CheckAllocation checks an allocation that another scheduler is about to write. It returns an
// error if that takes a device, a share or a counter that other claims have already.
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
		if newPool(published, others, nil).inUse.AllocatedDevices.Has(id) || newPool(published, append(others, claim), nil).isOverdrawnAt(id) {
			return fmt.Errorf("the device %s has been given to another claim", id)
		}
	}
	return nil
}

// isOverdrawnAt reports whether more is in use of the device, or of a counter that it consumes, than there is.
func (p *pool) isOverdrawnAt(id structured.DeviceID) bool {
	left := p.countersLeft()
	for _, s := range p.slices {
		for i, d := range s.devices {
			if d.id != id {
				continue
			}
			if slices.ContainsFunc(d.capacities, func(c capacity) bool { return c.left.Sign() < 0 }) {
				return true
			}
			for _, consumed := range s.Spec.Devices[i].ConsumesCounters {
				for name := range consumed.Counters {
					if amount := left[counter{consumed.CounterSet, name}]; amount != nil && amount.Sign() < 0 {
						return true
					}
				}
			}
		}
	}
	return false
}

type counter struct{ set, name string }

func (p *pool) countersLeft() map[counter]*resource.Quantity {
	left := map[counter]*resource.Quantity{}
	for _, s := range p.slices {
		for _, set := range s.Spec.SharedCounters {
			for name, c := range set.Counters {
				left[counter{set.Name, name}] = new(c.Value.DeepCopy())
			}
		}
	}
	for _, s := range p.slices {
		for i, d := range s.devices {
			for _, consumed := range s.Spec.Devices[i].ConsumesCounters {
				for name, c := range consumed.Counters {
					if amount := left[counter{consumed.CounterSet, name}]; amount != nil && (d.taken || d.shared) {
						amount.Sub(c.Value)
					}
				}
			}
		}
	}
	return left
}
