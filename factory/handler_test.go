package factory_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const (
	assigned   = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	unassigned = "spec.nodeName=,status.phase!=Succeeded,status.phase!=Failed"
)

type request struct {
	Method, Path string
	Query        url.Values
	Body         string
}

// A recorder is a fake API server that notes each request before its handler answers.
type recorder struct {
	client   kubernetes.Interface
	mu       sync.Mutex
	requests []request
}

func record(t *testing.T, handler http.HandlerFunc) *recorder {
	t.Helper()
	rec := &recorder{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		rec.mu.Lock()
		rec.requests = append(rec.requests, request{r.Method, r.URL.Path, r.URL.Query(), strings.TrimSpace(string(body))})
		rec.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	rec.client = kubernetes.NewForConfigOrDie(&rest.Config{
		Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"},
	})
	return rec
}

// to returns the requests whose paths end in suffix.
func (rec *recorder) to(suffix string) []request {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(rec.requests), func(r request) bool { return !strings.HasSuffix(r.Path, suffix) })
}

func (rec *recorder) await(t *testing.T, suffix string, n int) request {
	t.Helper()
	testcluster.Eventually(t, "request to "+suffix, func() bool { return len(rec.to(suffix)) >= n })
	return rec.to(suffix)[n-1]
}

func alwaysFail(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusInternalServerError)
}

// serving answers lists with the node and the pod, as a server without streaming
// lists does, and answers writes to pods with the given status.
func serving(node *v1.Node, pod *v1.Pod, writeStatus int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply, query := json.NewEncoder(w), r.URL.Query()
		switch {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "/binding"):
			w.WriteHeader(writeStatus)
		case strings.Contains(r.URL.Path, "/pods/"):
			_ = reply.Encode(pod)
		case r.URL.Path == "/api/v1/nodes":
			_ = reply.Encode(v1.NodeList{Items: []v1.Node{*node}})
		case query.Get("fieldSelector") == unassigned:
			_ = reply.Encode(v1.PodList{Items: []v1.Pod{*pod}})
		default:
			_, _ = io.WriteString(w, "{}")
		}
	}
}

func quiet(options factory.Options) factory.Options {
	options.Logger = slog.New(slog.DiscardHandler)
	return options
}

// run starts a scheduler that stops with the test.
func run(t *testing.T, s *factory.Scheduler, err error) *factory.Scheduler {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Errorf("Run() = %v", err)
		}
	})
	return s
}

func schedule(t *testing.T, client kubernetes.Interface, options factory.Options, policyText string) *factory.Scheduler {
	t.Helper()
	s, err := factory.NewConfigFactory(client, quiet(options)).CreateFromConfig(parse(t, policyText))
	return run(t, s, err)
}

func TestListWatchesAskTheServerForTheRightObjects(t *testing.T) {
	type method = func(*factory.ConfigFactory) *cache.ListWatch
	for name, tc := range map[string]struct {
		listWatch      method
		path, selector string
	}{
		"assigned pods":   {(*factory.ConfigFactory).AssignedPodListWatch, "/api/v1/pods", assigned},
		"unassigned pods": {(*factory.ConfigFactory).UnassignedPodListWatch, "/api/v1/pods", unassigned},
		"nodes":           {(*factory.ConfigFactory).NodeListWatch, "/api/v1/nodes", ""},
		"namespaces":      {(*factory.ConfigFactory).NamespaceListWatch, "/api/v1/namespaces", ""},
		"services":        {(*factory.ConfigFactory).ServiceListWatch, "/api/v1/services", ""},
		"claims":          {(*factory.ConfigFactory).PersistentVolumeClaimListWatch, "/api/v1/persistentvolumeclaims", ""},
		"volumes":         {(*factory.ConfigFactory).PersistentVolumeListWatch, "/api/v1/persistentvolumes", ""},
		"controllers":     {(*factory.ConfigFactory).ReplicationControllerListWatch, "/api/v1/replicationcontrollers", ""},
		"replica sets":    {(*factory.ConfigFactory).ReplicaSetListWatch, "/apis/apps/v1/replicasets", ""},
		"stateful sets":   {(*factory.ConfigFactory).StatefulSetListWatch, "/apis/apps/v1/statefulsets", ""},
	} {
		t.Run(name, func(t *testing.T) {
			rec := record(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") })
			lw := tc.listWatch(factory.NewConfigFactory(rec.client, factory.Options{}))
			if _, err := lw.ListWithContext(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=x"}); err != nil {
				t.Fatal(err)
			}
			w, err := lw.WatchWithContext(t.Context(), metav1.ListOptions{ResourceVersion: "42"})
			if err != nil {
				t.Fatal(err)
			}
			w.Stop()

			list := url.Values{"fieldSelector": {strings.TrimSuffix("metadata.name=x,"+tc.selector, ",")}}
			watch := url.Values{"watch": {"true"}, "resourceVersion": {"42"}}
			if tc.selector != "" {
				watch.Set("fieldSelector", tc.selector)
			}
			equal(t, "requests", rec.to(""), []request{{http.MethodGet, tc.path, list, ""}, {http.MethodGet, tc.path, watch, ""}})
		})
	}
}

func podWithUID(b PodBuilder) *v1.Pod {
	return b.In("shop").With(func(p *v1.Pod) { p.UID, p.ResourceVersion, p.Generation = "uid-1", "7", 3 }).Build()
}

func TestBindingCarriesThePodsUIDAndIsFollowedByAnEvent(t *testing.T) {
	rec := record(t, serving(Node("a").Build(), podWithUID(Pod("web")), http.StatusCreated))
	schedule(t, rec.client, factory.Options{}, `{}`)
	equal(t, "bind", rec.await(t, "/binding", 1), request{
		http.MethodPost, "/api/v1/namespaces/shop/pods/web/binding", url.Values{},
		`{"kind":"Binding","apiVersion":"v1","metadata":{"name":"web","namespace":"shop","uid":"uid-1"},"target":{"kind":"Node","name":"a"}}`,
	})

	var event eventsv1.Event
	if err := json.Unmarshal([]byte(rec.await(t, "/apis/events.k8s.io/v1/namespaces/shop/events", 1).Body), &event); err != nil {
		t.Fatal(err)
	}
	equal(t, "event", []string{event.Type, event.Reason, event.Action, event.Note, event.ReportingController, string(event.Regarding.UID)},
		[]string{"Normal", "Scheduled", "Binding", "Successfully assigned shop/web to a", "berth", "uid-1"})
}

func TestFailedBindIsReadAgainAfterTheBackoff(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	rec := record(t, serving(Node("a").Build(), podWithUID(Pod("web")), http.StatusForbidden))
	schedule(t, rec.client, factory.Options{Clock: clock, InitialBackoff: time.Hour, MaxBackoff: 2 * time.Hour}, `{}`)
	rec.await(t, "/status", 1)
	equal(t, "reads before the backoff", len(rec.to("/pods/web")), 0)

	testcluster.Eventually(t, "the read", func() bool {
		clock.Step(time.Minute)
		return len(rec.to("/pods/web")) > 0
	})
	if waited := clock.Since(time.Unix(0, 0)); waited < time.Hour {
		t.Errorf("the pod was read after %v, want the hour that was set", waited)
	}
	equal(t, "read", rec.to("/pods/web")[0], request{http.MethodGet, "/api/v1/namespaces/shop/pods/web", url.Values{}, ""})
	rec.await(t, "/binding", 2)
}

func TestUnschedulablePodIsPatchedWithItsResourceVersion(t *testing.T) {
	rec := record(t, serving(Node("a").Build(), podWithUID(Pod("web").Requests("cpu=9")), http.StatusCreated))
	schedule(t, rec.client, factory.Options{Clock: clocktesting.NewFakeClock(time.Unix(60, 0))}, `{}`)
	equal(t, "patch", rec.await(t, "/status", 1), request{
		http.MethodPatch, "/api/v1/namespaces/shop/pods/web/status", url.Values{},
		`{"metadata":{"resourceVersion":"7"},"status":{"conditions":[{"type":"PodScheduled","observedGeneration":3,"status":"False",` +
			`"lastProbeTime":null,"lastTransitionTime":"1970-01-01T00:01:00Z","reason":"Unschedulable",` +
			`"message":"0/1 nodes are available: 1 Insufficient cpu."}],"nominatedNodeName":null}}`,
	})
}

// A streamed list is trimmed on the way in, which must lose nothing that rules read.
func TestStreamedListIsTakenInWhole(t *testing.T) {
	holder := Pod("holder").On("a").Sidecar("cpu=2").Requests("cpu=2").HostPort("", 80).Build()
	pod := podWithUID(Pod("web").Requests("cpu=1").HostPort("", 80))
	rec := record(t, func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("sendInitialEvents") || strings.HasPrefix(r.URL.Path, "/apis/") {
			serving(nil, nil, http.StatusOK)(w, r)
			return
		}
		kind, item := "Node", Node("a").Object()
		if selector := r.URL.Query().Get("fieldSelector"); selector != "" {
			kind, item = "Pod", map[string]*v1.Pod{assigned: holder, unassigned: pod}[selector]
		}
		text, _ := json.Marshal(item)
		_, _ = fmt.Fprintf(w, `{"type":"ADDED","object":{"apiVersion":"v1","kind":%[1]q,%[2]s}
			{"type":"BOOKMARK","object":{"apiVersion":"v1","kind":%[1]q,`+
			`"metadata":{"resourceVersion":"9","annotations":{"k8s.io/initial-events-end":"true"}}}}`,
			kind, text[1:])
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	schedule(t, rec.client, factory.Options{PolicyAsWritten: true},
		`{"predicates": [{"name": "GeneralPredicates"}], "priorities": [], "alwaysCheckAllPredicates": true}`)
	got := rec.await(t, "/status", 1).Body
	const want = "1 Insufficient cpu, 1 node(s) didn't have free ports"
	if !strings.Contains(got, want) {
		t.Errorf("patch = %s, want one with %q", got, want)
	}
}

func TestOnlyTheKindsThatRulesNeedAreListed(t *testing.T) {
	const always = "version poddisruptionbudgets resourceclaims resourceslices deviceclasses devicetaintrules podgroups podgroups podgroups"
	for text, want := range map[string]string{
		`{"predicates": [], "priorities": []}`: "nodes pods pods " + always,
		`{"predicates": [{"name": "Zone", "argument": {"serviceAffinity": {"labels": ["zone"]}}}], ` +
			`"priorities": []}`: "nodes pods pods services " + always,
		`{}`: "namespaces nodes pods pods replicasets replicationcontrollers services statefulsets " + always +
			" persistentvolumeclaims persistentvolumes storageclasses csinodes csidrivers csistoragecapacities volumeattachments",
	} {
		rec := record(t, serving(Node("a").Build(), Pod("p").Gated("wait").Build(), http.StatusCreated))
		s := schedule(t, rec.client, factory.Options{PolicyAsWritten: true}, text)
		testcluster.Eventually(t, "readiness", func() bool { return s.Ready() == nil })
		var listed []string
		for _, r := range rec.to("") {
			isDiscovery := strings.HasPrefix(path.Base(r.Path), "v1")
			if !r.Query.Has("watch") && !isDiscovery {
				listed = append(listed, path.Base(r.Path))
				equal(t, "resourceVersion of a first list", r.Query.Get("resourceVersion"), "")
			}
		}
		slices.Sort(listed)
		equal(t, text, listed, slices.Sorted(strings.FieldsSeq(want)))
	}
}

func TestCreatingNeverContactsTheServer(t *testing.T) {
	rec := record(t, alwaysFail)
	f := factory.NewConfigFactory(rec.client, quiet(factory.Options{Registry: ownRules(t)}))
	fromConfig := func(text string) func() (*factory.Scheduler, error) {
		return func() (*factory.Scheduler, error) { return f.CreateFromConfig(parse(t, text)) }
	}
	for name, create := range map[string]func() (*factory.Scheduler, error){
		"default":  f.Create,
		"provider": func() (*factory.Scheduler, error) { return f.CreateFromProvider(factory.ClusterAutoscalerProvider) },
		"keys": func() (*factory.Scheduler, error) {
			return f.CreateFromKeys([]string{"Licensed"}, []string{"Cool", "EqualPriority"})
		},
		"empty": fromConfig(`{}`),
		"registered and argument rules": fromConfig(`{"kind": "Policy", "apiVersion": "v1",
			"predicates": [
				{"name": "Zone", "argument": {"serviceAffinity": {"labels": ["zone"]}}},
				{"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}},
				{"name": "Licensed"}, {"name": "HasLabel"}],
			"priorities": [{"name": "Racks", "weight": 3, "argument": {"serviceAntiAffinity": {"label": "rack"}}}, {"name": "Cool", "weight": 2}]}`),
	} {
		if s, err := create(); err != nil || s.Ready() == nil {
			t.Errorf("%s: got %v, want a scheduler that is not ready", name, err)
		}
	}
	equal(t, "requests", len(rec.to("")), 0)
}

func TestCreatingRefusesWhatCouldNotBeHonoured(t *testing.T) {
	client := record(t, alwaysFail).client
	f := factory.NewConfigFactory(client, factory.Options{})
	errorOf := func(_ *factory.Scheduler, err error) error { return err }
	for want, err := range map[string]error{
		`there is no provider "Nobody"`:     errorOf(f.CreateFromProvider("Nobody")),
		`there is no priority "Cool"`:       errorOf(f.CreateFromKeys(nil, []string{"Cool"})),
		"urlPrefix: this is not an HTTP":    errorOf(f.CreateFromConfig(parse(t, `{"extenders": [{"filterVerb": "filter"}]}`))),
		"cannot grow from 1h0m0s to 1m0s; ": errorOf(factory.NewConfigFactory(client, factory.Options{InitialBackoff: time.Hour}).Create()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}

func TestSchedulerOutlastsAFailingServerAndSaysWhatItWaitsFor(t *testing.T) {
	rec := record(t, alwaysFail)
	s := schedule(t, rec.client, factory.Options{PolicyAsWritten: true}, `{"predicates": [], "priorities": []}`)
	rec.await(t, "/nodes", 3)
	equal(t, "Ready()", s.Ready().Error(), "still listing assigned pods, unassigned pods, nodes, "+
		"deviceclasses, devicetaintrules, resourceclaims, resourceslices, "+
		"podgroups.scheduling.k8s.io, podgroups.scheduling.x-k8s.io, podgroups.scheduling.volcano.sh, poddisruptionbudgets")
	if err := s.Run(t.Context()); err == nil {
		t.Error("a second Run() was allowed")
	}
}

// Two pods that differ only by name get different answers from a registered rule.
func TestRegisteredRulesJudgeEachPodAndWorkWithAFakeClientset(t *testing.T) {
	rules := factory.NewRegistry()
	err := rules.RegisterFitPredicate("OnlyB", func(pod *v1.Pod, _ *algorithm.Node) (bool, string, error) { return pod.Name == "b", "", nil })
	if err != nil {
		t.Fatal(err)
	}
	client, bound := fake.NewClientset(Node("n").Build(), Pod("a").Build(), Pod("b").Build()), make(chan string, 2)
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		bound <- action.(clienttesting.CreateAction).GetObject().(*v1.Binding).Name
		return true, nil, nil
	})
	s, err := factory.NewConfigFactory(client, quiet(factory.Options{Registry: rules})).CreateFromKeys([]string{"OnlyB"}, nil)
	run(t, s, err)
	testcluster.Eventually(t, "a binding", func() bool { return len(bound) > 0 })
	equal(t, "bound pod", <-bound, "b")
}

func TestRetryAfterIsHonoured(t *testing.T) {
	var first time.Time
	waited := make(chan time.Duration, 1)
	rec := record(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/binding"):
			serving(Node("a").Build(), podWithUID(Pod("web")), http.StatusCreated)(w, r)
		case first.IsZero():
			first = time.Now()
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case len(waited) == 0:
			waited <- time.Since(first)
		}
	})
	schedule(t, rec.client, factory.Options{InitialBackoff: time.Millisecond}, `{}`)
	if got := <-waited; got < time.Second {
		t.Errorf("the Binding was sent again after %v", got)
	}
}

func TestAServerNewerThanBerthDrawsAWarning(t *testing.T) {
	for version, want := range map[string]bool{"v1.37.3": false, "v1.38.0-eks-1": true} {
		rec := record(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/version" {
				_, _ = fmt.Fprintf(w, `{"gitVersion": %q}`, version)
			} else {
				serving(Node("a").Build(), Pod("p").Gated("wait").Build(), http.StatusCreated)(w, r)
			}
		})
		log, err := os.Create(testcluster.File(t, ""))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = log.Close() })
		s, err := factory.NewConfigFactory(rec.client, factory.Options{Logger: slog.New(slog.NewTextHandler(log, nil))}).Create()
		run(t, s, err)
		var text []byte
		testcluster.Eventually(t, "the start", func() bool {
			text, _ = os.ReadFile(log.Name())
			return strings.Contains(string(text), "Scheduling pods")
		})
		equal(t, "warning for "+version, strings.Contains(string(text), "The server is newer than berth"), want)
	}
}
