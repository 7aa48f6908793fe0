package devices_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

var allocatorSeeds = flag.Uint64("allocator.seeds", 20, "how many seeds TestSharedSearchesEqualTheAllocatorsOwn tries")

// An oracle is Kubernetes' allocator, given every slice and every allocation in the cluster.
type oracle struct {
	class     *resourcev1.DeviceClass
	slices    []*slice
	allocated []*claim
	selectors *cel.Cache
}

func (o *oracle) List() ([]*resourcev1.DeviceClass, error) {
	return []*resourcev1.DeviceClass{o.class}, nil
}
func (o *oracle) Get(string) (*resourcev1.DeviceClass, error) { return o.class, nil }

func (o *oracle) allocate(t *testing.T, node *v1.Node, claims []*claim) ([]resourcev1.AllocationResult, error) {
	inUse := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, c := range o.allocated {
		for _, r := range c.Status.Allocation.Devices.Results {
			id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device)
			switch {
			case r.AdminAccess != nil:
			case r.ShareID == nil:
				inUse.AllocatedDevices.Insert(id)
			case inUse.AllocatedSharedDeviceIDs.Has(structured.MakeSharedDeviceID(id, r.ShareID)):
				t.Fatalf("two shares of %s have the ID %s", id, *r.ShareID)
			default:
				inUse.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, r.ShareID))
				inUse.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, r.ConsumedCapacity))
			}
		}
	}
	features := structured.Features{
		AdminAccess: true, PrioritizedList: true, DeviceTaints: true,
		PartitionableDevices: true, ConsumableCapacity: true, DeviceBindingAndStatus: true,
	}
	allocator := Must(structured.NewAllocator(t.Context(), features, inUse, o, o.slices, o.selectors))
	results, err := allocator.Allocate(t.Context(), node, claims)
	if errors.Is(err, structured.ErrFailedAllocationOnNode) {
		return nil, nil
	}
	return results, err
}

// As random claims come and go, each node must give what the allocator gives when
// it is run for that node alone: the same devices, the same refusal or the same error.
func TestSharedSearchesEqualTheAllocatorsOwn(t *testing.T) {
	rules := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
		{Predicate: predicates.NamedNodes{}},
		{Name: "devices", Predicate: devices.NewClaims()},
	}}
	selectors := cel.NewCache(100, cel.Features{EnableConsumableCapacity: true})
	for seed := range *allocatorSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			c := newComparison(NewRandom(seed, 8), rules, selectors)
			for step := range 40 {
				c.addPod(t, step)
				c.maybeDeleteClaim()
			}
		})
	}
}

// A comparison keeps a random cluster and an oracle in the same state.
type comparison struct {
	random  Random
	rules   *algorithm.Profile
	cluster *engine.Cluster
	oracle  *oracle
	nodes   []*v1.Node
}

func newComparison(r Random, rules *algorithm.Profile, selectors *cel.Cache) *comparison {
	o := &oracle{class: r.DeviceClass(), selectors: selectors}
	c := &comparison{random: r, rules: rules, cluster: Cluster(Plain(o.class)), oracle: o}
	for i := range r.Nodes {
		node := Node(fmt.Sprint("n", i)).Zone(Pick(r, "a", "b", "c")).Build()
		c.nodes = append(c.nodes, node)
		o.slices = append(o.slices, r.Slices(node.Name)...)
		c.cluster.Set(node)
	}
	for _, s := range o.slices {
		c.cluster.Set(s)
	}
	return c
}

// addPod tries a pod with random claims on every node, and allocates them on one of the nodes where they fit.
func (c *comparison) addPod(t *testing.T, step int) {
	pod := Pod(fmt.Sprint("p", step))
	var claims []*claim
	for i := range Pick(c.random, 1, 1, 1, 2) {
		claims = append(claims, c.random.DeviceClaim(fmt.Sprint("c", step, "-", i)))
		c.cluster.Set(claims[i])
		pod = pod.Uses(claims[i].Name)
	}
	var choices [][]*claim
	for _, node := range c.nodes {
		if reserved := c.compareOn(t, step, node, pod, claims); reserved != nil {
			choices = append(choices, reserved)
		}
	}
	if choices == nil {
		return
	}
	for _, allocated := range Pick(c.random, choices...) {
		c.oracle.allocated = append(c.oracle.allocated, allocated)
		c.cluster.Set(allocated)
	}
}

// compareOn fails the test unless berth and the oracle agree about one node. It returns the claims that berth reserves there.
func (c *comparison) compareOn(t *testing.T, step int, node *v1.Node, pod PodBuilder, claims []*claim) (reserved []*claim) {
	want, wantErr := c.oracle.allocate(t, node, claims)
	placement, err := c.cluster.Place(t.Context(), c.rules, onlyOn(pod, node.Name).Build(), 0)
	if (err == nil) != (wantErr == nil) || err != nil && !strings.HasSuffix(err.Error(), wantErr.Error()) {
		t.Fatalf("step %d, on %s: the error is %v, want %v", step, node.Name, err, wantErr)
	}
	var got []resourcev1.AllocationResult
	for _, obj := range placement.Reserved {
		got = append(got, *obj.(*claim).Status.Allocation)
		reserved = append(reserved, obj.(*claim))
	}
	alike := cmp.Options{
		cmpopts.IgnoreFields(resourcev1.AllocationResult{}, "AllocationTimestamp"), cmpopts.EquateEmpty(),
		cmp.Comparer(func(a, b *types.UID) bool { return (a == nil) == (b == nil) }),
		cmp.Comparer(func(a, b resource.Quantity) bool { return a.Equal(b) }),
	}
	if diff := cmp.Diff(want, got, alike); diff != "" {
		t.Fatalf("step %d, on %s (-allocator +berth):\n%s", step, node.Name, diff)
	}
	return reserved
}

func (c *comparison) maybeDeleteClaim() {
	o := c.oracle
	if len(o.allocated) > 0 && c.random.OneIn(3) {
		i := c.random.IntN(len(o.allocated))
		c.cluster.Delete(o.allocated[i])
		o.allocated = slices.Delete(o.allocated, i, i+1)
	}
}

func onlyOn(pod PodBuilder, node string) PodBuilder {
	name := v1.NodeSelectorRequirement{Key: "metadata.name", Operator: v1.NodeSelectorOpIn, Values: []string{node}}
	return pod.NodeAffinity(Required, v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{name}})
}

// placeCountingSlowWork places a pod, and counts how often slow work was left to do outside the lock.
func placeCountingSlowWork(t *testing.T, c *engine.Cluster, pod PodBuilder) (placement algorithm.Placement, advances int) {
	t.Helper()
	ctx := engine.OnSlowWork(t.Context(), nil, func(b *engine.SlowWork) error {
		for more := true; more; advances++ {
			c.Size() // which takes the lock
			more = b.Advance()
		}
		return nil
	})
	return Must(c.Place(ctx, profile(), pod.Build(), 0)), advances
}

func TestNodesWhoseDevicesDifferOnlyInNamesAndUnreadAttributesShareALongSearch(t *testing.T) {
	advancesOn := func(nodes int) int {
		c := Cluster(GPUs())
		for i := range nodes {
			name := fmt.Sprint("n", i)
			puzzle, claim := Puzzle(name, "c", 12, true)
			c.Set(claim.Build())
			c.Set(Node(name).Build())
			c.Set(puzzle.With(func(s *slice) {
				for j := range s.Spec.Devices {
					s.Spec.Devices[j].Name += name
					s.Spec.Devices[j].Attributes["serial"] = resourcev1.DeviceAttribute{StringValue: &s.Spec.Devices[j].Name}
				}
			}).Build())
		}
		placement, advances := placeCountingSlowWork(t, c, Pod("p").Uses("c"))
		device := placement.Reserved[0].(*claim).Status.Allocation.Devices.Results[0]
		if device.Pool != placement.Node || device.Device != "gpu-2"+placement.Node {
			t.Errorf("on %s the first device is %s of %s", placement.Node, device.Device, device.Pool)
		}
		return advances
	}
	one, many := advancesOn(1), advancesOn(30)
	if one == 0 || many != one {
		t.Errorf("the search took %d turns outside the lock for one node, and %d for 30", one, many)
	}
}

func TestASearchThatCannotFinishLeavesTheNodeUndecided(t *testing.T) {
	t.Parallel()
	endless, claim := Puzzle("a", "c", 40, false)
	c := Cluster(Node("a"), Node("b"), GPUs(), endless, claim, Pod("low").On("b"))
	pod := Pod("p").Uses("c").Priority(1)
	placement, _ := placeCountingSlowWork(t, c, pod)
	const want = "0/2 nodes are available: 1 cannot allocate all claims, 1 node(s) took too many steps to search for devices."
	if r := placement.Rejection; !r.Undecided || r.Message != want {
		t.Errorf("got %+v", r)
	}

	c.Set(Devices("b", 22).With(func(s *slice) {
		for i := range s.Spec.Devices {
			s.Spec.Devices[i].Attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"socket": {IntValue: new(int64(0))}}
		}
	}).Build())
	if placement, advances := placeCountingSlowWork(t, c, pod); placement.Node != "b" || advances != 0 {
		t.Errorf("with an easy node, got %+v after %d more turns; want b at once", placement, advances)
	}
}

func TestTooFewDevicesAreCountedAndNotSearched(t *testing.T) {
	twoRequests := DeviceClaim("c", 16).With(func(c *claim) {
		more := resourcev1.DeviceRequest{Name: "more", Exactly: c.Spec.Devices.Requests[0].Exactly}
		c.Spec.Devices.Requests = append(c.Spec.Devices.Requests, more)
	})
	for _, claim := range of(DeviceClaim("c", 32), twoRequests) {
		placement, advances := placeCountingSlowWork(t, Cluster(Node("a"), GPUs(), Devices("a", 31), claim), Pod("p").Uses("c"))
		if r := placement.Rejection; r.Undecided || advances != 0 {
			t.Errorf("got %+v after %d turns, want a refusal at once", r, advances)
		}
	}
}

func TestASlowSelectorIsEvaluatedOutsideTheLock(t *testing.T) {
	const ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	slow := DeviceClaim("c", 1).With(func(c *claim) {
		const threeLoops = ten + ".all(a, " + ten + ".all(b, " + ten + ".all(c, a + b + c >= size(%s))))"
		c.Spec.Devices.Requests[0].Exactly.Selectors = DeviceSelector(threeLoops)
	})
	placement, advances := placeCountingSlowWork(t, Cluster(Node("a"), GPUs(), Devices("a", 1), slow), Pod("p").Uses("c"))
	if placement.Node != "a" || advances == 0 {
		t.Errorf("got %+v after %d turns outside the lock", placement, advances)
	}
}

func TestASearchIsChargedForSelectorsThatAreSlowOnlyTogether(t *testing.T) {
	many := DeviceClaim("c", 1).With(func(c *claim) {
		c.Spec.Devices.Requests[0].Exactly.Selectors = slices.Repeat(DeviceSelector("size(%s) == 0"), 32)
	})
	c := Cluster(Node("a"), GPUs(), Devices("a", 128), many)
	rounds := 0
	ctx := engine.OnSlowWork(t.Context(), nil, func(b *engine.SlowWork) error {
		rounds++
		return b.Finish(t.Context())
	})
	if placement := Must(c.Place(ctx, profile(), Pod("p").Uses("c").Build(), 0)); placement.Node != "a" || rounds != 2 {
		t.Errorf("got %+v after %d rounds of slow work; want one for the selectors, and one for the search", placement, rounds)
	}
}
