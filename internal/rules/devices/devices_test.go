package devices_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

type (
	claim = resourcev1.ResourceClaim
	slice = resourcev1.ResourceSlice
)

func of(objects ...Object) []Object { return objects }

func profile() *algorithm.Profile {
	return &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "rule", Predicate: devices.NewClaims()}}}
}

func place(t *testing.T, c *engine.Cluster, pod PodBuilder) algorithm.Placement {
	t.Helper()
	placement, err := c.Place(t.Context(), profile(), pod.Build(), 0)
	if err != nil {
		t.Fatal(err)
	}
	c.Reserve(algorithm.IDOf(pod.Build()), placement.Reserved)
	return placement
}

// Each row counts the pods, each with a claim of its own, that one node takes before any is written.
func TestNoDeviceIsGivenOutBeyondWhatItOffers(t *testing.T) {
	amount := resource.MustParse
	one, taint := DeviceClaim("", 1), resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule}
	rule := Plain(&resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1.DeviceTaintSelector{Device: new("gpu-1")}, Taint: taint,
	}})
	tainted := Devices("a", 3).With(func(s *slice) { s.Spec.Devices[0].Taints = []resourcev1.DeviceTaint{taint} })
	shared := Devices("a", 1).With(func(s *slice) {
		s.Spec.Devices[0].AllowMultipleAllocations = new(true)
		s.Spec.Devices[0].Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: amount("10")}}
	})
	counters := Devices("a", 0).With(func(s *slice) {
		s.Name, s.Spec.Pool.ResourceSliceCount = "counters", 2
		s.Spec.SharedCounters = []resourcev1.CounterSet{{Name: "card", Counters: map[string]resourcev1.Counter{"cores": {Value: amount("4")}}}}
	})
	partitions := Devices("a", 4).With(func(s *slice) {
		s.Spec.Pool.ResourceSliceCount = 2
		for i := range s.Spec.Devices {
			cores := map[string]resourcev1.Counter{"cores": {Value: amount("2")}}
			s.Spec.Devices[i].ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: "card", Counters: cores}}
		}
	})
	request := func(change func(*resourcev1.ExactDeviceRequest)) Builder[*claim] {
		return one.With(func(c *claim) { change(c.Spec.Devices.Requests[0].Exactly) })
	}
	for name, tc := range map[string]struct {
		objects []Object
		claim   Builder[*claim]
		want    int
	}{
		"one each":                {of(Devices("a", 3)), one, 3},
		"two each":                {of(Devices("a", 3)), DeviceClaim("", 2), 1},
		"another node's":          {of(Devices("b", 3)), one, 0},
		"admin access takes none": {of(Devices("a", 1)), request(func(r *resourcev1.ExactDeviceRequest) { r.AdminAccess = new(true) }), 5},
		"taints":                  {of(tainted, rule), one, 1},
		"tolerated taints": {of(tainted, rule), request(func(r *resourcev1.ExactDeviceRequest) {
			r.Tolerations = []resourcev1.DeviceToleration{{Operator: resourcev1.DeviceTolerationOpExists}}
		}), 3},
		"partitions": {of(counters, partitions), one, 2},
		"shared capacity": {of(shared), request(func(r *resourcev1.ExactDeviceRequest) {
			r.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": amount("3")}}
		}), 3},
		"a selector": {of(Devices("a", 3)), request(func(r *resourcev1.ExactDeviceRequest) {
			r.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: `device.driver == "other.com"`}}}
		}), 0},
	} {
		t.Run(name, func(t *testing.T) {
			c, placed := Cluster(append(tc.objects, Node("a"), GPUs())...), 0
			for i := range 5 {
				name := fmt.Sprint("c", i)
				c.Set(tc.claim.With(func(c *claim) { c.Name = name }).Build())
				if place(t, c, Pod(name).Uses(name)).Node != "" {
					placed++
				}
			}
			if placed != tc.want {
				t.Errorf("%d pods were placed, want %d", placed, tc.want)
			}
		})
	}
}

func TestAPodThatCannotHaveItsDevicesIsToldWhy(t *testing.T) {
	p := Pod("p").Uses("c")
	templated := Pod("p").With(func(p *v1.Pod) {
		p.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "c", ResourceClaimTemplateName: new("t")}}
	})
	for want, tc := range map[string]struct {
		pod     PodBuilder
		objects []Object
		held    bool
	}{
		`resourceclaim "c" not found`:  {p, nil, true},
		"to be made from its template": {templated, nil, true},
		"is being deleted": {
			p, of(DeviceClaim("c", 1).With(func(c *claim) { c.DeletionTimestamp = &metav1.Time{} })), true,
		},
		"request gpu: device class gpu does not exist": {p, of(DeviceClaim("c", 1)), false},
		"1 cannot allocate all claims":                 {p, of(DeviceClaim("c", 1), GPUs()), false},
	} {
		r := place(t, Cluster(append(tc.objects, Node("a"))...), tc.pod).Rejection
		if r == nil || !strings.Contains(r.Message, want) || r.Held != tc.held {
			t.Errorf("got %+v, want %q with Held %t", r, want, tc.held)
		}
	}
	c := Cluster(Node("a"))
	c.SetServed(algorithm.ResourceClaims, false)
	if r := place(t, c, p).Rejection; r.Held || !r.Undecided || !strings.Contains(r.Message, "needs resource.k8s.io/v1") {
		t.Errorf("on a server without the API, got %+v", r)
	}
}

func TestAnAllocationInTheWayIsGivenUpOnlyIfNobodyElseHasIt(t *testing.T) {
	pod := func(name string) PodBuilder {
		return Pod(name).Uses("c").With(func(p *v1.Pod) { p.UID = types.UID(name) })
	}
	c := Cluster(Node("a"), Node("b"), GPUs(), Devices("a", 1), DeviceClaim("c", 1))
	place(t, c, pod("first"))
	if sharer := place(t, Cluster(Node("a"), Node("b"), Plain(current(c))), pod("second")); sharer.Node != "a" {
		t.Errorf("a pod that shares the claim goes to %q, want a", sharer.Node)
	}
	c.Delete(Node("a").Build())
	for name, resets := range map[string]int{"first": 1, "second": 0} {
		r := place(t, c, pod(name)).Rejection
		if !strings.Contains(r.Message, "1 resourceclaim not available on the node") || len(r.Resets) != resets {
			t.Errorf("%s gets %+v, want %d resets", name, r, resets)
		}
	}

	keeping := devices.NewClaims()
	keeping.KeepAllocations = true
	got, err := c.Place(t.Context(), &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Predicate: keeping}}}, pod("first").Build(), 0)
	if err != nil || got.Rejection.Resets != nil {
		t.Errorf("with KeepAllocations: got %+v, %v; want no reset", got.Rejection, err)
	}
}

func current(c *engine.Cluster) (now *claim) {
	c.Inspect(func(v *algorithm.View) { now = algorithm.Get[*claim](v, "default", "c") })
	return now
}

func TestBindingConditionsAreAwaited(t *testing.T) {
	slow := Devices("a", 1).With(func(s *slice) {
		s.Spec.Devices[0].BindingConditions = []string{"Attached"}
		s.Spec.Devices[0].BindingFailureConditions = []string{"Broken"}
	})
	reports := func(condition string) func(*claim) {
		return func(c *claim) {
			conditions := []metav1.Condition{{Type: condition, Status: metav1.ConditionTrue}}
			c.Status.Devices = []resourcev1.AllocatedDeviceStatus{{Driver: Driver, Pool: "a", Device: "gpu-0", Conditions: conditions}}
		}
	}
	allocatedLongAgo := func(c *claim) { c.Status.Allocation.AllocationTimestamp = &metav1.Time{} }
	for want, change := range map[string]func(*claim){
		"false <nil>": reports("Other"),
		"true <nil>":  reports("Attached"),
		"false resourceclaim c: the device gpu-0 reports Broken":         reports("Broken"),
		"false resourceclaim c: its devices were not ready within 10m0s": allocatedLongAgo,
	} {
		reserved := place(t, Cluster(Node("a"), GPUs(), slow, DeviceClaim("c", 1)), Pod("p").Uses("c")).Reserved
		change(reserved[0].(*claim))
		c := Cluster(Node("a"), Plain(reserved[0]))
		var got string
		c.Inspect(func(v *algorithm.View) { got = fmt.Sprint(devices.Ready(v, reserved)) })
		r := place(t, c, Pod("p").Uses("c")).Rejection
		resets := r != nil && r.Resets != nil
		if got != want || resets != strings.Contains(want, "resourceclaim") {
			t.Errorf("got %q, and the next attempt %+v; want %q, and a reset after a failure", got, r, want)
		}
	}
}
