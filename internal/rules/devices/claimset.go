package devices

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A claimSet is a set of claims that are to be allocated together. It is immutable, so a search can read it outside
// the cluster's lock.
type claimSet struct {
	claims   []*resourcev1.ResourceClaim
	classes  classes
	requests []request // of all the claims; each entry of a firstAvailable list is a request of its own
	// compared are the attributes that the claims' constraints compare between devices.
	compared []resourcev1.QualifiedName
	// wantsAll is true if some request has the allocation mode All.
	wantsAll bool
	// key is equal for claims that ask for the same devices, whatever the claims' names.
	key digest.Sum
	// keyWithoutSelectors lets claims share a search if their selectors differ but match the same devices.
	keyWithoutSelectors digest.Sum
}

// A request is one device request of a claim.
type request struct {
	selectors selectors
	// needs is the number of free devices that the request must get. It is 0 if the number depends on the node, or if the
	// request is one of several alternatives.
	needs   int64
	amounts map[resourcev1.QualifiedName]resource.Quantity // of each device's capacities
}

// newClaimSet fails if a request's class does not exist.
func newClaimSet(v *algorithm.View, claims []*resourcev1.ResourceClaim) (*claimSet, error) {
	d := &claimSet{claims: claims, classes: classes{}}
	var key, keyWithoutSelectors digest.Builder
	for _, claim := range claims {
		key.Message(&claim.Spec)
		keyWithoutSelectors.Message(withoutSelectors(&claim.Spec))
		for r := range requestSpecsOf(claim) {
			class := algorithm.Get[*resourcev1.DeviceClass](v, "", r.class)
			if class == nil {
				return nil, fmt.Errorf("request %s: device class %s does not exist", r.name, r.class)
			}
			key.Message(&class.Spec)
			keyWithoutSelectors.Message(&resourcev1.DeviceClassSpec{Config: class.Spec.Config})
			d.classes[r.class] = class
			amounts := ptr.Deref(r.capacity, resourcev1.CapacityRequirements{}).Requests
			d.requests = append(d.requests, request{newSelectors(class.Spec.Selectors, r.selectors), r.needs, amounts})
			if r.mode == resourcev1.DeviceAllocationModeAll {
				d.wantsAll = true
			}
		}
		for _, constraint := range claim.Spec.Devices.Constraints {
			d.addCompared(constraint.MatchAttribute)
			d.addCompared(constraint.DistinctAttribute)
		}
	}
	d.key = key.Sum()
	d.keyWithoutSelectors = keyWithoutSelectors.Sum()
	return d, nil
}

// A requestSpec has the fields that an exact request and an entry of a firstAvailable list have in common.
type requestSpec struct {
	name, class string
	mode        resourcev1.DeviceAllocationMode
	selectors   []resourcev1.DeviceSelector
	capacity    *resourcev1.CapacityRequirements
	needs       int64
}

func requestSpecsOf(claim *resourcev1.ResourceClaim) iter.Seq[requestSpec] {
	return func(yield func(requestSpec) bool) {
		for _, r := range claim.Spec.Devices.Requests {
			e := r.Exactly
			if e != nil && !yield(requestSpec{r.Name, e.DeviceClassName, e.AllocationMode, e.Selectors, e.Capacity, needsOf(e)}) {
				return
			}
			for _, sub := range r.FirstAvailable {
				if !yield(requestSpec{r.Name + "/" + sub.Name, sub.DeviceClassName, sub.AllocationMode, sub.Selectors, sub.Capacity, 0}) {
					return
				}
			}
		}
	}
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

// addCompared records an attribute under its full and its short name, since a driver can leave out its own domain.
func (d *claimSet) addCompared(attribute *resourcev1.FullyQualifiedName) {
	if attribute != nil {
		_, short, _ := strings.Cut(string(*attribute), "/")
		d.compared = append(d.compared, resourcev1.QualifiedName(*attribute), resourcev1.QualifiedName(short))
	}
}

// classes is a [structured.DeviceClassLister] that holds only the classes that a set of claims refers to.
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
