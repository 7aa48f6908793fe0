package engine_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func only(rule algorithm.Predicate) *algorithm.Profile {
	return &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Rule", Predicate: rule}}}
}

// place returns the node, or else the rejection's message.
func place(t *testing.T, c *engine.Cluster, profile *algorithm.Profile, pod PodBuilder) string {
	t.Helper()
	placement, err := c.Place(t.Context(), profile, pod.Build(), 0)
	switch {
	case err != nil:
		t.Fatal(err)
	case placement.Rejection != nil:
		return placement.Rejection.Message
	}
	return placement.Node
}

func wantPlacement(t *testing.T, c *engine.Cluster, pod PodBuilder, want string) {
	t.Helper()
	if got := place(t, c, only(predicates.Resources{}), pod); got != want {
		t.Errorf("placement = %q, want %q", got, want)
	}
}

const noCPU = "0/1 nodes are available: 1 Insufficient cpu."

func TestSetReportsOnlyChangesThatRulesCanSee(t *testing.T) {
	node := Node("a").Condition(v1.NodeReady, v1.ConditionTrue)
	pod := Pod("p").On("a").Labels("app=web").Requests("cpu=1")
	for name, tc := range map[string]struct {
		before, after Object
		want          bool
	}{
		"heartbeat": {node, node.With(func(n *v1.Node) {
			n.ResourceVersion, n.Status.Conditions[0].LastHeartbeatTime = "2", metav1.NewTime(time.Unix(5, 0))
		}), false},
		"node label":          {node, node.Labels("a=b"), true},
		"pod starts running":  {pod, pod.Phase(v1.PodRunning), false},
		"pod finishes":        {pod, pod.Phase(v1.PodSucceeded), true},
		"pod relabelled":      {pod, pod.Labels("app=db"), true},
		"pod terminating":     {pod, pod.Terminating(), true},
		"pod resized":         {pod, pod.Requests("cpu=2"), true},
		"unassigned pod":      {node, pod.On(""), false},
		"same Service":        {Service("s", "a=b"), Service("s", "a=b"), false},
		"Service selector":    {Service("s", "a=b"), Service("s", "a=c"), true},
		"Service without one": {node, Service("s", ""), false},
		"same ReplicaSet":     {ReplicaSet("r", "a=b,c=d"), ReplicaSet("r", "c=d,a=b"), false},
		"namespace label":     {Namespace("n", "a=b"), Namespace("n", "a=c"), true},
		"any other kind":      {node, Plain(&v1.ConfigMap{}), true},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Cluster(tc.before).Set(tc.after.Object()); got != tc.want {
				t.Errorf("Set() = %v, want %v", got, tc.want)
			}
		})
	}
}

func TestPodsCanComeBeforeTheirNodeAndOutliveIt(t *testing.T) {
	filler, big := Pod("filler").On("a").Requests("cpu=4"), Pod("big").Requests("cpu=1")
	c := Cluster(filler)
	wantPlacement(t, c, big, "no nodes available to schedule pods")
	c.Set(Node("a").Build())
	wantPlacement(t, c, big, noCPU)

	c.Delete(Node("a").Build())
	c.Set(Node("b").Build()) // in the slot that a had
	wantPlacement(t, c, big, "b")
	wantPlacement(t, c, big.Requests("cpu=5"), noCPU)

	c.Delete(filler.Build())
	c.Delete(Node("b").Build())
	c.Set(Node("a").Build())
	wantPlacement(t, c, big, "a")
}

func TestAssumedPodCountsOnceAndGivesWayToTheWatch(t *testing.T) {
	pod, next := Pod("p").Requests("cpu=3"), Pod("next").Requests("cpu=3")
	id := algorithm.IDOf(pod.Build())
	c := Cluster(Node("a"), Node("b"))

	c.Assume(pod.Build(), "a")
	wantPlacement(t, c, next, "b")
	c.Set(pod.On("b").Build()) // someone else bound it
	wantPlacement(t, c, next, "a")

	if c.Forget(id) || c.Assume(pod.Build(), "a") || !c.Has(id) {
		t.Error("a pod that is known to be bound was forgotten or moved")
	}
	wantPlacement(t, c, next, "a")
}

func TestForgetFreesTheRoom(t *testing.T) {
	pod := Pod("p").Requests("cpu=4")
	c := Cluster(Node("a"))
	c.Assume(pod.Build(), "a")
	wantPlacement(t, c, pod.Named("next"), noCPU)
	if !c.Forget(algorithm.IDOf(pod.Build())) {
		t.Error("Forget() = false for an assumed pod")
	}
	wantPlacement(t, c, pod.Named("next"), "a")
}

func TestHostPortsClashByAddressNotBySpelling(t *testing.T) {
	for addresses, want := range map[[2]string]bool{
		{"::", "fd00::1"}: true, {"fd00:0::1", "fd00::1"}: true, {"::", ""}: true, {"::", "10.0.0.1"}: false, {"fd00::2", "fd00::1"}: false,
	} {
		port := func(ip string) algorithm.HostPort {
			return algorithm.NewPod(Pod("p").HostPort(ip, 80).Build()).HostPorts[0]
		}
		a, b := port(addresses[0]), port(addresses[1])
		if a.Clashes(b) != want || b.Clashes(a) != want {
			t.Errorf("%q: want %t", addresses, want)
		}
	}
}
