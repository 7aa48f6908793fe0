package factory_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

func TestAnExtenderHasOnlyTheRulesListed(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                             "",
		`{"extends": "DefaultProvider"}`: "",
		`{"extends": "DefaultProvider", "predicates": [{"name": "PodToleratesNodeTaints"}], ` +
			`"priorities": [{"name": "EqualPriority", "weight": 1}]}`: "PodToleratesNodeTaints EqualPriority",
	} {
		profile, err := factory.NewRegistry().BuildExtender(parse(t, text))
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, rule := range profile.Predicates {
			names = append(names, rule.Name)
		}
		for _, rule := range profile.Priorities {
			names = append(names, rule.Name)
		}
		equal(t, text, strings.Join(names, " "), want)
	}
}

// extend runs an extender that checks resources, even those that the Policy has the scheduler ignore.
func extend(t *testing.T, f *factory.ConfigFactory) *factory.Extender {
	t.Helper()
	e, err := f.CreateExtender(parse(t, `{"predicates": [{"name": "PodFitsResources"}],
		"extenders": [{"managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]}]}`),
		factory.ExtenderOptions{EnableBind: true})
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- e.Run(t.Context()) }()
	t.Cleanup(func() { equal(t, "error of Run", <-stopped, nil) })
	return e
}

// filter offers a pod that fills a node the nodes a and b, and returns the reply.
func filter(t *testing.T, e http.Handler) string {
	body, _ := json.Marshal(extenderv1.ExtenderArgs{Pod: whole("probe").Build(), NodeNames: &[]string{"a", "b"}})
	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/filter", strings.NewReader(string(body))))
	return w.Body.String()
}

func quietly() factory.Options {
	return quiet(factory.Options{InitialBackoff: 10 * time.Millisecond})
}

func TestAnExtenderThatCannotListNeverGuesses(t *testing.T) {
	rec := record(t, alwaysFail)
	e := extend(t, factory.NewConfigFactory(rec.client, quietly()))
	rec.await(t, "/nodes", 1)
	equal(t, "reply", filter(t, e), `{"Error":"berth: still listing pods, nodes, deviceclasses"}`+"\n")
}

func extenderCatchesUpAfterAGap(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Node("b"), whole("mover").On("a"), whole("leaver").On("b"))
	g := &gap{selector: "status.phase!=Succeeded,status.phase!=Failed"}
	e := extend(t, factory.NewConfigFactory(clientThrough(c, g.intercept), quietly()))
	awaitPassing := func(nodes string) {
		t.Helper()
		testcluster.Eventually(t, nodes+" to pass", func() bool { return strings.Contains(filter(t, e), `"NodeNames":`+nodes) && g.isWatching() })
	}
	awaitPassing(`[]`)
	g.around(func() {
		c.Delete(t, Pod("leaver"))
		c.Delete(t, Pod("mover"))
		c.Create(t, whole("mover").On("b"))
	})
	awaitPassing(`["a"]`)
	g.around(func() {
		c.Delete(t, Pod("mover"))
		c.Create(t, whole("mover"))
	})
	awaitPassing(`["a","b"]`)
}

// scheduleCalling runs a scheduler whose Policy has one extender, with the keys given.
func scheduleCalling(t *testing.T, c *testcluster.Cluster, options factory.Options, keys string, handler http.HandlerFunc) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	schedule(t, c.Client, options, fmt.Sprintf(`{"extenders": [{"urlPrefix": %q, %s}]}`, server.URL, keys))
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func awaitMessage(t *testing.T, c *testcluster.Cluster, pod, part string) {
	t.Helper()
	testcluster.Eventually(t, part, func() bool { return strings.Contains(testcluster.Fate(c.Pod(t, pod)), part) })
}

func berthCallsBerth(t *testing.T, c *testcluster.Cluster) {
	gpu := Pod("first").Limits("example.com/gpu=1")
	c.Create(t, Node("roomy").Has("cpu=64"), Node("gpu").Has("example.com/gpu=1"), gpu, gpu.Named("second"), Pod("plain").Requests("cpu=1"))
	e := extend(t, factory.NewConfigFactory(c.Client, quietly()))
	var binds atomic.Int32
	scheduleCalling(t, c, quietly(), `"filterVerb": "filter", "bindVerb": "bind", "nodeCacheCapable": true,
		"managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]`, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bind" {
			binds.Add(1)
		}
		e.ServeHTTP(w, r)
	})
	c.Await(t, "plain", "roomy")
	const noGPU = "Unschedulable: 0/2 nodes are available: 2 PodFitsResources: Insufficient example.com/gpu."
	testcluster.Eventually(t, "one pod to get the GPU", func() bool {
		fates := testcluster.Fate(c.Pod(t, "first")) + testcluster.Fate(c.Pod(t, "second"))
		return fates == "gpu"+noGPU || fates == noGPU+"gpu"
	})
	equal(t, "binds by the extender", binds.Load(), 1)
}

func nodeNotOfferedIsNeverUsed(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Node("cordoned").Cordoned(), Pod("p"))
	scheduleCalling(t, c, quietly(), `"filterVerb": "filter"`, answering(`{"Nodes": {"items": [{"metadata": {"name": "cordoned"}}]}}`))
	awaitMessage(t, c, "p", `it passed the node "cordoned", which was not offered`)
}

func returnedNodesKeepTheirPods(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("busy").Has("cpu=8"), Node("idle"), Pod("hog").Requests("cpu=6").On("busy"), Pod("p").Requests("cpu=1"))
	scheduleCalling(t, c, quietly(), `"filterVerb": "filter"`,
		answering(`{"Nodes": {"items": [{"metadata": {"name": "busy"}}, {"metadata": {"name": "idle"}}]}}`))
	c.Await(t, "p", "idle")
}

func failedScoringAndIgnorableBindingAreLeftOut(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Has("cpu=8"), Node("b"), whole("p"))
	options, metrics := quietly(), prometheus.NewRegistry()
	options.Metrics = metrics
	scheduleCalling(t, c, options, `"prioritizeVerb": "prioritize", "weight": 1, "bindVerb": "bind", "ignorable": true`, alwaysFail)
	c.Await(t, "p", "a")
	series, err := testutil.GatherAndCount(metrics, "berth_extender_calls_total")
	equal(t, "verbs counted", fmt.Sprint(series, err), "2 <nil>")
}

func bindWhoseReplyIsLostCountsOnce(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("p").Requests("cpu=2"))
	var binds atomic.Int32
	scheduleCalling(t, c, quietly(), `"bindVerb": "bind"`, func(_ http.ResponseWriter, r *http.Request) {
		var args extenderv1.ExtenderBindingArgs
		_ = json.NewDecoder(r.Body).Decode(&args)
		id := algorithm.PodID{Namespace: args.PodNamespace, Name: args.PodName, UID: args.PodUID}
		if binding.Send(t.Context(), c.Client.CoreV1(), id, args.Node) == nil {
			binds.Add(1)
		}
	})
	c.Await(t, "p", "a")
	c.Create(t, Pod("q").Requests("cpu=2"), Pod("r").Requests("cpu=4"))
	c.Await(t, "q", "a")
	c.Await(t, "r", noCPU)
	testcluster.Eventually(t, "two binds", func() bool { return binds.Load() == 2 })
}

func extendersVetoFreesTheRoom(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), whole("vetoed").Limits("example.com/gpu=1"))
	options := quietly()
	options.InitialBackoff = time.Minute
	scheduleCalling(t, c, options, `"bindVerb": "bind", "managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]`,
		answering(`{"Error": "no"}`))
	c.Await(t, "vetoed", "SchedulerError: binding to node a was refused: extender: no")
	c.Create(t, whole("p"))
	c.Await(t, "p", "a")
}

func successWithoutBindingIsNoticed(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("p"))
	scheduleCalling(t, c, quietly(), `"bindVerb": "bind"`, answering(`{}`))
	c.Await(t, "p", "SchedulerError: binding to node a was accepted, but the pod has no node")
}
