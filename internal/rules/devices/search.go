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

// A searcher finds devices for one claimSet on any number of nodes. It lasts for one scheduling attempt.
type searcher struct {
	*claimSet
	view      *algorithm.View
	cache     *cel.Cache
	summaries map[*pool]*poolSummary // so that a pool which many nodes share is summarized once
}

// A poolSummary describes a pool as far as it matters to one claimSet.
type poolSummary struct {
	selections []*selection // by slice, and then by request
	// key covers everything that the allocator's choice depends on besides the pool's layout.
	key digest.Sum
	err error
	// selectorSteps is the work that the allocator may spend on selectors, beyond usualSelectorSteps.
	selectorSteps int64
}

// A search runs Kubernetes' allocator for one claimSet on one node. Its result is shared by all the claims and nodes
// that would look the same to the allocator.
type search struct {
	claimSet      *claimSet
	devices       *nodeDevices
	cache         *cel.Cache
	selections    []*selection // those of the summaries of all the node's pools
	selectorSteps int64
}

// A searchResult is the outcome of a search, on the node where it was first run.
type searchResult struct {
	allocations []resourcev1.AllocationResult // one for each claim, or none
	err         error

	node    string
	devices []int // where each of the allocations' devices is among the node's, in order
}

type searchKey digest.Sum

// find returns the allocations for a node's devices. It returns an error if the allocator fails, or if the search is
// unfinished or took too many steps.
func (s *searcher) find(devices *nodeDevices) (*searchResult, error) {
	one := &search{claimSet: s.claimSet, devices: devices, cache: s.cache}
	key := digest.NewBuilder(128)
	key.Digest(s.keyWithoutSelectors)
	key.Digest(devices.layout)
	var failure error
	for _, pool := range devices.pools {
		p := s.summaryOf(pool)
		key.Digest(p.key)
		one.selections = append(one.selections, p.selections...)
		one.selectorSteps += p.selectorSteps
		failure = errors.Join(failure, p.err)
	}
	if failure != nil {
		return nil, failure
	}

	found, err := algorithm.Compute(s.view, searchKey(key.Sum()), one.run)
	if err == nil && found.err != nil {
		// The text of a shared error may name another claim or another node's device, so search again under a key of our own.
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

func (s *searcher) summaryOf(pool *pool) *poolSummary {
	if p := s.summaries[pool]; p != nil {
		return p
	}
	p := &poolSummary{}
	key := digest.NewBuilder(64)
	for i := range pool.slices {
		slice := &pool.slices[i]
		for _, r := range s.requests {
			selection, err := selectionOf(s.view, s.cache, r.selectors, slice)
			p.err = errors.Join(p.err, err) // carry on, so that the engine learns of all the slow work at once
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
	p.selectorSteps = max(0, p.selectorSteps) / usualCost * usualCost // rounded down, so that more nodes share a key
	key.Int(p.selectorSteps)
	p.key = key.Sum()
	s.summaries[pool] = p
	return p
}

const (
	// setUpSteps is the cost of the allocator reading a node's slices.
	setUpSteps = 200
	// trySteps is the cost of trying one device. The allocator also scans the other devices, which costs lookSteps for
	// each, up to the number that fit in one slice.
	trySteps, lookSteps = 12, 2
	// usualSelectorSteps is the cost of selectors that is free for each device, since the allocator mostly stops long
	// before the last one.
	usualSelectorSteps = 150
)

func (s *search) run(steps *algorithm.Steps) *searchResult {
	if !steps.Take(setUpSteps + s.selectorSteps) {
		return nil
	}
	ids := s.devices.ids()
	mustFail := !s.claimSet.wantsAll && s.hasTooFewDevices() // a request for all devices may give an error instead
	ctx := &countingContext{Context: logr.NewContext(context.Background(), logr.Discard()), takeStep: func() bool {
		return !mustFail && steps.Take(trySteps+lookSteps*int64(min(len(ids), resourcev1.ResourceSliceMaxDevices)))
	}}

	// A search that must fail is still started, because the allocator validates the claims first.
	found := &searchResult{node: s.devices.node.Name}
	allocations, err := s.allocate(ctx)
	switch {
	case ctx.ended, errors.Is(err, structured.ErrFailedAllocationOnNode):
	case err != nil:
		found.err = err
	case len(allocations) == len(s.claimSet.claims):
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
	allocator, err := structured.NewAllocator(ctx, features(), inUse, s.claimSet.classes, published, s.cache)
	if err != nil {
		return nil, err
	}
	return allocator.Allocate(ctx, s.devices.node, s.claimSet.claims)
}

// features returns the allocator features that are on by default in some release. Enabling them all is safe, since an
// API server that has one off stores none of its fields.
func features() structured.Features {
	return structured.Features{
		AdminAccess: true, PrioritizedList: true, DeviceTaints: true, PartitionableDevices: true,
		ConsumableCapacity: true, DeviceBindingAndStatus: true, FractionalCapacityRange: true,
	}
}

// A countingContext limits the allocator to a number of steps. It relies on the allocator calling Err once for each
// device that it tries.
type countingContext struct {
	context.Context
	takeStep func() bool
	ended    bool
}

func (c *countingContext) Err() error {
	c.ended = c.ended || !c.takeStep()
	if c.ended {
		return context.Canceled
	}
	return nil
}

// hasTooFewDevices reports whether counting shows that the search must fail. To find
// that 31 free devices are too few for 32, the allocator would try all their subsets.
func (s *search) hasTooFewDevices() bool {
	requests := s.claimSet.requests
	usable := make([]int64, len(requests)) // devices, by request
	var usableByAny int64                  // a device that can be shared counts once for each request
	selections := s.selections
	for slice := range s.devices.slices() {
		for i := range slice.devices {
			users, ok := countUsers(slice, i, requests, selections, usable)
			if !ok {
				return false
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

// countUsers returns how many requests could use device i of the slice at the same time. It adds 1 to
// usable for each request that could use it. It returns false if a selector failed on the device.
func countUsers(s *slice, i int, requests []request, selections []*selection, usable []int64) (users int64, ok bool) {
	device := &s.devices[i]
	for r, request := range requests {
		m := selections[r].of(i)
		if m == selectorFailed {
			return 0, false
		}
		if m == selected && request.needs > 0 && !device.taken && device.mayHaveRoom(request) {
			usable[r]++
			users++
		}
	}
	if !ptr.Deref(s.Spec.Devices[i].AllowMultipleAllocations, false) {
		users = min(users, 1)
	}
	return users, true
}

// on translates the allocations to another node that shares this result. The caller must give the shares new IDs.
func (f *searchResult) on(devices *nodeDevices) []*resourcev1.AllocationResult {
	ids := devices.ids()
	positions := f.devices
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
