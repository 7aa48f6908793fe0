package factory_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const noCPU = "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."

// whole returns a pod that fills a node.
func whole(name string) PodBuilder { return Pod(name).Requests("cpu=4") }

func TestOnARealServer(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t)
	for name, test := range map[string]func(*testing.T, *testcluster.Cluster){
		"other schedulers' pods count until they finish":    otherSchedulersPodsCount,
		"a refused bind frees its room":                     refusedBindFreesItsRoom,
		"a late bind does not place a namesake":             lateBindSparesANamesake,
		"a pod deleted while binding frees its room":        deletedWhileBinding,
		"a late failure patch is refused":                   latePatchIsRefused,
		"a namesake seen only in a relist moves the charge": namesakeInARelist,
		"a deleted node is not chosen while it has pods":    deletedNodeIsNotChosen,
		"nothing is placed before every list is in":         nothingBeforeEveryList,
		"deleting the pod that repels another wakes it":     repellingPodGoes,
		"a gated pod is left alone":                         gatedPodIsLeftAlone,
		"a pod whose claim is missing stays pending":        claimStaysPending,
		"a reload waits for the watches that it needs":      reloadWaitsForItsWatches,
		"a reload is refused if a rule fails everywhere":    reloadTriesTheRulesFirst,
		"a start with such a rule is not ready":             startingWithASlipIsNotReady,
		"a reload does not turn preemption on":              reloadKeepsPreemptionOff,
		"a rule whose reservation nobody would write fails": foreignReservationIsRefused,
		"a long scheduler name keeps its events":            longNameKeepsItsEvents,
		"a change to a Service wakes a pod":                 changedServiceRequeuesAPod,

		"a burst of pods gets each device once":                   eachDeviceOnce,
		"a new claim is not mistaken for its namesake":            provisionedThenRecreated,
		"a victim is marked and deleted, and its namesake is not": victimIsMarkedAndDeleted,
		"a claim that was replaced unseen places no pod":          replacedClaimPlacesNobody,
		"a new leader first catches up":                           newLeaderCatchesUp,

		"an extender catches up after a gap in its watch":     extenderCatchesUpAfterAGap,
		"berth's extender looks after a resource for berth":   berthCallsBerth,
		"a node that an extender adds is never used":          nodeNotOfferedIsNeverUsed,
		"nodes that an extender returns keep their pods":      returnedNodesKeepTheirPods,
		"a failed scorer and an ignorable binder are skipped": failedScoringAndIgnorableBindingAreLeftOut,
		"an extender's bind whose reply is lost counts once":  bindWhoseReplyIsLostCountsOnce,
		"an extender's veto of a bind frees the room":         extendersVetoFreesTheRoom,
		"an extender's success without a binding is noticed":  successWithoutBindingIsNoticed,
	} {
		t.Run(name, func(t *testing.T) { test(t, cluster) })
	}
}

// An interceptor sees each of the scheduler's requests, and passes it on by calling send.
type interceptor func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func scheduleThrough(t *testing.T, c *testcluster.Cluster, intercept interceptor) *factory.Scheduler {
	t.Helper()
	return schedule(t, clientThrough(c, intercept), factory.Options{}, `{}`)
}

func clientThrough(c *testcluster.Cluster, intercept interceptor) kubernetes.Interface {
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(r *http.Request) (*http.Response, error) {
			return intercept(r, func() (*http.Response, error) { return next.RoundTrip(r) })
		})
	})
	return kubernetes.NewForConfigOrDie(config)
}

func reply(status int) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(""))}, nil
}

// A stall holds back the first request whose path has a suffix.
type stall struct {
	suffix         string
	taken          atomic.Bool
	began, release chan struct{}
	status         chan int
}

func newStall(suffix string) *stall {
	return &stall{suffix: suffix, began: make(chan struct{}), release: make(chan struct{}), status: make(chan int, 1)}
}

func (s *stall) intercept(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
	if !strings.HasSuffix(r.URL.Path, s.suffix) || s.taken.Swap(true) {
		return send()
	}
	close(s.began)
	select {
	case <-s.release:
	case <-r.Context().Done():
	}
	response, err := send()
	if err == nil {
		s.status <- response.StatusCode
	}
	return response, err
}

// finish lets the request go, and returns the server's answer.
func (s *stall) finish() int {
	close(s.release)
	return <-s.status
}

// refusingFirstBind answers the first Binding itself, and leaves the rest to next.
func refusingFirstBind(next interceptor) interceptor {
	var refused atomic.Bool
	return func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/binding") && !refused.Swap(true) {
			return reply(http.StatusForbidden)
		}
		return next(r, send)
	}
}

func otherSchedulersPodsCount(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), whole("theirs").On("a").With(func(p *v1.Pod) { p.Spec.SchedulerName = "other" }), whole("ours"))
	schedule(t, c.Client, factory.Options{}, `{}`)
	c.Await(t, "ours", noCPU)

	theirs := c.Pod(t, "theirs")
	theirs.Status.Phase = v1.PodFailed
	if _, err := c.Client.CoreV1().Pods(theirs.Namespace).UpdateStatus(t.Context(), theirs, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	c.Await(t, "ours", "a")
}

func refusedBindFreesItsRoom(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), whole("p"))
	retry := newStall("/pods/p") // the read that ends the backoff
	scheduleThrough(t, c, refusingFirstBind(retry.intercept))
	<-retry.began
	c.Create(t, whole("q"))
	c.Await(t, "q", "a")

	c.Create(t, Node("b").Has("cpu=8"))
	retry.finish()
	c.Await(t, "p", "b")
	c.Create(t, whole("r"))
	c.Await(t, "r", "b")
}

func lateBindSparesANamesake(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("p").Requests("cpu=1"))
	bind := newStall("/binding")
	scheduleThrough(t, c, bind.intercept)
	<-bind.began
	c.Delete(t, Pod("p"))
	c.Create(t, Pod("p").Requests("cpu=5"))
	equal(t, "answer to the late bind", bind.finish(), http.StatusConflict)
	c.Await(t, "p", noCPU)
}

func deletedWhileBinding(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), whole("p"))
	bind := newStall("/binding")
	scheduleThrough(t, c, bind.intercept)
	<-bind.began
	c.Create(t, whole("q"))
	c.Await(t, "q", noCPU)
	c.Delete(t, Pod("p"))
	c.Await(t, "q", "a")
	equal(t, "answer to the stalled bind", bind.finish(), http.StatusNotFound)
}

func latePatchIsRefused(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("p"))
	patch := newStall("/status")
	scheduleThrough(t, c, refusingFirstBind(patch.intercept))
	<-patch.began
	c.Await(t, "p", "a")
	equal(t, "answer to the late patch", patch.finish(), http.StatusConflict)
	c.Await(t, "p", "a")
}

// A gap cuts the watch that has a field selector, and makes it start over from a fresh list.
type gap struct {
	selector string
	mu       sync.Mutex // held for the length of the gap
	watch    io.Closer
	expired  bool
}

func (g *gap) intercept(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
	if query := r.URL.Query(); query.Get("fieldSelector") != g.selector || !query.Has("watch") {
		return send()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.expired {
		g.expired = false
		return reply(http.StatusGone)
	}
	response, err := send()
	if err == nil {
		g.watch = response.Body
	}
	return response, err
}

func (g *gap) around(unseen func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, g.watch, g.expired = g.watch.Close(), nil, true
	unseen()
}

func (g *gap) isWatching() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.watch != nil
}

func namesakeInARelist(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Node("b"), whole("mover").On("a"), whole("p").NodeSelector(v1.LabelHostname+"=a"))
	g := &gap{selector: assigned}
	scheduleThrough(t, c, g.intercept)
	const elsewhere = "Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector."
	c.Await(t, "p", elsewhere)

	g.around(func() {
		c.Delete(t, Pod("mover"))
		c.Create(t, whole("mover").On("b"))
	})
	c.Await(t, "p", "a")
	c.Create(t, whole("q").NodeSelector(v1.LabelHostname+"=b"))
	c.Await(t, "q", elsewhere)
}

func deletedNodeIsNotChosen(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Taint("t", v1.TaintEffectNoSchedule), Node("b").Has("cpu=1"), Pod("stranded").On("a"), whole("p"))
	schedule(t, c.Client, factory.Options{}, `{}`)
	c.Await(t, "p", "Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s).")
	c.Delete(t, Node("a"))
	c.Await(t, "p", noCPU)

	c.Delete(t, Pod("stranded"))
	c.Create(t, whole("q").Tolerates("t"))
	c.Await(t, "q", noCPU)
}

func nothingBeforeEveryList(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), whole("old").On("a").Avoids(Required, Term(v1.LabelHostname, "app=web")),
		whole("big"), Pod("web").Labels("app=web"))
	slow := newStall("")
	s := scheduleThrough(t, c, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.URL.Query().Get("fieldSelector") == assigned {
			return slow.intercept(r, send)
		}
		return send()
	})
	testcluster.Eventually(t, "the other lists", func() bool { return fmt.Sprint(s.Ready()) == "still listing assigned pods" })
	slow.finish()
	c.Await(t, "big", noCPU)
	c.Await(t, "web", "Unschedulable: 0/1 nodes are available: 1 node(s) didn't satisfy existing pods anti-affinity rules.")
}

func repellingPodGoes(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("loner").On("a").Avoids(Required, Term(v1.LabelHostname, "app=web")), Pod("web").Labels("app=web"))
	schedule(t, c.Client, factory.Options{}, `{}`)
	c.Await(t, "web", "Unschedulable: 0/1 nodes are available: 1 node(s) didn't satisfy existing pods anti-affinity rules.")
	c.Delete(t, Pod("loner"))
	c.Await(t, "web", "a")
}

func gatedPodIsLeftAlone(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("gated").Gated("example.com/quota"), Pod("later"))
	before := c.Pod(t, "gated")
	schedule(t, c.Client, factory.Options{}, `{}`)
	c.Await(t, "later", "a")

	before.Spec.SchedulingGates = nil // this update would conflict with any write of the scheduler's
	if _, err := c.Client.CoreV1().Pods(before.Namespace).Update(t.Context(), before, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	c.Await(t, "gated", "a")
}

func claimStaysPending(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("db").With(func(p *v1.Pod) {
		p.Spec.Volumes = []v1.Volume{{
			Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}},
		}}
	}))
	schedule(t, c.Client, factory.Options{}, `{}`)
	c.Await(t, "db", "Unschedulable: 0/1 nodes are available: persistentvolumeclaim \"absent\" not found.")
}
