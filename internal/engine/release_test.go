package engine_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// One cluster goes from release to release, as on an upgrade, so no answer may be kept from the last.
func TestRulesFollowTheRelease(t *testing.T) {
	of := func(objects ...Object) []Object { return objects }
	resources := func(text string) *v1.ResourceRequirements { return &v1.ResourceRequirements{Requests: Resources(text)} }
	swapping := Pod("swapping").Requests("cpu=2").Sidecar("cpu=1").On("a").With(func(p *v1.Pod) {
		p.Status.ContainerStatuses = []v1.ContainerStatus{{Name: p.Spec.Containers[0].Name, Resources: resources("cpu=1")}}
		p.Status.InitContainerStatuses = []v1.ContainerStatus{{Name: p.Spec.InitContainers[0].Name, Resources: resources("cpu=2")}}
	})
	shrinking := Pod("shrinking").On("a").With(func(p *v1.Pod) {
		p.Spec.Resources, p.Status.Resources, p.Status.AllocatedResources = resources("cpu=1"), resources("cpu=3"), Resources("cpu=3")
	})
	elsewhere := Term(v1.LabelHostname, "app=db")
	elsewhere.NamespaceSelector = Selector("team notin (red)")
	fastOrAny := DeviceClaim("c", 1).With(func(c *resourcev1.ResourceClaim) {
		c.Spec.Devices.Requests[0] = resourcev1.DeviceRequest{Name: "gpu"}
		for _, count := range []int64{2, 1} {
			c.Spec.Devices.Requests[0].FirstAvailable = append(c.Spec.Devices.Requests[0].FirstAvailable, resourcev1.DeviceSubRequest{
				Name: fmt.Sprint("of-", count), DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count,
			})
		}
	})
	numeric := Node("a").With(func(n *v1.Node) {
		n.Spec.Taints = []v1.Taint{{Key: "sla", Value: "950", Effect: v1.TaintEffectNoSchedule}}
	})

	for name, tc := range map[string]struct {
		profile *algorithm.Profile
		pod     PodBuilder
		objects []Object
		want    [4]string // the scores of a and b, or "no", in 1.34 to 1.37
	}{
		"a resize by container, then by pod": {
			only(predicates.Resources{}), Pod("p").Requests("cpu=1"), of(swapping), [4]string{"no 0", "no 0", "no 0", "0 0"},
		},
		"a pod-level resize": {
			only(predicates.Resources{}), Pod("p").Requests("cpu=2"), of(shrinking), [4]string{"no 0", "no 0", "no 0", "no 0"},
		},
		"a toleration with Gt": {only(predicates.Taints{}), Pod("p").With(func(p *v1.Pod) {
			p.Spec.Tolerations = []v1.Toleration{{Key: "sla", Operator: v1.TolerationOpGt, Value: "900"}}
		}), of(numeric), [4]string{"0 0", "0 0", "0 0", "0 0"}},
		"a lone NotIn": {
			only(predicates.PodAffinity{}), Pod("p").Avoids(Required, elsewhere),
			of(Namespace("red", "team=red"), Pod("db").In("red").Labels("app=db").On("a")),
			[4]string{"no 0", "no 0", "no 0", "0 0"},
		},
		"balance": {
			scoredBy(priorities.Balanced{}), Pod("p").Requests("cpu=2"),
			of(Node("a").Has("memory=8Gi"), Pod("q").Requests("memory=4Gi").On("a")),
			[4]string{"100 75", "100 75", "87 62", "87 62"},
		},
		"image volumes": {
			scoredBy(priorities.ImageLocality{}), Pod("p").Volume("model", v1.VolumeSource{Image: &v1.ImageVolumeSource{Reference: "model:1"}}),
			of(Node("a").Image("model:1", 2000)),
			[4]string{"0 0", "0 0", "100 0", "49 0"},
		},
		"device choices": {
			scoredBy(devices.NewChoices()), Pod("p").Uses("c"), of(GPUs(), Devices("a", 1), Devices("b", 2), fastOrAny),
			[4]string{"0 0", "87 100", "87 100", "87 100"},
		},
		"storage capacity": {
			scoredBy(volumes.SpareCapacity{}), Pod("p").Mounts("c"),
			of(TrackingDriver(), Class("x", Driver), Claim("c", "x", "1Gi"),
				Capacity("a", "x", "2Gi", v1.LabelHostname+"=a"), Capacity("b", "x", "10Gi", v1.LabelHostname+"=b")),
			[4]string{"0 0", "0 0", "0 0", "50 90"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := Cluster(append(of(Node("a"), Node("b")), tc.objects...)...)
			var got [4]string
			for i := range got {
				c.SetRelease(uint(34 + i))
				for range 2 { // the second time, answers are kept
					got[i] = summarizeNodes(Must(c.Explain(t.Context(), tc.profile, tc.pod.Build(), 0)).Nodes)
				}
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func summarizeNodes(nodes []algorithm.NodeReport) string {
	var words []string
	for _, n := range nodes {
		if n.Refusals != nil {
			words = append(words, "no")
		} else {
			words = append(words, fmt.Sprint(n.Total))
		}
	}
	return strings.Join(words, " ")
}

func TestDerivedValuesFollowTheRelease(t *testing.T) {
	type key struct{}
	cluster := engine.NewCluster(clock.RealClock{})
	cluster.Set(Node("a").Build())
	for _, minor := range []uint{22, 37} {
		cluster.SetRelease(minor)
		cluster.Inspect(func(v *algorithm.View) {
			derive := algorithm.Derive(v, algorithm.NodeObject(key{}), func(*algorithm.Node) algorithm.Behaviour { return v.Behaviour() })
			if derive(v.Node("a")) != engine.BehaviourOf(minor) {
				t.Errorf("on 1.%d, the value is that of another release", minor)
			}
		})
	}
}
