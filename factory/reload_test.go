package factory_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1alpha3 "k8s.io/api/resource/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

func reloadWaitsForItsWatches(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Zone("x").Has("cpu=64"), Node("b").Zone("y"), Service("web", "app=web"),
		Pod("peer").Labels("app=web").On("b"), Pod("p").Labels("app=web"))
	var allowed atomic.Bool
	s := schedule(t, clientThrough(c, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/services") && !allowed.Load() {
			return reply(http.StatusForbidden)
		}
		return send()
	}), factory.Options{}, `{"predicates": [{"argument": {"cel": {"expression": "false", "message": "closed"}}}], "priorities": []}`)
	const parked = "Unschedulable: 0/2 nodes are available: 2 closed."
	c.Await(t, "p", parked)

	next := parse(t, `{"predicates": [{"argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}}], `+
		`"priorities": [{"name": "LeastRequestedPriority", "weight": 1}]}`)
	if err := s.Reload(t.Context(), next); err == nil || !strings.HasSuffix(err.Error(), "forbidden to list and watch services") {
		t.Errorf("Reload() = %v", err)
	}
	equal(t, "readiness", s.Ready(), nil)
	c.Await(t, "p", parked)

	allowed.Store(true)
	equal(t, "the second Reload", s.Reload(t.Context(), next), nil)
	c.Await(t, "p", "b")
}

func changedServiceRequeuesAPod(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Zone("x"), Node("full").Zone("y"), Service("web", "app=web"),
		whole("peer").Labels("app=web").On("full"), whole("p").Labels("app=web"))
	schedule(t, c.Client, factory.Options{},
		`{"extends": "DefaultProvider", "predicates": [{"argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}}]}`)
	awaitMessage(t, c, "p", "didn't match service affinity")
	c.Delete(t, Service("web", ""))
	c.Await(t, "p", "a")
}

func reloadTriesTheRulesFirst(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Labels("rack=1"), Node("bare"),
		Pod("web").Labels("app=web").NodeSelector("rack=1"), Pod("plain").NodeSelector("rack=1"))
	s := schedule(t, c.Client, factory.Options{}, `{}`)
	c.Await(t, "web", "a")
	c.Await(t, "plain", "a")
	predicate := func(cel string) string { return `"predicates": [{"name": "R", "argument": {"cel": {` + cel + `}}}]` }
	priority := func(cel string) string {
		return `"priorities": [{"name": "R", "weight": 1, "argument": {"cel": {` + cel + `}}}]`
	}
	const misspelt, noSuchKey = `node.metadata.labels['rakc'] == '1'`, "rule R: no such key: rakc"
	for _, row := range []struct{ rule, want string }{
		{predicate(`"expression": "` + misspelt + `"`), noSuchKey},
		{predicate(`"when": "has(pod.metadata.labels.app)", "expression": "` + misspelt + `"`), "for the pod default/web"},
		{predicate(`"when": "pod.metadata.labels['ap'] == 'web'", "expression": "true"`), "rule R: when: no such key: ap"},
		{predicate(`"expression": "node.metadata.name != 'bare' && ` + misspelt + `"`), noSuchKey},
		{predicate(`"expression": "node.metadata.name == 'to-come'"`), ""},
		{priority(`"expression": "int(node.metadata.labels['rakc'])"`), noSuchKey},
		{predicate(`"expression": "node.metadata.labels['rack'] != pod.metadata.labels['app']"`), ""},
	} {
		err := s.Reload(t.Context(), parse(t, "{"+row.rule+"}"))
		if (err == nil) != (row.want == "") || err != nil && !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s: Reload() = %v, want %q", row.rule, err, row.want)
		}
	}
}

func startingWithASlipIsNotReady(t *testing.T, c *testcluster.Cluster) {
	const slip = `"predicates": [{"name": "R", "argument": {"cel": {"expression": "node.metadata.labels['rakc'] == '1'"}}}]`
	c.Create(t, Node("a"), Pod("web").On("a"))
	s := schedule(t, c.Client, factory.Options{}, "{"+slip+"}")
	testcluster.Eventually(t, "Ready to name the rule", func() bool {
		return strings.Contains(fmt.Sprint(s.Ready()), "rule R: no such key: rakc")
	})
	equal(t, "an edit of something else", s.Reload(t.Context(), parse(t, "{"+slip+`, "priorities": []}`)), nil)
	equal(t, "the correction", s.Reload(t.Context(), parse(t, "{}")), nil)
	equal(t, "Ready", s.Ready(), nil)
}

func reloadKeepsPreemptionOff(t *testing.T, c *testcluster.Cluster) {
	profile := build(t, factory.NewRegistry(), `{}`)
	profile.Preemption.Disabled = true
	s, err := factory.NewConfigFactory(c.Client, quietly()).CreateFromProfiles(map[string]*algorithm.Profile{"berth": profile})
	run(t, s, err)
	equal(t, "Reload", s.Reload(t.Context(), parse(t, `{}`)), nil)
	c.Create(t, Node("a"), whole("cheap").On("a"))
	c.Create(t, whole("probe"))
	c.Await(t, "probe", noCPU)
	c.Create(t, whole("urgent").Priority(1))
	c.Await(t, "urgent", noCPU)
	equal(t, "the nomination", c.Pod(t, "urgent").Status.NominatedNodeName, "")
}

type reserving struct{}

func (reserving) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return algorithm.Filter{
		Check:   func(*algorithm.Node) algorithm.Verdict { return algorithm.Fits },
		Reserve: func(*algorithm.Node) []metav1.Object { return []metav1.Object{&v1.ConfigMap{}} },
	}, nil
}

func foreignReservationIsRefused(t *testing.T, c *testcluster.Cluster) {
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Seat", Predicate: reserving{}}}}
	s, err := factory.NewConfigFactory(c.Client, quietly()).CreateFromProfiles(map[string]*algorithm.Profile{"berth": profile})
	run(t, s, err)
	c.Create(t, Node("a"), Pod("p"))
	awaitMessage(t, c, "p", "rule Seat: its Filter has Reserve or Reset")
}

func longNameKeepsItsEvents(t *testing.T, c *testcluster.Cluster) {
	name := strings.Repeat("long-name", 7)[:62] + ".example.com"
	schedule(t, c.Client, factory.Options{SchedulerName: name}, `{}`)
	c.Create(t, Node("a"), Pod("named-at-length").With(func(p *v1.Pod) { p.Spec.SchedulerName = name }))
	testcluster.Eventually(t, "an event", func() bool {
		options := metav1.ListOptions{FieldSelector: "involvedObject.name=named-at-length"}
		return len(Must(c.Client.CoreV1().Events("default").List(t.Context(), options)).Items) > 0
	})
}

// 1.34 has them in v1alpha3 alone.
func TestDeviceTaintRulesOfAnOlderVersionAreWatched(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, "--feature-gates=DRADeviceTaints=true", "--runtime-config=resource.k8s.io/v1alpha3=true")
	rule := Plain(&resourcev1alpha3.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "broken"}, Spec: resourcev1alpha3.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1alpha3.DeviceTaintSelector{Pool: new("a")},
		Taint:          resourcev1alpha3.DeviceTaint{Key: "broken", Effect: resourcev1alpha3.DeviceTaintEffectNoSchedule},
	}})
	c.Create(t, Node("a"), GPUs(), Devices("a", 1), DeviceClaim("c", 1), rule, Pod("p").Uses("c"))
	schedule(t, c.Client, factory.Options{}, `{}`)
	awaitMessage(t, c, "p", "cannot allocate all claims")
	c.Delete(t, rule)
	c.Await(t, "p", "a")
}
