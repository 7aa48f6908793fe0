package devices

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const gpu = "example.com/gpu"

func providing(name string) Builder[*resourcev1.DeviceClass] {
	return GPUs().With(func(c *resourcev1.DeviceClass) { c.Name, c.Spec.ExtendedResourceName = name, new(gpu) })
}

func placeExtended(t *testing.T, c *engine.Cluster, pod *v1.Pod) algorithm.Placement {
	t.Helper()
	rules := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
		{Name: "resources", Predicate: predicates.Resources{}},
		{Name: "devices", Predicate: NewClaims()},
	}}
	return Must(c.Place(t.Context(), rules, pod, 0))
}

func TestInitContainersBorrowTheDevicesOfLaterContainers(t *testing.T) {
	wants := func(n int) string { return fmt.Sprint(gpu, "=", n) }
	for name, tc := range map[string]struct {
		pod  PodBuilder
		want []string // each request with its count, and then each container with a request
	}{
		"one container": {Pod("p").Requests("cpu=1," + wants(2)), []string{"container-0-request-1 2", "0 container-0-request-1"}},
		"a smaller init": {
			Pod("p").Requests(wants(2)).Init(wants(1)),
			[]string{"container-1-request-0 2", "0 container-1-request-0", "1 container-1-request-0"},
		},
		"a sidecar first": {
			Pod("p").Sidecar(wants(1)).Init(wants(1)),
			[]string{"container-0-request-0 1", "container-1-request-0 1", "0 container-0-request-0", "1 container-1-request-0"},
		},
		"two larger inits": {Pod("p").Requests(wants(1)).Init(wants(2)).Init(wants(4)), []string{
			"container-2-request-0 1", "container-1-request-0 3",
			"0 container-2-request-0", "1 container-2-request-0", "2 container-2-request-0", "0 container-1-request-0", "1 container-1-request-0",
		}},
	} {
		pod := tc.pod.Build()
		for i := range pod.Spec.InitContainers {
			pod.Spec.InitContainers[i].Name = fmt.Sprint(i)
		}
		pod.Spec.Containers[0].Name = fmt.Sprint(len(pod.Spec.InitContainers))
		requests, uses := requestsFor(pod, gpu, "gpu", true)
		var got []string
		var total int64
		for _, r := range requests {
			got = append(got, fmt.Sprint(r.Name, " ", r.Exactly.Count))
			total += r.Exactly.Count
		}
		for _, use := range uses {
			got = append(got, use.ContainerName+" "+use.RequestName)
		}
		spec := resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: requests}}
		status := ExtendedStatus(pod, &resourcev1.ResourceClaim{Spec: spec})
		if diff := cmp.Diff(uses, status.RequestMappings); diff != "" {
			t.Errorf("%s: the kubelet is told otherwise:\n%s", name, diff)
		}
		if diff := cmp.Diff(tc.want, got); diff != "" || total != algorithm.NewPod(pod).Request(gpu) {
			t.Errorf("%s: %d devices in all (-want +got):\n%s", name, total, diff)
		}
	}
}

func TestWhichClassProvidesAnExtendedResource(t *testing.T) {
	newer := providing("newer").With(func(c *resourcev1.DeviceClass) { c.CreationTimestamp = metav1.Unix(1, 0) })
	const implicit = resourcev1.ResourceDeviceClassPrefix + "gpu"
	for name, tc := range map[string]struct {
		classes        []Object
		release        uint
		resource, want string
	}{
		"the newest":                    {[]Object{providing("a"), newer, providing("z")}, 36, gpu, "newer"},
		"the first of the same age":     {[]Object{providing("z"), providing("a")}, 34, gpu, "a"},
		"none names it":                 {[]Object{GPUs()}, 36, gpu, ""},
		"its own name":                  {[]Object{GPUs()}, 36, implicit, "gpu"},
		"its own name, on an older one": {[]Object{GPUs()}, 35, implicit, ""},
		"its own name, behind the gate": {[]Object{GPUs(), providing("a")}, 35, implicit, "gpu"},
	} {
		c := Cluster(append(tc.classes, Node("a"), Devices("a", 1))...)
		c.SetRelease(tc.release)
		got := ""
		if p := placeExtended(t, c, Pod("p").Requests(tc.resource+"=1").Build()); p.Node != "" {
			got = p.Reserved[0].(*resourcev1.ResourceClaim).Spec.Devices.Requests[0].Exactly.DeviceClassName
		}
		if got != tc.want {
			t.Errorf("%s: the class is %q, want %q", name, got, tc.want)
		}
	}
}

func TestAClaimFromAnEarlierAttemptIsKeptOnlyIfTheKubeletCanUseIt(t *testing.T) {
	pod := Pod("p").Requests(gpu + "=1").Build()
	c := Cluster(Node("a"), Devices("a", 1), providing("gpu"))
	left := placeExtended(t, c, pod).Reserved[0].(*resourcev1.ResourceClaim)
	c.Set(left)

	told := pod.DeepCopy()
	told.Status.ExtendedResourceClaimStatus = ExtendedStatus(pod, left)
	if p := placeExtended(t, c, told); p.Node != "a" || len(p.Reserved) != 1 || p.Reserved[0].GetName() != left.Name {
		t.Errorf("a pod whose status names the claim gets %+v, want that claim", p)
	}

	resets := placeExtended(t, c, pod).Rejection.Resets
	if len(resets) != 1 || resets[0].GetDeletionTimestamp() == nil {
		t.Fatalf("a pod whose status does not name it gets the resets %v, want its deletion", resets)
	}
	c.Set(resets[0])
	if p := placeExtended(t, c, pod); p.Node != "a" || p.Reserved[0].GetName() == left.Name {
		t.Errorf("after that it gets %+v, want a new claim", p)
	}
}
