package devices_test

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func packing() *algorithm.Profile {
	claims := devices.NewClaims()
	claims.Packs = true
	return &algorithm.Profile{
		Predicates: []algorithm.NamedPredicate{{Name: "claims", Predicate: claims}},
		Priorities: []algorithm.WeightedPriority{{Name: "packing", Priority: devices.NewFragmentation(), Weight: 1}},
	}
}

// sharedDevices returns devices of 10 units each.
func sharedDevices(node string, count int) Object {
	return Devices(node, count).With(func(s *slice) {
		for i := range s.Spec.Devices {
			s.Spec.Devices[i].AllowMultipleAllocations = new(true)
			s.Spec.Devices[i].Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"units": {Value: resource.MustParse("10")}}
		}
	})
}

func share(name string, units int64) Object {
	return DeviceClaim(name, 1).With(func(c *claim) {
		c.Spec.Devices.Requests[0].Exactly.Capacity = &resourcev1.CapacityRequirements{
			Requests: map[resourcev1.QualifiedName]resource.Quantity{"units": *resource.NewQuantity(units, resource.DecimalSI)},
		}
	})
}

func TestPackingChoosesTheDeviceThatLeavesRoomForPendingPods(t *testing.T) {
	// The first device that fits would give 5+3 and 7, and leave no room for the last 5.
	units := []int64{5, 7, 3, 5}
	for name, tc := range map[string]struct {
		profile *algorithm.Profile
		placed  int
	}{"packing": {packing(), 4}, "first fit": {profile(), 3}} {
		c := Cluster(Node("a"), GPUs(), sharedDevices("a", 2))
		var pods []*v1.Pod
		for i, amount := range units {
			pods = append(pods, Pod(fmt.Sprint("p", i)).Uses(fmt.Sprint("c", i)).Build())
			c.Set(share(fmt.Sprint("c", i), amount).Object())
			c.Set(pods[i])
		}
		var placed int
		for _, pod := range pods {
			if placement := Must(c.Place(t.Context(), tc.profile, pod, 0)); placement.Node != "" {
				c.Reserve(algorithm.IDOf(pod), placement.Reserved)
				placed++
			}
		}
		if placed != tc.placed {
			t.Errorf("%s: %d pods were placed, want %d", name, placed, tc.placed)
		}
	}
}

func TestPackingOfExtendedResourcesChoosesTheNodeInTheSchedulerAndTheExtender(t *testing.T) {
	const gpu = "example.com/gpu"
	node := func(name string) NodeBuilder { return Node(name).Has("cpu=16," + gpu + "=4") }
	for name, tc := range map[string]struct {
		others []Object
		pod    PodBuilder
	}{
		"a whole node is kept for the pod that needs one": {
			of(node("good"), node("bad"), Pod("one").Requests(gpu+"=1").On("good"), Pod("four").Requests(gpu+"=4")),
			Pod("p").Requests(gpu + "=1"),
		},
		"devices are not stranded for lack of cpu": {
			of(node("good").Has("cpu=64"), node("bad"), Pod("train").Requests("cpu=4,"+gpu+"=1")),
			Pod("p").Requests("cpu=14"),
		},
	} {
		c := Cluster(append(tc.others, tc.pod)...)
		for seed := range uint64(8) {
			if got := Must(c.Place(t.Context(), packing(), tc.pod.Build(), seed)).Node; got != "good" {
				t.Errorf("%s: the pod goes to %s", name, got)
			}
		}
		ranks := Must(c.ScoreOffer(t.Context(), packing(), engine.Offer{Pod: tc.pod.Build(), Nodes: []string{"bad", "good"}}))
		if !slices.IsSorted(ranks) || ranks[0] == ranks[1] {
			t.Errorf("%s: the extender ranks the bad node and the good one %v", name, ranks)
		}
	}
}
