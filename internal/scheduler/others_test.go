package scheduler

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-scheduler/berth/algorithm"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const full = "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."

func theirs(pod PodBuilder) PodBuilder {
	return pod.With(func(p *v1.Pod) { p.Spec.SchedulerName = v1.DefaultSchedulerName })
}

// review shows the webhook a Binding to the node a, and returns its refusal.
func (api *server) review(name string) string {
	api.t.Helper()
	refusal, err := api.s.AdmitBinding(api.t.Context(), algorithm.IDOf(api.pod(name)), "a")
	if err != nil {
		api.t.Fatal(err)
	}
	return refusal
}

func TestAnotherSchedulerIsRefusedOnlyTheRoomThatThisOneHasPromised(t *testing.T) {
	shy := func(name string) PodBuilder {
		return Pod(name).Labels("app=db").Avoids(Required, Term(v1.LabelTopologyZone, "app=db"))
	}
	for name, tc := range map[string]struct {
		there, bound PodBuilder
		want         string
	}{
		"room that is promised":        {whole("p"), whole("q"), "Insufficient cpu"},
		"room that is taken":           {whole("p").On("a"), whole("q"), "Insufficient cpu"},
		"a zone that is promised":      {shy("p").Requests("memory=1Ti"), shy("q"), "node(s) didn't match pod anti-affinity rules"},
		"room that is taken, and more": {whole("p").On("a"), Pod("q").Requests("cpu=4,example.com/ignored=1"), "Insufficient cpu"},
		"room that is left":            {Pod("p").Requests("cpu=1").On("a"), Pod("q").Requests("cpu=3"), ""},
		"room that its own pods have":  {theirs(whole("p")).On("a"), whole("q"), ""},
		"room that no node has":        {Pod("p").Requests("cpu=1").On("a"), Pod("q").Requests("cpu=9"), ""},
		"a pod of kube-system":         {whole("p").On("a"), whole("q").In("kube-system"), ""},
		"a pod of berth itself":        {whole("p").On("a"), whole("q").Labels("app.kubernetes.io/name=berth"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.onBind = func(int, string) error { return errBroken } // so that the room stays a promise
				api.start(Node("a").Zone("x"), Node("b").Zone("x").Has("cpu=1,memory=1Ti"), tc.there, theirs(tc.bound))
				equal(api.t, "refusal", api.review("q"), tc.want)
			})
		})
	}
}

func TestPromisedRoomIsKeptFromASchedulerThatKnowsOfMoreDeletions(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(int, string) error { return errBroken }
		api.start(Node("a"), theirs(Pod("gone").Requests("cpu=2").On("a")), Pod("p").Requests("cpu=2"), theirs(whole("q")))
		equal(api.t, "refusal", api.review("q"), "Insufficient cpu")
	})
}

func TestABindingThatWasLetThroughCountsUntilItCannotLand(t *testing.T) {
	for name, watchLags := range map[string]bool{"with the pod known": false, "before the watch has brought the pod": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.start(Node("a"))
				api.hold(&api.unassigned, watchLags)
				api.create(theirs(whole("other")))
				equal(api.t, "refusal", api.review("other"), "")
				api.hold(&api.unassigned, false)

				api.create(whole("p"))
				api.pass(59 * time.Second)
				api.want("p", full)
				api.pass(2 * time.Second)
				api.want("p", "a")
				api.want("other", "")
			})
		})
	}
}

func TestABindingThatWasLetThroughCountsOnceItHasLanded(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"), theirs(whole("other")))
		api.hold(&api.assigned, true)
		api.review("other")
		equal(api.t, "landing", api.land(algorithm.IDOf(api.pod("other")), "a"), nil)
		api.create(whole("p"))
		api.pass(5 * time.Minute)
		api.want("p", full)
		api.hold(&api.assigned, false)
		api.wantTracked(1)
		api.remove("other")
		api.pass(time.Second)
		api.want("p", "a")
	})
}

func TestRoomIsKeptForAnotherSchedulersNominatedPod(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"), theirs(whole("other")).With(func(p *v1.Pod) { p.Status.NominatedNodeName = "a" }), whole("p"))
		api.want("p", full)
		api.edit("other", func(p *v1.Pod) { p.Status.NominatedNodeName = "" })
		api.pass(time.Second)
		api.want("p", "a")
		api.want("other", "")
	})
}

func TestAnAllocationThatWasLetThroughKeepsItsDeviceFromOthers(t *testing.T) {
	allocated := func(name string) *resourcev1.ResourceClaim {
		claim := DeviceClaim(name, 1).Build()
		claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{
			Results: []resourcev1.DeviceRequestAllocationResult{{Request: "gpu", Driver: Driver, Pool: "a", Device: "gpu-0"}},
		}}
		return claim
	}
	scenario(t, func(api *server) {
		api.start(Node("a"), GPUs(), Devices("a", 1), DeviceClaim("ours", 1))
		equal(api.t, "the first refusal", api.s.AdmitAllocation(allocated("theirs")), "")
		api.create(Pod("p").Uses("ours"))
		api.want("p", "Unschedulable: 0/1 nodes are available: 1 cannot allocate all claims.")

		api.pass(61 * time.Second) // it was never written
		api.want("p", "a")
		equal(api.t, "the second refusal", api.s.AdmitAllocation(allocated("theirs")),
			"the device example.com/a/gpu-0 has been given to another claim")
	})
}
