package factory_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// deafTo keeps the watches whose path and query have some text from ever delivering.
func deafTo(text string) interceptor {
	return func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if query := r.URL.Query(); !query.Has("watch") || !strings.Contains(r.URL.Path+query.Get("fieldSelector"), text) {
			return send()
		} else if query.Has("sendInitialEvents") {
			return reply(http.StatusUnprocessableEntity)
		}
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
}

func eachDeviceOnce(t *testing.T, c *testcluster.Cluster) {
	const nodes, each = 4, 5
	c.Create(t, GPUs())
	for i := range nodes * each {
		if name := fmt.Sprint("n", i); i < nodes {
			c.Create(t, Node(name), Devices(name, each))
		}
		c.Create(t, DeviceClaim(fmt.Sprint("c", i), 1), Pod(fmt.Sprint("p", i)).Uses(fmt.Sprint("c", i)))
	}
	c.Create(t, DeviceClaim("extra", 1), Pod("z").Uses("extra").Priority(-1))
	scheduleThrough(t, c, deafTo("resourceclaims"))
	c.Await(t, "z", "Unschedulable: 0/4 nodes are available: 4 cannot allocate all claims.")

	var devices []string
	for i := range nodes * each {
		name := fmt.Sprint("p", i)
		testcluster.Eventually(t, name+" to be bound", func() bool { return c.Pod(t, name).Spec.NodeName != "" })
		claim, err := c.Client.ResourceV1().ResourceClaims("default").Get(t.Context(), fmt.Sprint("c", i), metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		pod, device := c.Pod(t, name), claim.Status.Allocation.Devices.Results[0]
		equal(t, "claim of "+name,
			[]string{device.Pool, string(claim.Status.ReservedFor[0].UID), claim.Finalizers[0]},
			[]string{pod.Spec.NodeName, string(pod.UID), resourcev1.Finalizer})
		devices = append(devices, device.Pool+device.Device)
	}
	slices.Sort(devices)
	equal(t, "distinct devices", len(slices.Compact(devices)), nodes*each)
}

func provisionedThenRecreated(t *testing.T, c *testcluster.Cluster) {
	claims := c.Client.CoreV1().PersistentVolumeClaims("default")
	patch := func(text string) {
		if _, err := claims.Patch(t.Context(), "data", types.MergePatchType, []byte(text), metav1.PatchOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	awaitSelected := func() (node string) {
		testcluster.Eventually(t, "a selected node", func() bool {
			claim, err := claims.Get(t.Context(), "data", metav1.GetOptions{})
			node = claim.Annotations[volume.AnnSelectedNode]
			return err == nil && node != ""
		})
		return node
	}
	claim, pod := Claim("data", "made", "1Gi"), Pod("db").Mounts("data").Requests("cpu=1")
	c.Create(t, Node("a").Has("cpu=64"), Node("b"), Class("made", Driver), claim, pod)
	schedule(t, c.Client, quietly(), `{}`)
	equal(t, "first choice", awaitSelected(), "a")
	testcluster.Eventually(t, "the nomination", func() bool { return c.Pod(t, "db").Status.NominatedNodeName == "a" })

	// The provisioner asks for another try, and then makes the volume.
	c.Delete(t, Node("a"))
	patch(`{"metadata": {"annotations": {"` + volume.AnnSelectedNode + `": null}}}`)
	testcluster.Eventually(t, "the other node", func() bool { return awaitSelected() == "b" })
	c.Create(t, Volume("made-on-b", "made", "1Gi", "b").With(func(pv *v1.PersistentVolume) {
		pv.Spec.ClaimRef = &v1.ObjectReference{Name: "other"}
	}))
	patch(`{"metadata": {"annotations": {"` + volume.AnnBindCompleted + `": "yes"}}, "spec": {"volumeName": "made-on-b"}}`)
	c.Await(t, "db", "b")

	c.Delete(t, pod)
	c.Delete(t, claim) // which its finalizer keeps
	c.Create(t, Pod("probe").Mounts("data").NodeSelector("no=where"))
	awaitMessage(t, c, "probe", "is being deleted")
	c.Create(t, pod)
	awaitMessage(t, c, "db", `"data" is being deleted`)
	patch(`{"metadata": {"finalizers": null}}`)
	c.Create(t, Node("a").Has("cpu=64"), claim)
	equal(t, "choice for the new claim", awaitSelected(), "a")
}

func victimIsMarkedAndDeleted(t *testing.T, c *testcluster.Cluster) {
	guaranteed := Pod("urgent").Priority(1).Limits("cpu=4,memory=1Gi")
	c.Create(t, Node("a"), whole("victim").On("a"), guaranteed)
	deletion := newStall("/pods/victim")
	scheduleThrough(t, c, deletion.intercept)
	<-deletion.began
	condition := c.Pod(t, "victim").Status.Conditions[0]
	equal(t, "the victim's condition",
		[]string{string(condition.Type), condition.Reason, condition.Message, c.Pod(t, "urgent").Status.NominatedNodeName},
		[]string{"DisruptionTarget", "PreemptionByScheduler", "berth: preempting to accommodate a higher priority pod", "a"})

	c.Delete(t, Pod("victim"))
	c.Create(t, Pod("victim").On("a"))
	equal(t, "answer to the late delete", deletion.finish(), http.StatusConflict)
	c.Await(t, "urgent", "a")
	equal(t, "the namesake is being deleted", c.Pod(t, "victim").DeletionTimestamp != nil, false)
}

func newLeaderCatchesUp(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), whole("p"))
	s, err := factory.NewConfigFactory(clientThrough(c, deafTo(assigned)), quietly()).Create()
	if err != nil {
		t.Fatal(err)
	}
	elected, stopped := make(chan struct{}), make(chan error)
	go func() {
		stopped <- s.RunElected(t.Context(), func(ctx context.Context, lead func(context.Context) bool) error {
			<-elected
			lead(ctx)
			return nil
		})
	}()
	t.Cleanup(func() { equal(t, "error", <-stopped, nil) })
	testcluster.Eventually(t, "the standby to be warm", func() bool { return s.Ready() == nil })
	c.Create(t, whole("bound-by-the-last-leader").On("a"))
	c.Await(t, "p", "")
	close(elected)
	c.Await(t, "p", noCPU)
}

func replacedClaimPlacesNobody(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Volume("old", "", "1Gi", "a"), BoundClaim("replaced", "old"))
	s := scheduleThrough(t, c, deafTo("persistentvolumeclaims"))
	testcluster.Eventually(t, "readiness", func() bool { return s.Ready() == nil })
	c.Delete(t, BoundClaim("replaced", "old"))
	c.Create(t, Pod("db").Mounts("replaced"))
	awaitMessage(t, c, "db", "the claim was deleted")
}

func TestTheClaimForAnExtendedResourceGoesWithTheAttemptThatMadeIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, "--feature-gates=DRAExtendedResource=true")
	const gpu = "example.com/gpu=1"
	c.Create(t, GPUs().With(func(c *resourcev1.DeviceClass) { c.Spec.ExtendedResourceName = new("example.com/gpu") }),
		Node("dra"), Devices("dra", 1), Pod("p").Requests(gpu).Limits(gpu))
	var allowed atomic.Bool
	scheduleThrough(t, c, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/binding") && (!allowed.Load() || c.Pod(t, "p").Status.ExtendedResourceClaimStatus != nil) {
			return reply(http.StatusForbidden)
		}
		return send()
	})
	awaitMessage(t, c, "p", "binding to node dra was refused")

	// The pod moves to a device plugin, where its kubelet must not look for a claim.
	c.Delete(t, Node("dra"))
	c.Create(t, Node("plugin").Has(gpu))
	allowed.Store(true)
	c.Await(t, "p", "plugin")
	equal(t, "claims", len(Must(c.Client.ResourceV1().ResourceClaims("default").List(t.Context(), metav1.ListOptions{})).Items), 0)
}
