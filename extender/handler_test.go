package extender_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/extender"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func whole(p PodBuilder, nodes ...NodeBuilder) extenderv1.ExtenderArgs {
	list := &v1.NodeList{}
	for _, node := range nodes {
		list.Items = append(list.Items, *node.Build())
	}
	return extenderv1.ExtenderArgs{Pod: p.Build(), Nodes: list}
}

func TestFilterGivesEveryRefusedNodeAReasonAndSaysIfEvictionCouldHelp(t *testing.T) {
	hog := func(node string) Object { return pod("hog-" + node).Requests("cpu=4").On(node) }
	r := newRig(t, extender.Options{AtRest: true}, web("peer").On("a"), racked("full").Zone("x"), hog("full"),
		Node("bare").Zone("x"), Node("bare-and-full").Zone("x"), hog("bare-and-full"), racked("sulky").Zone("x").Labels("mood=bad"))

	equal(t, "reply",
		ask[extenderv1.ExtenderFilterResult](r, "filter", offer(web("p").Requests("cpu=1"), "a b full bare bare-and-full sulky stranger")),
		extenderv1.ExtenderFilterResult{
			NodeNames:   &[]string{"a"},
			FailedNodes: map[string]string{"full": noCPU},
			FailedAndUnresolvableNodes: map[string]string{
				"b": otherZone, "bare": noRack, "bare-and-full": noRack,
				"sulky": "Moody: node(s) sulked", "stranger": "node(s) were not known to berth",
			},
		})
}

func TestNoFitIsAnAnswerButAnUnknownNodeIsWorthARetry(t *testing.T) {
	r := newRig(t, extender.Options{}, Node("bare"))
	status, body := r.post(t.Context(), "filter", encode(t, offer(pod("p"), "bare")))
	equal(t, "reply", fmt.Sprint(status, body), `200{"NodeNames":[],"FailedAndUnresolvableNodes":{"bare":"`+noRack+`"}}`)
	contains(t, r.filter(pod("p"), "bare new"), "not known yet")
	equal(t, "with a known node that fits", r.filter(pod("p"), "a new"), "a")
}

func TestNodesModeJudgesTheNodesSentAndReturnsThemUnchanged(t *testing.T) {
	at := func(version string, node NodeBuilder) NodeBuilder {
		return node.With(func(n *v1.Node) { n.ResourceVersion = version })
	}
	same, stranger := at("5", racked("same").Image("app", 10)), racked("stranger")
	r := newRig(t, extender.Options{AtRest: true}, same, at("6", racked("edited")), pod("hog").Requests("cpu=4").On("b"))
	request := whole(pod("p").Requests("cpu=1"), same, at("7", Node("edited")), stranger, racked("b"))

	for range 2 {
		reply := ask[extenderv1.ExtenderFilterResult](r, "filter", request)
		equal(t, "reply", encode(t, reply), encode(t, extenderv1.ExtenderFilterResult{
			Nodes:                      whole(pod("p"), same, stranger).Nodes,
			FailedNodes:                map[string]string{"b": noCPU},
			FailedAndUnresolvableNodes: map[string]string{"edited": noRack},
		}))
	}
	equal(t, "scores", ask[extenderv1.HostPriorityList](r, "prioritize", whole(pod("p"), racked("b"), stranger)),
		extenderv1.HostPriorityList{{Host: "stranger", Score: 3}})
	equal(t, "in berth's own view", r.filter(pod("p"), "edited stranger"), "edited")
	equal(t, "warnings", strings.Count(r.log.String(), "nodeCacheCapable"), 1)
}

func TestOldSpellingsOfKeysWork(t *testing.T) {
	r := newRig(t, extender.Options{AtRest: true})
	const p, kept = `{"metadata": {"name": "p"}}`, `{"NodeNameToMetaVictims":{"a":{"Pods":[{"UID":"u"}],"NumPDBViolations":2}}}`
	for _, tc := range [][3]string{
		{"filter", `{"pod": ` + p + `, "nodenames": ["a"]}`, `{"NodeNames":["a"]}`},
		{
			"filter", `{"pod": ` + p + `, "nodes": {"items": [{"metadata": {"name": "c", "labels": {"rack": "1"}}, ` +
				`"status": {"allocatable": {"pods": "1"}}}]}}`,
			`{"Nodes":{"items":[{"metadata": {"name": "c"`,
		},
		{"preempt", `{"pod": ` + p + `, "nodeToMetaVictims": {"a": {"pods": [{"uid": "u"}], "numPDBViolations": 2}}}`, kept},
		{"preempt", `{"pod": ` + p + `, "nodeToVictims": {"a": {"pods": [{"metadata": {"uid": "u"}}], "numPDBViolations": 2}}}`, kept},
		{"bind", `{"podName": "p", "podNamespace": "n", "podUID": "u", "node": "a"}`, "start the extender with --enable-bind"},
	} {
		status, body := r.post(t.Context(), tc[0], tc[1])
		equal(t, "status", status, http.StatusOK)
		contains(t, body, tc[2])
	}
}

func TestPreemptKeepsOnlyTheNodesThatEvictionWouldOpen(t *testing.T) {
	half := func(name, node string) PodBuilder { return pod(name).Requests("cpu=2").On(node) }
	victims := map[string][]PodBuilder{
		"a": {half("a1", "a"), half("a2", "a")}, "b": {half("b1", "b")},
		"bare": {half("c1", "bare")}, "stranger": {half("d1", "stranger")}, "roomy": {},
	}
	r := newRig(t, extender.Options{AtRest: true}, Node("bare"), racked("roomy"), half("b2", "b"))
	big := pod("big").Requests("cpu=3")
	byName := extenderv1.ExtenderPreemptionArgs{Pod: big.Build(), NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{"null": nil}}
	byNode := extenderv1.ExtenderPreemptionArgs{Pod: big.Build(), NodeNameToVictims: map[string]*extenderv1.Victims{"null": nil}}
	for node, pods := range victims {
		named, whole := &extenderv1.MetaVictims{NumPDBViolations: 1}, &extenderv1.Victims{NumPDBViolations: 1}
		for _, p := range pods {
			r.set(p)
			named.Pods, whole.Pods = append(named.Pods, &extenderv1.MetaPod{UID: string(p.Build().UID)}), append(whole.Pods, p.Build())
		}
		byName.NodeNameToMetaVictims[node], byNode.NodeNameToVictims[node] = named, whole
	}

	for _, request := range []extenderv1.ExtenderPreemptionArgs{byName, byNode} {
		equal(t, "reply", ask[extenderv1.ExtenderPreemptionResult](r, "preempt", request).NodeNameToMetaVictims,
			map[string]*extenderv1.MetaVictims{"a": {Pods: []*extenderv1.MetaPod{{UID: "a1"}, {UID: "a2"}}, NumPDBViolations: 1}})
	}
	equal(t, "with nobody evicted yet", r.filter(big, "a"), "")
}

func TestBadRequestsGetAClearErrorAndTheHandlerCarriesOn(t *testing.T) {
	r := newRig(t, extender.Options{AtRest: true})
	const p = `"Pod": {"metadata": {"name": "p"}}`
	for _, tc := range [][3]string{
		{"filter", ``, "not the whole JSON"},
		{"filter", `{` + p + `, "NodeNames": ["a"`, "not the whole JSON"},
		{"filter", `[]`, "not the whole JSON"},
		{"filter", `{}`, "has no pod"},
		{"prioritize", `{"Pod": null, "NodeNames": ["a"]}`, "has no pod"},
		{"preempt", `{"Pod": {}}`, "has no pod"},
		{"filter", `{` + p + `}`, "offers no node"},
		{"prioritize", `{` + p + `, "NodeNames": [], "Nodes": {"items": []}}`, "offers no node"},
		{"preempt", `{` + p + `, "NodeNameToMetaVictims": {}}`, "offers no node"},
		{"filter", `{` + p + `, "NodeNames": "a"}`, "must be a list"},
		{"filter", `{` + p + `, "Nodes": {"items": [null]}}`, "Nodes.items[0] has no metadata.name"},
		{"filter", `{` + p + `, "Nodes": {"items": [{"metadata": {"name": "a"}, "spec": 1}]}}`, "Nodes.items[0] is not a node"},
		{"preempt", `{` + p + `, "NodeNameToMetaVictims": {"a": {"Pods": [null]}}}`, "has no UID"},
		{"filter", `{"Pod": {"spec": {"overhead": {"cpu": "1e-200000000"}}}}`, "an exponent of 99"},
		{"bind", `{"PodName": "p", "PodNamespace": "n", "Node": "a"}`, "needs all of"},
		{"filter", `{` + p + `, "NodeNames": [""` + strings.Repeat(`,""`, 100_000) + `]}`, "100,000 items at most"},
		{"filter", `{"Pod": {"kind": "` + strings.Repeat("x", 4<<20) + `"}}`, "4 MiB at most"},
		{"filter", `{"Pod": {"spec": {"containers": [{}` + strings.Repeat(",{}", 300_000) + `]}}}`, "250,000 objects"},
		{"filter", `{"Pod": {"metadata": {"name": "p"}}, "Nodes": {"items": [` +
			strings.Repeat(`{"metadata": {"name": "n"}, "spec": {"taints": [{}`+strings.Repeat(",{}", 200_000)+`]}},`, 5) + `{}]}}`,
			"1,000,000 JSON objects"},
	} {
		status, body := r.post(t.Context(), tc[0], tc[1])
		equal(t, "status for "+tc[2], status, http.StatusBadRequest)
		contains(t, body, tc[2])
	}

	huge := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/filter", io.MultiReader())
	huge.ContentLength = extender.MaxBodySize + 1
	for want, request := range map[int]*http.Request{
		http.StatusRequestEntityTooLarge: huge,
		http.StatusMethodNotAllowed:      httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/filter", nil),
		http.StatusNotFound:              httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/predicates", nil),
	} {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, request)
		equal(t, "status", w.Code, want)
		contains(t, w.Body.String(), `{"Error":"berth: `)
	}
	equal(t, "afterwards", r.filter(pod("p"), "a b"), "a b")
}

func TestARulesPanicFailsThatRequestOnly(t *testing.T) {
	r := newRig(t, extender.Options{})
	equal(t, "filter", r.filter(pod("cursed"), "a b"), "berth: rule Moody: panic: a bug")
	status, _ := r.post(t.Context(), "prioritize", encode(t, offer(pod("cursed"), "a b")))
	equal(t, "status of prioritize", status, http.StatusServiceUnavailable)
	equal(t, "the next pod", r.filter(pod("p"), "a b"), "a b")
	equal(t, "failures counted", count(t, r.metrics, "berth_extender_requests_total", "failed"), 2)
	contains(t, r.log.String(), "a bug")
}

func TestNothingIsGuessedBeforeTheHandlerIsReady(t *testing.T) {
	r := newRig(t, extender.Options{Ready: func() error { return errors.New("still listing pods") }})
	for verb, want := range map[string]int{"filter": 200, "bind": 200, "prioritize": 503, "preempt": 503} {
		status, body := r.post(t.Context(), verb, encode(t, offer(pod("p"), "a")))
		equal(t, verb, fmt.Sprint(status, body), fmt.Sprint(want, `{"Error":"berth: still listing pods"}`))
	}
}

// The race detector does most of this test's work.
func TestEveryVerbAnswersDuringChurn(t *testing.T) {
	server := fake.NewClientset()
	r := newRig(t, extender.Options{Binder: server.CoreV1(), HoldLimit: time.Millisecond, MaxWait: time.Minute})
	var work sync.WaitGroup
	for seed := range uint64(4) {
		work.Go(func() {
			random := NewRandom(seed, 6)
			for i := range 60 {
				node, p := random.Node(random.NodeName()), random.Pod(fmt.Sprint("p", seed, "-", i)).With(func(p *v1.Pod) { p.UID = "u" })
				r.set(node, random.Pod(fmt.Sprint("running", i%9)).On(random.NodeName()))
				r.Delete(random.Node(random.NodeName()).Build())
				if err := server.Tracker().Add(p.Build()); err != nil {
					t.Error(err)
				}
				equal(t, "error", ask[extenderv1.ExtenderFilterResult](r, "filter", whole(p, node, racked("c"))).Error, "")
				ask[extenderv1.HostPriorityList](r, "prioritize", offer(p, "a n1 n2"))
				ask[extenderv1.ExtenderPreemptionResult](r, "preempt", extenderv1.ExtenderPreemptionArgs{
					Pod: p.Build(), NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{"a": {Pods: []*extenderv1.MetaPod{{UID: "u"}}}},
				})
				r.bind(p, "a")
				r.Delete(p.Build())
			}
		})
	}
	work.Wait()
}

func FuzzHandler(f *testing.F) {
	p := web("p").Requests("cpu=1").Avoids(Required, Term("rack", "app=web"))
	f.Add(uint8(0), encode(f, offer(p, "a b c")))
	f.Add(uint8(0), encode(f, whole(p, racked("a"), Node("c"), Node("c"))))
	f.Add(uint8(1), encode(f, whole(p, racked("b").Image("app", 1))))
	f.Add(uint8(2), encode(f, extenderv1.ExtenderPreemptionArgs{
		Pod: p.Build(), NodeNameToVictims: map[string]*extenderv1.Victims{"a": {Pods: []*v1.Pod{web("peer").Build()}}},
	}))
	f.Add(uint8(3), `{"PodName": "p", "PodNamespace": "default", "PodUID": "p", "Node": "b"}`)
	f.Fuzz(func(t *testing.T, verb uint8, body string) {
		r := newRig(t, extender.Options{Binder: fake.NewSimpleClientset(pod("p").Build()).CoreV1(), AtRest: true}, web("peer").On("a"))
		status, reply := r.post(t.Context(), []string{"filter", "prioritize", "preempt", "bind"}[verb%4], body)
		if status == http.StatusInternalServerError || !json.Valid([]byte(reply)) || strings.Contains(reply, "panic: runtime") {
			t.Errorf("status %d: %s", status, reply)
		}
		equal(t, "afterwards", r.filter(web("q"), "a b c"), "a")
	})
}

func BenchmarkFilterAndPrioritize(b *testing.B) {
	r := newRig(b, extender.Options{AtRest: true})
	var names []string
	var nodes []NodeBuilder
	for i := range 5000 {
		node := racked(fmt.Sprint("node-", i)).With(func(n *v1.Node) { n.ResourceVersion = "1" })
		for j := range 10 {
			node = node.Image(fmt.Sprintf("registry.example/image@sha256:%064d", j), 100)
		}
		r.set(node, pod(fmt.Sprint("running-", i)).Requests(fmt.Sprintf("cpu=%dm", i%4*500)).On(node.Build().Name))
		if i < 500 {
			names = append(names, node.Build().Name)
			nodes = append(nodes, node)
		}
	}
	for mode, request := range map[string]extenderv1.ExtenderArgs{
		"names": offer(pod("p"), strings.Join(names, " ")),
		"nodes": whole(pod("p"), nodes...),
	} {
		body := encode(b, request)
		b.Run(mode, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r.post(b.Context(), "filter", body)
				r.post(b.Context(), "prioritize", body)
			}
		})
	}
}
