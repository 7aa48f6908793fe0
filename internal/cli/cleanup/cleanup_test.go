package cleanup_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/internal/cli/cleanup"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
	"github.com/berth-scheduler/berth/listers"
)

// A rig is a collector whose requests a test sees first. A status other than 0 answers one in the server's place.
type rig struct {
	*testing.T
	*cleanup.Collector
	clock *clocktesting.FakeClock

	next      http.RoundTripper
	mu        sync.Mutex
	intercept func(request string) int
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	status := r.intercept(request.Method + " " + strings.TrimPrefix(strings.TrimPrefix(request.URL.Path, "/api/v1/"), "namespaces/default/"))
	r.mu.Unlock()
	if status != 0 {
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("a proxy says no"))}, nil
	}
	return r.next.RoundTrip(request)
}

func newRig(t *testing.T, c *testcluster.Cluster, intercept func(request string) int) *rig {
	r := &rig{T: t, clock: clocktesting.NewFakeClock(time.Now()), intercept: intercept}
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		r.next = next
		return r
	})
	client := kubernetes.NewForConfigOrDie(config)
	r.Collector = &cleanup.Collector{
		Client: client, Nodes: listers.New(t.Context(), client, "").Nodes(), Clock: r.clock, Quarantine: time.Minute, Delete: true,
	}
	return r
}

func passAll(string) int { return 0 }

func (r *rig) sweepAfter(d time.Duration, want string, fails bool) {
	r.Helper()
	r.clock.Step(d)
	sweep, err := r.Sweep(r.Context())
	var got []string
	for _, p := range sweep.Pods {
		got = append(got, strings.TrimPrefix(p.Pod, "default/")+" "+string(p.Outcome))
	}
	if strings.Join(got, ", ") != want || (err != nil) != fails {
		r.Errorf("got %q and the error %v, want %q", got, err, want)
	}
}

func patchPod(t *testing.T, c *testcluster.Cluster, name, patch string, subresource ...string) {
	ctx := context.WithoutCancel(t.Context())
	pods := c.Client.CoreV1().Pods("default")
	if _, err := pods.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...); err != nil {
		t.Error(err)
	}
}

// held creates a pod that stays to be looked at once it has been deleted.
func held(t *testing.T, c *testcluster.Cluster, pod PodBuilder) {
	c.Create(t, pod.With(func(p *v1.Pod) { p.Finalizers = []string{"example.com/hold"} }))
	t.Cleanup(func() { patchPod(t, c, pod.Build().Name, `{"metadata": {"finalizers": null}}`) })
}

func TestOnARealServer(t *testing.T) {
	cluster := testcluster.Start(t)
	for name, test := range map[string]func(*testing.T, *testcluster.Cluster){
		"an orphan is marked and deleted after the quarantine, once": orphanGoesAfterTheQuarantine,
		"a node that comes back keeps its pods, and starts afresh":   nodeComesBack,
		"a lister that is behind causes no deletion":                 staleListerIsOverruled,
		"what cannot be read is not absent":                          failureIsNotAbsence,
		"no pod goes while pods cannot be listed any more":           earlierListIsNotTrusted,
		"a namesake is neither marked nor deleted":                   namesakeSurvives,
		"a pod that has just succeeded is not marked Failed":         successIsKept,
		"one failure does not stop the rest":                         oneFailureStopsNothing,
	} {
		t.Run(name, func(t *testing.T) { test(t, cluster) })
	}
}

func orphanGoesAfterTheQuarantine(t *testing.T, c *testcluster.Cluster) {
	held(t, c, Pod("p").On("gone"))
	r := newRig(t, c, passAll)
	r.sweepAfter(0, "", false)
	r.sweepAfter(time.Minute-1, "", false)
	r.sweepAfter(1, "p deleted", false)
	pod := c.Pod(t, "p")
	if pod.Status.Phase != v1.PodFailed || pod.Status.Conditions[0].Type != v1.DisruptionTarget || *pod.DeletionGracePeriodSeconds != 0 {
		t.Errorf("the pod has the status %v", pod.Status)
	}
	r = newRig(t, c, passAll)
	r.sweepAfter(0, "", false)
	r.sweepAfter(time.Hour, "", false)
}

func nodeComesBack(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Pod("p").On("a"))
	r := newRig(t, c, passAll)
	if nodes, err := r.Suspect(t.Context()); nodes != 1 || err != nil {
		t.Fatal(nodes, err)
	}
	c.Create(t, Node("a"))
	waited := make(chan error, 1)
	go func() { waited <- r.Wait(t.Context(), 24*time.Hour, true) }()
	testcluster.Eventually(t, "the wait to end early", func() bool {
		r.clock.Step(time.Second)
		return len(waited) > 0
	})

	c.Delete(t, Node("a"))
	testcluster.Eventually(t, "the lister to lose the node", func() bool {
		_, err := r.Nodes.Get(t.Context(), "", "a")
		return err != nil
	})
	r.sweepAfter(time.Hour, "", false)
	r.sweepAfter(time.Minute, "p deleted", false)
}

func staleListerIsOverruled(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("missed"), Node("mended"), Pod("p").On("missed"))
	held(t, c, Pod("q").On("mended"))
	if err := c.Client.CoreV1().Pods("default").Delete(t.Context(), "q", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, c, passAll)
	r.Nodes = listers.FromObjects(Node("mended").Taint(v1.TaintNodeOutOfService, v1.TaintEffectNoExecute).Build()).Nodes()
	r.sweepAfter(0, "", false)
	r.sweepAfter(time.Hour, "", false)
}

func failureIsNotAbsence(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Pod("p").On("gone"))
	for _, tc := range []struct {
		request string
		status  int
	}{{"GET nodes", http.StatusForbidden}, {"GET nodes/gone", http.StatusInternalServerError}, {"GET nodes/gone", http.StatusNotFound}} {
		r := newRig(t, c, func(request string) int { return map[string]int{tc.request: tc.status}[request] })
		r.sweepAfter(0, "", true)
		r.sweepAfter(time.Hour, "", true)
	}
}

func earlierListIsNotTrusted(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Pod("p").On("gone"))
	var status atomic.Int32
	r := newRig(t, c, func(request string) int { return map[string]int{"GET pods": int(status.Load())}[request] })
	r.sweepAfter(0, "", false)
	status.Store(http.StatusUnauthorized)
	r.sweepAfter(time.Hour, "", true)
	status.Store(0)
	r.sweepAfter(0, "p deleted", false)
}

func namesakeSurvives(t *testing.T, c *testcluster.Cluster) {
	for _, before := range []string{"PATCH pods/p/status", "DELETE pods/p"} {
		c.Create(t, Pod("p").On("gone"))
		r := newRig(t, c, func(request string) int {
			if request == before {
				c.Delete(t, Pod("p"))
				c.Create(t, Pod("p").On("a"))
			}
			return 0
		})
		r.sweepAfter(0, "", false)
		r.sweepAfter(time.Minute, "p gone", false)
		if pod := c.Pod(t, "p"); pod.Status.Phase != v1.PodPending || pod.DeletionTimestamp != nil {
			t.Errorf("a namesake made before %s is %s, and deleted at %v", before, pod.Status.Phase, pod.DeletionTimestamp)
		}
		c.Delete(t, Pod("p"))
	}
}

func successIsKept(t *testing.T, c *testcluster.Cluster) {
	held(t, c, Pod("p").On("gone"))
	r := newRig(t, c, func(request string) int {
		if request == "PATCH pods/p/status" {
			patchPod(t, c, "p", `{"status": {"phase": "Succeeded"}}`, "status")
		}
		return 0
	})
	r.sweepAfter(0, "", false)
	r.sweepAfter(time.Minute, "p deleted", false)
	if c.Pod(t, "p").Status.Phase != v1.PodSucceeded {
		t.Error("the success was overwritten")
	}
}

func oneFailureStopsNothing(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Pod("a").On("gone"), Pod("b").On("gone"), Pod("c").On("lost"))
	r := newRig(t, c, func(request string) int { return map[string]int{"DELETE pods/a": http.StatusForbidden}[request] })
	r.sweepAfter(0, "", false)
	r.sweepAfter(time.Minute, "a failed, b deleted, c deleted", true)
}
