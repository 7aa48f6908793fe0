package devices

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A searcher looks for one demand's devices on node after node, during one attempt.
type searcher struct {
	*demand
	view      *algorithm.View
	cache     *cel.Cache
	prospects map[*pool]*prospect // so that a pool which many nodes share is weighed once
}

// A prospect is what a pool has to offer one demand.
type prospect struct {
	selections []*selection // by slice, and then by request
	// key has all that the allocator's choice depends on besides the pool's layout.
	key digest.Sum
	err error
	// selectorSteps is what the allocator may spend on selectors, beyond the usual.
	selectorSteps int64
}

// A search asks Kubernetes' allocator for a demand's devices on one node. It is run
// once for all the demands and nodes that the allocator could not tell apart.
type search struct {
	demand        *demand
	devices       *nodeDevices
	cache         *cel.Cache
	selections    []*selection // those of the prospects of all the node's pools
	selectorSteps int64
}

// A finding is the outcome of a search, on the node where it was first run.
type finding struct {
	allocations []resourcev1.AllocationResult // one for each claim, or none
	err         error

	node    string
	devices []int // where each of the allocations' devices is among the node's, in order
}

type searchKey digest.Sum

// find returns an error if the allocator does, or if the search has yet to end or has been given up.
func (s *searcher) find(devices *nodeDevices) (*finding, error) {
	one := &search{demand: s.demand, devices: devices, cache: s.cache}
	key := digest.NewBuilder(128)
	key.Digest(s.shape)
	key.Digest(devices.layout)
	var failure error
	for _, pool := range devices.pools {
		p := s.prospectOf(pool)
		key.Digest(p.key)
		one.selections = append(one.selections, p.selections...)
		one.selectorSteps += p.selectorSteps
		failure = errors.Join(failure, p.err)
	}
	if failure != nil {
		return nil, failure
	}

	found, err := algorithm.Compute(s.view, searchKey(key.Sum()), one.run)
	if err == nil && found.err != nil { // whose text may name another claim, or another node's device
		key.Digest(s.key)
		key.String(devices.node.Name)
		for _, claim := range s.claims {
			key.String(claim.Namespace + "/" + claim.Name)
		}
		found, err = algorithm.Compute(s.view, searchKey(key.Sum()), one.run)
	}
	if err != nil {
		return nil, err
	}
	return found, found.err
}

func (s *searcher) prospectOf(pool *pool) *prospect {
	if p := s.prospects[pool]; p != nil {
		return p
	}
	p := &prospect{}
	key := digest.NewBuilder(64)
	for i := range pool.slices {
		slice := &pool.slices[i]
		for _, r := range s.requests {
			selection, err := selectionOf(s.view, s.cache, r.selectors, slice)
			p.err = errors.Join(p.err, err) // and go on, so that all that is to be worked out is found at once
			p.selections = append(p.selections, selection)
			selection.addTo(&key)
			if selection != nil {
				p.selectorSteps += selection.steps
			}
		}
		p.selectorSteps -= usualSelectorSteps * int64(len(slice.devices))
		for j := range slice.devices {
			slice.devices[j].addUse(&key, s.requests)
			for _, name := range s.compared {
				value, has := slice.Spec.Devices[j].Attributes[name]
				key.Bool(has)
				key.Message(&value)
			}
		}
	}
	p.selectorSteps = max(0, p.selectorSteps) / usualCost * usualCost // rounded, so that it seldom keeps nodes apart
	key.Int(p.selectorSteps)
	p.key = key.Sum()
	s.prospects[pool] = p
	return p
}

const (
	// setUpSteps is what the allocator takes to read a node's slices.
	setUpSteps = 200
	// trySteps is what it takes to try one device. It looks over the others on the way,
	// which adds lookSteps for each, up to a slice's worth.
	trySteps, lookSteps = 12, 2
	// usualSelectorSteps, for each device, are not charged: the allocator mostly stops long before the last device.
	usualSelectorSteps = 150
)

func (s *search) run(steps *algorithm.Steps) *finding {
	if !steps.Take(setUpSteps + s.selectorSteps) {
		return nil
	}
	ids := s.devices.ids()
	hopeless := !s.demand.wantsAll && s.hasTooFewDevices() // a request for all can end in an error part way
	ctx := &countingContext{Context: logr.NewContext(context.Background(), logr.Discard()), goOn: func() bool {
		return !hopeless && steps.Take(trySteps+lookSteps*int64(min(len(ids), resourcev1.ResourceSliceMaxDevices)))
	}}

	// Even a hopeless search is started, for the allocator's checks of the claims.
	found := &finding{node: s.devices.node.Name}
	allocations, err := s.allocate(ctx)
	switch {
	case ctx.ended, errors.Is(err, structured.ErrFailedAllocationOnNode):
	case err != nil:
		found.err = err
	case len(allocations) == len(s.demand.claims):
		found.allocations = allocations
	}
	for _, allocation := range found.allocations {
		for _, r := range allocation.Devices.Results {
			found.devices = append(found.devices, slices.Index(ids, structured.MakeDeviceID(r.Driver, r.Pool, r.Device)))
		}
	}
	return found
}

func (s *search) allocate(ctx context.Context) ([]resourcev1.AllocationResult, error) {
	inUse := nothingInUse()
	for _, p := range s.devices.pools {
		maps.Copy(inUse.AllocatedDevices, p.inUse.AllocatedDevices)
		maps.Copy(inUse.AllocatedSharedDeviceIDs, p.inUse.AllocatedSharedDeviceIDs)
		maps.Copy(inUse.AggregatedCapacity, p.inUse.AggregatedCapacity)
	}
	var published []*resourcev1.ResourceSlice
	for slice := range s.devices.slices() {
		published = append(published, slice.forAllocator())
	}
	allocator, err := structured.NewAllocator(ctx, features(), inUse, s.demand.classes, published, s.cache)
	if err != nil {
		return nil, err
	}
	return allocator.Allocate(ctx, s.devices.node, s.demand.claims)
}

// features are those that are on by default in some release. A server that has
// one of them off stores none of its fields.
func features() structured.Features {
	return structured.Features{
		AdminAccess: true, PrioritizedList: true, DeviceTaints: true, PartitionableDevices: true, ConsumableCapacity: true, DeviceBindingAndStatus: true,
		FractionalCapacityRange: true,
	}
}

// A countingContext bounds the allocator by steps: that asks for Err once for each device that it tries.
type countingContext struct {
	context.Context
	goOn  func() bool
	ended bool
}

func (c *countingContext) Err() error {
	c.ended = c.ended || !c.goOn()
	if c.ended {
		return context.Canceled
	}
	return nil
}

// hasTooFewDevices reports whether counting shows that the search must fail. To find
// that 31 free devices are too few for 32, the allocator would try all their subsets.
func (s *search) hasTooFewDevices() bool {
	requests := s.demand.requests
	usable := make([]int64, len(requests)) // devices, by request
	var usableByAny int64                  // in which one that can be shared counts for each request
	selections := s.selections
	for slice := range s.devices.slices() {
		for i := range slice.devices {
			var users int64
			for r, request := range requests {
				switch m := selections[r].of(i); {
				case m == faulty:
					return false
				case m == selected && request.needs > 0 && !slice.devices[i].taken && slice.devices[i].mayHaveRoom(request):
					usable[r]++
					users++
				}
			}
			if !ptr.Deref(slice.Spec.Devices[i].AllowMultipleAllocations, false) {
				users = min(users, 1)
			}
			usableByAny += users
		}
		selections = selections[len(requests):]
	}
	for r, request := range requests {
		usableByAny -= request.needs
		if usable[r] < request.needs || usableByAny < 0 {
			return true
		}
	}
	return false
}

// on returns what the search would have found on another node in the same state, but for the IDs of shares.
func (f *finding) on(devices *nodeDevices) []*resourcev1.AllocationResult {
	ids, positions := devices.ids(), f.devices
	allocations := make([]*resourcev1.AllocationResult, len(f.allocations))
	for i := range allocations {
		a := f.allocations[i].DeepCopy()
		for j := range a.Devices.Results {
			id := ids[positions[j]]
			a.Devices.Results[j].Pool, a.Devices.Results[j].Device = id.Pool.String(), id.Device.String()
		}
		positions = positions[len(a.Devices.Results):]
		if equality.Semantic.DeepEqual(a.NodeSelector, onlyNode(f.node)) {
			a.NodeSelector = onlyNode(devices.node.Name)
		}
		allocations[i] = a
	}
	return allocations
}

func onlyNode(name string) *v1.NodeSelector {
	return &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
		MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{name}}},
	}}}
}
