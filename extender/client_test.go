package extender_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func replying(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func serving(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// clientOf returns a client with every verb, and any more keys given.
func clientOf(t *testing.T, url, more string, options extender.ClientOptions) *extender.Client {
	t.Helper()
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	clients, err := extender.NewClients(parse(t, fmt.Sprintf(`{"extenders": [
		{"urlPrefix": %q, "filterVerb": "filter", "prioritizeVerb": "prioritize", "bindVerb": "bind", "weight": 1, %s}]}`, url, more)), options)
	check(t, err)
	return clients[0]
}

func filterAB(t *testing.T, c *extender.Client) string {
	refusals, err := c.Filter(t.Context(), big("p").Build(), []*v1.Node{Node("a").Build(), Node("b").Build()})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(refusals)
}

const namesMode = `"nodeCacheCapable": true`

func TestClientSendsWhatKubeSchedulerDoes(t *testing.T) {
	var got []string
	url := serving(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = append(got, fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("Content-Type"), " ", string(body)))
		replying(http.StatusOK, "null")(w, r)
	}))
	byName, byNode := clientOf(t, url+"/v1//", namesMode, extender.ClientOptions{}), clientOf(t, url, "", extender.ClientOptions{})
	filterAB(t, byName)
	_, err := byNode.Prioritize(t.Context(), pod("p").Build(), []*v1.Node{Node("a").Build()})
	check(t, errors.Join(err, extender.Clients{byName}.Named()[0].Bind(t.Context(), algorithm.IDOf(pod("p").Build()), "a")))
	equal(t, "requests", got, []string{
		"POST /v1/filter application/json " + encode(t, offer(big("p"), "a b")),
		"POST /prioritize application/json " + encode(t, whole(pod("p"), Node("a"))),
		`POST /v1/bind application/json {"PodName":"p","PodNamespace":"default","PodUID":"p","Node":"a"}`,
	})
}

func TestOnlyThePassListOfAFilterReplyDecides(t *testing.T) {
	const nodeA, neither = `"Nodes": {"items": [{"metadata": {"name": "a"}}]}`, "map[a:{  false false false} b:{  false false false}]"
	for _, tc := range []struct {
		mode        string
		status      int
		reply, want string
	}{
		{namesMode, 200, `{"NodeNames": ["a", "b", "a"]}`, "map[]"},
		{namesMode, 200, `{}`, neither},
		{namesMode, 200, `{"nodenames": ["a"], "failedNodes": {"a": "yet it passes", "b": "full"}}`, "map[b:{full  false false false}]"},
		{
			namesMode, 200, `{"NodeNames": ["a"], "FailedNodes": {"b": "full"}, "FailedAndUnresolvableNodes": {"b": "far"}}`,
			"map[b:{far  true false false}]",
		},
		{namesMode, 200, `{` + nodeA + `}`, "map[b:{  false false false}]"},
		{"", 200, `{` + nodeA + `}`, "map[b:{  false false false}]"},
		{"", 200, `{"NodeNames": ["a", "b"]}`, neither},
		{namesMode, 200, `{"NodeNames": ["a", "ghost"]}`, `it passed the node "ghost", which was not offered`},
		{"", 200, `{"Nodes": {"items": [{"metadata": {"name": "ghost"}}]}}`, `it passed the node "ghost", which was not offered`},
		{namesMode, 200, `{"NodeNames": ["a"], "Error": "not today"}`, "not today"},
		{namesMode, 201, `{"NodeNames": ["a"]}`, "filter: the reply has status 201"},
		{namesMode, 200, ``, "filter: cannot read the reply: unexpected end of JSON input"},
	} {
		equal(t, tc.reply, filterAB(t, clientOf(t, serving(t, replying(tc.status, tc.reply)), tc.mode, extender.ClientOptions{})), tc.want)
	}
}

func TestScoresAreTakenAsKubeSchedulerTakesThem(t *testing.T) {
	const reply = `[{"host": "a", "score": 3}, {"Host": "a", "Score": 4}, {"Host": "b", "Score": -1000}]`
	c := clientOf(t, serving(t, replying(200, reply)), "", extender.ClientOptions{})
	scores, err := c.Prioritize(t.Context(), pod("p").Build(), nil)
	check(t, err)
	equal(t, "scores", scores, map[string]int64{"a": 70, "b": -10000})
}

func TestAFailedCallIsLoggedAndCountedWithoutThePassword(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	var log syncedBuffer
	options := extender.ClientOptions{Logger: slog.New(slog.NewTextHandler(&log, nil)), Metrics: prometheus.NewRegistry()}
	for _, url := range []string{gone.URL, serving(t, replying(200, `[{"Host": "a", "Score": 9.5}]`))} {
		_, err := clientOf(t, strings.Replace(url, "//", "//me:secret@", 1), "", options).Prioritize(t.Context(), pod("p").Build(), nil)
		if err == nil || strings.Contains(err.Error()+log.String(), "secret") {
			t.Errorf("error = %v, with the log %s; want one without the password", err, log.String())
		}
		contains(t, log.String(), "extender="+url+" verb=prioritize")
		equal(t, "failures", count(t, options.Metrics.(*prometheus.Registry), "berth_extender_calls_total", url, "prioritize", "failed"), 1)
	}
}

func TestASilentExtenderIsTimedOut(t *testing.T) {
	url := serving(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	contains(t, filterAB(t, clientOf(t, url, `"httpTimeout": 1000000`, extender.ClientOptions{})), "Timeout exceeded")
}

func TestClientSpeaksTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		replying(200, fmt.Sprintf(`{"Error": "shown a certificate: %t"}`, len(r.TLS.PeerCertificates) > 0))(w, r)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, slog.NewLogLogger(slog.DiscardHandler, 0)
	server.StartTLS()
	defer server.Close()
	cert, key := Certificate("scheduler")
	data := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	ca := `"caData": "` + data(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))) + `"`

	for keys, want := range map[string]string{
		``:                                "unknown authority",
		`"enableHttps": true`:             "or set tlsConfig.insecure",
		`"tlsConfig": {"insecure": true}`: "shown a certificate: false",
		`"tlsConfig": {` + ca + `}`:       "shown a certificate: false",
		`"tlsConfig": {` + ca + `, "serverName": "other.test"}`:                                       "not other.test",
		`"enableHttps": true, "tlsConfig": {"caData": "` + data(cert) + `"}`:                          "unknown authority",
		`"tlsConfig": {` + ca + `, "certData": "` + data(cert) + `", "keyData": "` + data(key) + `"}`: "shown a certificate: true",
	} {
		contains(t, filterAB(t, clientOf(t, server.URL, keys, extender.ClientOptions{})), want)
	}
}

func TestAPodIsNotRedirectedFromHTTPSToPlainHTTP(t *testing.T) {
	server := httptest.NewTLSServer(http.RedirectHandler(serving(t, replying(200, `{"Error": "it was sent"}`)), http.StatusTemporaryRedirect))
	defer server.Close()
	insecure := clientOf(t, server.URL, `"tlsConfig": {"insecure": true}`, extender.ClientOptions{})
	contains(t, filterAB(t, insecure), "redirects from HTTPS to plain HTTP")
}

func TestManagedResourcesChooseThePods(t *testing.T) {
	c := clientOf(t, "http://localhost", `"managedResources": [{"name": "example.com/gpu"}]`, extender.ClientOptions{})
	var wanted []bool
	for _, p := range []PodBuilder{
		pod("p").Requests("cpu=1"), pod("p").Requests("example.com/gpu=1"),
		pod("p").Limits("example.com/gpu=1"), pod("p").Init("example.com/gpu=0"),
	} {
		wanted = append(wanted, c.Wants(p.Build()))
		equal(t, "binds it", engine.BinderOf(&algorithm.Profile{Extenders: extender.Clients{c}.Named()}, p.Build()) != nil, c.Wants(p.Build()))
	}
	equal(t, "wanted", wanted, []bool{false, true, true, true})
}

func TestIgnorableExtendersGoLast(t *testing.T) {
	clients, err := extender.NewClients(parse(t, `{"extenders": [
		{"urlPrefix": "http://a", "filterVerb": "f", "ignorable": true, "weight": 5},
		{"managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]},
		{"urlPrefix": "http://b", "prioritizeVerb": "p", "weight": 2}]}`), extender.ClientOptions{})
	check(t, err)
	var got []string
	for _, e := range clients.Named() {
		got = append(got, fmt.Sprint(e.Name, " ", e.Weight, " ", e.Ignorable))
	}
	equal(t, "extenders", got, []string{"http://b 2 false", "http://a 0 true"})
}

func TestEveryUnusableEntryIsReported(t *testing.T) {
	_, err := extender.NewClients(parse(t, `{"extenders": [
{"urlPrefix": "me:secret@host", "filterVerb": "f"},
{"urlPrefix": "https://b", "filterVerb": "f", "tlsConfig": {"caFile": "missing.pem"}},
{"urlPrefix": "https://c", "filterVerb": "f", "tlsConfig": {"keyFile": "key.pem"}}]}`), extender.ClientOptions{})
	equal(t, "faults", strings.Split(fmt.Sprint(err), "\n"), []string{
		`policy, line 2, column 15: extenders[0].urlPrefix: this is not an HTTP address; write one such as "http://127.0.0.1:8888"`,
		`policy, line 3, column 60: extenders[1].tlsConfig: it cannot be used: ` +
			`open missing.pem: no such file or directory; check the certificates and the key`,
		`policy, line 4, column 60: extenders[2].tlsConfig: it cannot be used: ` +
			`it has only one of a certificate and its key; check the certificates and the key`,
	})
}

// Rules behind the protocol must pass exactly the nodes that they would if built
// in, and the best node by their 11 steps must be a best node by their own scores.
func TestRulesJudgeAlikeBuiltInAndBehindAnExtender(t *testing.T) {
	const moved = `"predicates": [
			{"name": "GeneralPredicates"}, {"name": "EvenPodsSpread"}, {"name": "MatchInterPodAffinity"},
			{"name": "OneZone", "argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}}],
		"priorities": [
			{"name": "LeastRequestedPriority", "weight": 1}, {"name": "InterPodAffinityPriority", "weight": 2},
			{"name": "Racks", "weight": 3, "argument": {"serviceAntiAffinity": {"label": "rack"}}}]`
	registry := factory.NewRegistry()
	builtIn, err1 := registry.Build(parse(t, "{"+moved+"}"))
	served, err2 := registry.BuildExtender(parse(t, "{"+moved+"}"))
	calling, err3 := registry.Build(parse(t, `{"predicates": [], "priorities": []}`))
	check(t, errors.Join(err1, err2, err3))

	for seed := range uint64(8) {
		random := NewRandom(seed, 20)
		var objects []Object
		for i := range random.Nodes {
			objects = append(objects,
				random.Node(fmt.Sprint("n", i)), random.Pod(fmt.Sprint("running", i)).On(random.NodeName()), Plain(random.Other()))
		}
		ours, quiet := Cluster(objects...), slog.New(slog.DiscardHandler)
		h := extender.NewHandler((*algorithm.Cluster)(Cluster(objects...)), served, extender.Options{Logger: quiet})
		profile := *calling
		profile.Extenders = extender.Clients{clientOf(t, serving(t, h), []string{namesMode, ""}[seed%2], extender.ClientOptions{})}.Named()

		for i := range 25 {
			p := random.Pod(fmt.Sprint("p", i))
			want, err1 := ours.Explain(t.Context(), builtIn, p.Build(), 0)
			got, err2 := ours.Explain(t.Context(), &profile, p.Build(), 0)
			check(t, errors.Join(err1, err2))
			for j, node := range want.Nodes {
				if (len(node.Refusals) == 0) != (len(got.Nodes[j].Refusals) == 0) {
					t.Fatalf("seed %d, pod %d, node %s: built in, %v; behind the extender, %v", seed, i, node.Name, node.Refusals, got.Nodes[j].Refusals)
				}
			}
			if got.Node != "" {
				total := func(name string) int64 {
					return want.Nodes[slices.IndexFunc(want.Nodes, func(n algorithm.NodeReport) bool { return n.Name == name })].Total
				}
				equal(t, fmt.Sprintf("seed %d, pod %d: the chosen node's score", seed, i), total(got.Node), total(want.Node))
				ours.Set(p.On(got.Node).Build())
				h.Set(p.On(got.Node).Build())
			}
		}
	}
}

func TestABindReplysErrorIsToldFromAFailedCall(t *testing.T) {
	for reply, want := range map[string]bool{encode(t, extenderv1.ExtenderBindingResult{Error: "no"}): true, "": false} {
		c := clientOf(t, serving(t, replying(200, reply)), "", extender.ClientOptions{})
		err := extender.Clients{c}.Named()[0].Bind(t.Context(), algorithm.PodID{}, "a")
		replied := binding.IsRefusal(err)
		equal(t, fmt.Sprint(err), []bool{err != nil, replied}, []bool{true, want})
	}
}

func TestAnExtenderHasASayInWhoIsEvicted(t *testing.T) {
	record := func(name string) []algorithm.AssignedPod {
		return []algorithm.AssignedPod{{PodID: algorithm.IDOf(pod(name).Build())}}
	}
	candidates := []algorithm.Candidate{
		{Node: Node("a").Build(), Victims: record("a1"), Spared: record("a2")},
		{Node: Node("b").Build(), Victims: record("b1")},
	}
	const asked = `"preemptVerb": "preempt", ` + namesMode
	for _, tc := range [][4]string{
		{namesMode, `{"NodeNames": ["b"]}`, `"NodeNames":["a","b"]`, "b: b1"},
		{asked, `{}`, `"NodeNameToMetaVictims":{"a":{"Pods":[{"UID":"a1"}]`, ""},
		{
			`"preemptVerb": "preempt"`, `{"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "a2"}]}, "ghost": {}, "b": null}}`,
			`"NodeNameToVictims":{"a":{"Pods":[{"metadata":{"name":"a1"`, "a: a2",
		},
		{asked, `{"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "b1"}]}}}`, "", "it chose a victim that is not on the node a"},
	} {
		c := clientOf(t, serving(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			contains(t, string(body), tc[2])
			replying(http.StatusOK, tc[1])(w, r)
		})), tc[0], extender.ClientOptions{})
		got := ""
		kept, err := c.Preempt(t.Context(), pod("p").Build(), candidates)
		if err != nil {
			got = err.Error()
		}
		for _, candidate := range kept {
			got += candidate.Node.Name + ": " + candidate.Victims[0].Name
		}
		equal(t, tc[1], got, tc[3])
	}
}
