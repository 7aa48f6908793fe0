package devices

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A demand is some claims that are to be allocated together. It never changes, so
// a search can read it outside the cluster's lock.
type demand struct {
	claims   []*resourcev1.ResourceClaim
	classes  classes
	requests []request // of all the claims, with each alternative of a request by itself
	// compared are the attributes that the claims' constraints compare between devices.
	compared []resourcev1.QualifiedName
	// wantsAll says that some request is for all the devices that it selects.
	wantsAll bool
	// key is equal for claims that ask for the same, whatever their names.
	key digest.Sum
	// shape is like key, but leaves out the selectors.
	shape digest.Sum
}

type request struct {
	selectors selectors
	// needs is how many free devices it must get. It is 0 if that depends on the node, or it may go without.
	needs   int64
	amounts map[resourcev1.QualifiedName]resource.Quantity // of each device's capacities
}

// newDemand fails if a request's class does not exist.
func newDemand(v *algorithm.View, claims []*resourcev1.ResourceClaim) (*demand, error) {
	d := &demand{claims: claims, classes: classes{}}
	var key, shape digest.Builder
	add := func(name, className string, own []resourcev1.DeviceSelector, capacity *resourcev1.CapacityRequirements, needs int64) error {
		class := algorithm.Get[*resourcev1.DeviceClass](v, "", className)
		if class == nil {
			return fmt.Errorf("request %s: device class %s does not exist", name, className)
		}
		key.Message(&class.Spec)
		shape.Message(&resourcev1.DeviceClassSpec{Config: class.Spec.Config})
		d.classes[className] = class
		d.requests = append(d.requests, request{newSelectors(class.Spec.Selectors, own), needs, ptr.Deref(capacity, resourcev1.CapacityRequirements{}).Requests})
		return nil
	}
	for _, claim := range claims {
		key.Message(&claim.Spec)
		shape.Message(withoutSelectors(&claim.Spec))
		for _, r := range claim.Spec.Devices.Requests {
			if r.Exactly != nil {
				d.wantsAll = d.wantsAll || r.Exactly.AllocationMode == resourcev1.DeviceAllocationModeAll
				if err := add(r.Name, r.Exactly.DeviceClassName, r.Exactly.Selectors, r.Exactly.Capacity, needsOf(r.Exactly)); err != nil {
					return nil, err
				}
			}
			for _, choice := range r.FirstAvailable {
				d.wantsAll = d.wantsAll || choice.AllocationMode == resourcev1.DeviceAllocationModeAll
				if err := add(r.Name+"/"+choice.Name, choice.DeviceClassName, choice.Selectors, choice.Capacity, 0); err != nil {
					return nil, err
				}
			}
		}
		for _, constraint := range claim.Spec.Devices.Constraints {
			d.compare(constraint.MatchAttribute)
			d.compare(constraint.DistinctAttribute)
		}
	}
	d.key, d.shape = key.Sum(), shape.Sum()
	return d, nil
}

func withoutSelectors(spec *resourcev1.ResourceClaimSpec) *resourcev1.ResourceClaimSpec {
	spec = spec.DeepCopy()
	for _, r := range spec.Devices.Requests {
		if r.Exactly != nil {
			r.Exactly.Selectors = nil
		}
		for i := range r.FirstAvailable {
			r.FirstAvailable[i].Selectors = nil
		}
	}
	return spec
}

func needsOf(r *resourcev1.ExactDeviceRequest) int64 {
	if r.AllocationMode != resourcev1.DeviceAllocationModeExactCount || ptr.Deref(r.AdminAccess, false) {
		return 0
	}
	return r.Count
}

// compare notes both of an attribute's names, since a driver can leave its own domain out.
func (d *demand) compare(attribute *resourcev1.FullyQualifiedName) {
	if attribute != nil {
		_, short, _ := strings.Cut(string(*attribute), "/")
		d.compared = append(d.compared, resourcev1.QualifiedName(*attribute), resourcev1.QualifiedName(short))
	}
}

// classes is a [structured.DeviceClassLister] of those that some claims name.
type classes map[string]*resourcev1.DeviceClass

func (c classes) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c classes) Get(name string) (*resourcev1.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("device class %s does not exist", name)
	}
	return c[name], nil
}
