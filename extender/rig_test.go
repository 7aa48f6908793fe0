package extender_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

const rules = `{
	"predicates": [
		{"name": "PodFitsResources"}, {"name": "Moody"},
		{"name": "HasRack", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}},
		{"name": "OneZone", "argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}}],
	"priorities": [{"name": "LeastRequestedPriority", "weight": 1}, {"name": "Moody", "weight": 1}]}`

// The reasons that those rules give.
const (
	noRack    = "HasRack: node(s) didn't have the requested labels"
	otherZone = "OneZone: node(s) didn't match service affinity"
	noCPU     = "PodFitsResources: Insufficient cpu"
)

// A rig is a handler with those rules, and two nodes in two zones.
type rig struct {
	*extender.Handler
	t       testing.TB
	log     syncedBuffer
	metrics *prometheus.Registry
}

func newRig(t testing.TB, options extender.Options, objects ...Object) *rig {
	t.Helper()
	registry := factory.NewRegistry()
	happy := func(pod *v1.Pod, n *algorithm.Node) bool {
		if pod.Name == "cursed" {
			panic("a bug")
		}
		return n.Labels["mood"] != "bad"
	}
	check(t, registry.RegisterFitPredicate("Moody", func(pod *v1.Pod, n *algorithm.Node) (bool, string, error) {
		return happy(pod, n), "node(s) sulked", nil
	}))
	check(t, registry.RegisterPriorityFunction("Moody", func(pod *v1.Pod, n *algorithm.Node) (int64, error) {
		happy(pod, n)
		return 0, nil
	}, 1))
	profile, err := registry.BuildExtender(parse(t, rules))
	check(t, err)

	r := &rig{t: t, metrics: prometheus.NewRegistry()}
	options.Logger, options.Metrics = slog.New(slog.NewTextHandler(&r.log, nil)), r.metrics
	cluster := Cluster(racked("a").Zone("x"), racked("b").Zone("y"), Service("web", "app=web"))
	r.Handler = extender.NewHandler((*algorithm.Cluster)(cluster), profile, options)
	r.set(objects...)
	return r
}

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Read("policy", strings.NewReader(text))
	check(t, err)
	return p
}

func racked(name string) NodeBuilder { return Node(name).Labels("rack=" + name) }

// pod starts a pod whose UID is its name, as a server would have stored it.
func pod(name string) PodBuilder {
	return Pod(name).With(func(p *v1.Pod) { p.UID, p.ResourceVersion = types.UID(name), "10" })
}

func web(name string) PodBuilder { return pod(name).Labels("app=web") }

func (r *rig) set(objects ...Object) {
	for _, obj := range objects {
		r.Set(obj.Object())
	}
}

// post returns the reply's status and body.
func (r *rig) post(ctx context.Context, verb, body string) (int, string) {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+verb, strings.NewReader(body)))
	return w.Code, strings.TrimSpace(w.Body.String())
}

// ask sends a request and reads the reply as kube-scheduler does.
func ask[Reply, Request any](r *rig, verb string, request Request) (reply Reply) {
	r.t.Helper()
	status, body := r.post(r.t.Context(), verb, encode(r.t, request))
	if err := json.Unmarshal([]byte(body), &reply); err != nil || status != http.StatusOK {
		r.t.Errorf("%s: status %d, %v: %s", verb, status, err, body)
	}
	return reply
}

func offer(p PodBuilder, nodes string) extenderv1.ExtenderArgs {
	return extenderv1.ExtenderArgs{Pod: p.Build(), NodeNames: new(strings.Fields(nodes))}
}

// filter returns the nodes that pass, or the reply's Error.
func (r *rig) filter(p PodBuilder, nodes string) string {
	r.t.Helper()
	reply := ask[extenderv1.ExtenderFilterResult](r, "filter", offer(p, nodes))
	if reply.NodeNames == nil {
		return reply.Error
	}
	return strings.Join(*reply.NodeNames, " ")
}

func encode[T any](t testing.TB, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	return string(text)
}

// count adds up the series of a counter that have all the label values given.
func count(t testing.TB, metrics prometheus.Gatherer, name string, values ...string) (sum int) {
	t.Helper()
	families, err := metrics.Gather()
	check(t, err)
	for _, family := range families {
		for _, series := range family.Metric {
			matches := 0
			for _, label := range series.Label {
				matches += strings.Count(" "+strings.Join(values, " ")+" ", " "+label.GetValue()+" ")
			}
			if family.GetName() == name && matches == len(values) {
				sum += int(series.Counter.GetValue())
			}
		}
	}
	return sum
}

type syncedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to have %q", got, want)
	}
}
