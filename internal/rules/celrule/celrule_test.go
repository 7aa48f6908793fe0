package celrule_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/celrule"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

var compiler = sync.OnceValue(func() *celrule.Compiler {
	c, err := celrule.NewCompiler()
	if err != nil {
		panic(err)
	}
	return c
})

func predicate(t *testing.T, source celrule.Source) celrule.Predicate {
	t.Helper()
	source.Name = "Own"
	rule, faults := compiler().Predicate(source)
	if faults != nil {
		t.Fatal(faults)
	}
	return rule
}

func priority(t *testing.T, source celrule.Source) celrule.Priority {
	t.Helper()
	rule, faults := compiler().Priority(source)
	if faults != nil {
		t.Fatal(faults)
	}
	return rule
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func web() PodBuilder { return Pod("web").Revision("web", "new").Requests("cpu=500m,memory=1Ki") }

// shop has the nodes a, b and c. The first two share a rack.
func shop() []Object {
	return []Object{
		Node("a").Labels("rack=1").Has("example.com/gpu=2"),
		Node("b").Labels("rack=1").Taint("spot", v1.TaintEffectPreferNoSchedule),
		Node("c").Labels("rack=2"),
		web().Named("new-1").On("a").Phase(v1.PodPending),
		web().Named("new-2").On("c").Phase(v1.PodRunning),
		web().Named("leaving").On("c").Terminating(),
		Pod("old").Revision("web", "old").On("a"), Pod("shop-web").Revision("web", "new").In("shop").On("b"),
		Pod("admin").Revision("web-admin", "new").On("b"), Pod("db").Labels("app=db").On("b"),
	}
}

func TestEngineCallsGiveTheClustersNumbers(t *testing.T) {
	for expression, want := range map[string][]int64{
		"peers.count()":                                       {3, 3, 3},
		"peers.countOn(node)":                                 {2, 0, 1},
		"peers.countIn(node, 'rack')":                         {2, 2, 1},
		"siblings.count() * 10 + siblings.countOn(node)":      {21, 20, 21},
		"pods('app in (db, web-admin)').countOn(node)":        {0, 2, 0},
		"pods('app=' + pod.metadata.labels.app).count()":      {3, 3, 3},
		"pods('shop', '').countIn(node, 'rack')":              {1, 1, 0},
		"pods('*', 'app=web').count()":                        {4, 4, 4},
		"(has(pod.spec.affinity) ? peers : siblings).count()": {2, 2, 2},
		"node.starting()":                                     {1, 0, 0},
		"node.used('cpu') / 100":                              {5, 0, 10},
		"node.free('cpu') / 100":                              {35, 40, 30},
		"node.used('pods') + peers.countIn(node, 'rack')":     {4, 5, 3},
		"node.allocatable('cpu') / 100":                       {40, 40, 40},
		"node.allocatable('example.com/gpu')":                 {2, 0, 0},
		"pod.request('cpu') / 10 + pod.request('a.io/b')":     {50, 50, 50},
		"99.9 * double(size(node.spec.taints))":               {0, 99, 0},
		"[1, 2].map(node, node * peers.count()).sum()":        {9, 9, 9},
	} {
		t.Run(expression, func(t *testing.T) {
			equal(t, Scores(t, priority(t, celrule.Source{Expression: expression}), web(), shop()...), want)
		})
	}
}

func TestPodsWithoutAControllerArePeersIfTheirLabelsAreEqual(t *testing.T) {
	rule := priority(t, celrule.Source{Expression: "peers.count()"})
	objects := []Object{Node("a"), Pod("same").Labels("a=1").On("a"), Pod("more").Labels("a=1,b=2").On("a"), Pod("bare").On("a")}
	equal(t, Scores(t, rule, Pod("p").Labels("a=1"), objects...), []int64{1})
	equal(t, Scores(t, rule, Pod("p"), objects...), []int64{0})
}

func TestObjectsHaveTheFieldsOfTheAPI(t *testing.T) {
	pod := web().Tolerates("spot").Mounts("data").Annotation(v1.LastAppliedConfigAnnotation, "secret").With(func(p *v1.Pod) {
		p.Spec.Containers[0].LivenessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromInt32(80)}}}
		p.Spec.InitContainers = []v1.Container{{Env: []v1.EnvVar{{Name: "A"}}}, {Command: []string{"b"}}}
	})
	for _, expression := range []string{
		"node.metadata.labels['rack'] == '1' && node.metadata.name.startsWith('b')",
		"node.spec.taints.all(taint, pod.spec.tolerations.exists(t, t.key == taint.key))",
		"node.metadata.labels[?pod.metadata.name].orValue('none') == 'none'",
		"node.metadata.labels.exists(key, value, key == 'rack' && value == '1')",
		"quantity(node.status.allocatable.memory).isGreaterThan(quantity('1Gi'))",
		"pod.spec.containers[0].resources.requests['cpu'] == '500m'",
		"pod.spec.containers[0].livenessProbe.httpGet.port == 80",
		"pod.spec.volumes.exists(v, v.persistentVolumeClaim.claimName == 'data')",
		"!has(pod.spec.priority) && !pod.spec.hostNetwork && !has(pod.spec.affinity.nodeAffinity) && pod.spec.?hostname.orValue('x') == 'x'",
		"pod.spec.containers.all(c, !node.status.images.exists(i, i.names.exists(name, name == c.image)))",
		"node.metadata.creationTimestamp < timestamp('2000-01-01T00:00:00Z')",
		"cel.bind(labels, node.metadata.labels, labels.rack == '1' && pod.request('memory') == 1024)",
		// What is left out cannot be had by a detour.
		"!has(pod.metadata.annotations) && size(pod.metadata.annotations) == 0",
		"pod.spec.initContainers[0] == pod.spec.initContainers[1] && !has(dyn(pod.spec.initContainers[0]).env)",
		// An error counts only where the result depends on it.
		"node.metadata.labels.nothing == '' || pod.metadata.labels.nothing == '' || " +
			"peers.countIn(node, 'nothing') == 0 || node.used('pods') >= 0",
	} {
		t.Run(expression, func(t *testing.T) {
			equal(t, Verdicts(t, predicate(t, celrule.Source{Expression: expression}), pod, shop()[1]), []string{"fits"})
		})
	}
}

func TestRefusalGivesTheMessageAndTheInputs(t *testing.T) {
	for name, tc := range map[string]struct {
		source celrule.Source
		want   string
	}{
		"of the node alone": {celrule.Source{Expression: "node.metadata.labels.rack == pod.metadata.name"},
			`never node(s) didn't pass rule: node.metadata.labels.rack is "1", pod.metadata.name is "web"`},
		"of its pods": {
			celrule.Source{Expression: "peers.countOn(node) < 1", Message: "crowded"},
			"crowded: peers.countOn(node) is 1",
		},
		"that does not apply": {celrule.Source{Expression: "false", When: "pod.metadata.namespace == 'shop'"}, "fits"},
		"that always applies": {celrule.Source{Expression: "false", When: "true", Message: "no"}, "never no"},
		"for a missing key": {
			celrule.Source{Expression: "node.metadata.labels['zone'] != 'x'"},
			"never node(s) caused an error in Own: no such key: zone",
		},
		"for a missing domain": {
			celrule.Source{Expression: "peers.countIn(node, 'zone') < 9"},
			`never node(s) caused an error in Own: the node has no label "zone"`,
		},
		"for the wrong type": {
			celrule.Source{Expression: "dyn(node.metadata.name)"},
			"never node(s) caused an error in Own: the result is a, not true or false",
		},
		"for an error in when": {
			celrule.Source{Expression: "true", When: "pod.metadata.labels.team == 'x'"},
			"never Own failed: when: no such key: team",
		},
		"for a number that is not set": {
			celrule.Source{Expression: "pod.spec.securityContext.runAsUser != 0"},
			"never node(s) caused an error in Own: no such key: runAsUser",
		},
		"for counting a text": {
			celrule.Source{Expression: "dyn(pod.metadata.name).count() == 0"},
			"never node(s) caused an error in Own: no such overload",
		},
		"for a huge annotation": {
			celrule.Source{Expression: "pod.metadata.annotations.huge != ''"},
			"never node(s) caused an error in Own: the value of huge is longer than 4096 bytes",
		},
		"for a loop that is longer than was assumed": {
			celrule.Source{Expression: "pod.spec.tolerations.all(t, " +
				"node.metadata.name + pod.metadata.annotations.long != t.key + pod.metadata.annotations.long)"},
			"never node(s) caused an error in Own: operation cancelled: actual cost limit exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := web().Annotation("long", strings.Repeat("x", 4096)).Annotation("huge", strings.Repeat("x", 4097)).
				With(func(p *v1.Pod) { p.Spec.Tolerations = make([]v1.Toleration, 300) })
			equal(t, Verdicts(t, predicate(t, tc.source), pod, shop()[0], shop()[3]), []string{tc.want})
		})
	}
}

func TestErrorScoresZeroAndIsShownEvenWhenTheScoreIsReused(t *testing.T) {
	for _, tc := range []struct {
		source celrule.Source
		want   []string
	}{
		{
			celrule.Source{Expression: "60 * int(node.metadata.labels.rack)"},
			[]string{"60 []", "0 [{Own the result is 120, not a number from 0 to 100}]", "0 [{Own no such key: rack}]"},
		},
		{celrule.Source{Expression: "1", When: "1 / size(pod.spec.volumes) > 0"}, slices.Repeat([]string{"0 [{Own when: division by zero}]"}, 3)},
	} {
		cluster, warnings := Cluster(Node("a").Labels("rack=1"), Node("b").Labels("rack=2"), Node("c")), 0
		cluster.OnWarning(func(string, error) { warnings++ })
		profile := &algorithm.Profile{Priorities: []algorithm.WeightedPriority{{Name: "Own", Weight: 1, Priority: priority(t, tc.source)}}}
		for attempt := range 3 {
			e, err := cluster.Explain(t.Context(), profile, web().Build(), 0)
			var got []string
			for _, node := range e.Nodes {
				got = append(got, fmt.Sprint(node.Total, node.Warnings))
			}
			equal(t, got, tc.want)
			if err != nil || warnings != attempt+1 {
				t.Errorf("attempt %d gives %v, and there have been %d warnings", attempt, err, warnings)
			}
		}
	}
}

func TestFaultsAreFoundAtLoad(t *testing.T) {
	const loops = "node.spec.taints.all(a, node.spec.taints.all(b, node.spec.taints.all(c, a.key + b.key != c.key)))"
	for text, want := range map[string]string{
		" ": "it is missing or empty; write one that gives true or false",
		"true &&\n  node.metadata.lables.a == ''": `at its line 2, column 16, ".lables.a == ''": undefined field 'lables'; ` +
			`did you mean "labels"?`,
		"node.labels.a == ''":                           "did you mean node.metadata.labels or pod.metadata.labels?",
		"peer.count() > 1":                              `undeclared reference to 'peer'; did you mean "peers"?`,
		"node.starting < 1":                             "write it as in node.starting()",
		"peers.countIn('rack') < 1":                     "write it as in peers.countIn(node, 'rack')",
		"size(peers) < 1":                               "count them, as in peers.count()",
		"0.2 * node.free('cpu') < 1.0":                  "make both sides alike with double(...) or int(...)",
		"now > node.metadata.creationTimestamp":         "rules cannot read the clock",
		"pod.spec.affinity == null":                     "no field is ever null; ask whether it is set with has(...)",
		"node.free('CPU') > 0":                          `there is no resource "CPU"`,
		"peers.countIn(node, 'a b') > 0":                `no node can have the label "a b"`,
		"pods('app=web', 'shop').count() > 0":           `"app=web" is not a namespace`,
		"node.metadata.name.matches(pod.metadata.name)": "write the pattern itself here",
		"size(pod.spec.containers[0].env) > 0":          "undefined field 'env'; use another field, since rules cannot read this one",
		"node.metadata.name > 1": "found no matching overload for '_>_' applied to '(string, int)'; " +
			"correct the expression",
		"(true":                                "at the end of its line 1: Syntax error: missing ')' at '<EOF>'; correct the expression",
		"peers.count()":                        "it gives a value of type int; make it give true or false",
		"pods('a b').count() > 0":              `at its line 1, column 5, "('a b').count() > 0": "a b" is not a label selector`,
		"node.metadata.name.matches('(')":      "invalid matches argument",
		"['cpu'].all(r, node.free(r) > 0)":     "the arguments of free can depend only on the pod; write them out",
		"pods(node.metadata.name).count() > 0": "the arguments of count can depend only on the pod",
		loops:                                  "for each node, and the limit is 100000; nest fewer loops",
	} {
		_, faults := compiler().Predicate(celrule.Source{Expression: text})
		if len(faults) != 1 || faults[0].Key != "expression" || !strings.Contains(faults[0].Cause+"; "+faults[0].Fix, want) {
			t.Errorf("%s gives %q, want one with %q", text, faults, want)
		}
	}
	_, faults := compiler().Priority(celrule.Source{Expression: "true", When: "node.metadata.name == ''"})
	equal(t, faults, []celrule.Fault{
		{Key: "expression", Cause: "it gives a value of type bool", Fix: "make it give a number from 0 to 100"},
		{
			Key: "when", Cause: `at its line 1, column 1, "node.metadata.name == ''": undeclared reference to 'node'`,
			Fix: "move it to the expression, since when reads only the pod and its namespace",
		},
	})
}

// counted counts the checks that the engine asks of a rule.
type counted struct {
	algorithm.Predicate
	checks int
}

func (c *counted) Filter(ctx context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	f, err := c.Predicate.Filter(ctx, p, v)
	check := f.Check
	f.Check = func(n *algorithm.Node) algorithm.Verdict {
		c.checks++
		return check(n)
	}
	return f, err
}

func TestEngineChecksOnlyWhereTheInputsCanDiffer(t *testing.T) {
	const nodes, racks, placed = 60, 3, 4
	for expression, want := range map[string]int{
		"node.metadata.name != '' && pod.metadata.name != ''":      0,
		"node.free('cpu') >= pod.request('cpu')":                   1,
		"peers.count() < 9":                                        1,
		"node.metadata.labels.rack == '0' || peers.count() < 9":    2,
		"peers.countIn(node, 'rack') < 9":                          racks,
		"peers.countOn(node) < 1":                                  1 + placed,
		"peers.countIn(node, 'rack') < 9 && node.free('pods') > 0": nodes,
	} {
		cluster, rule := Cluster(), &counted{Predicate: predicate(t, celrule.Source{Expression: expression})}
		for i := range nodes {
			cluster.Set(Node(fmt.Sprint("n", i)).Labels(fmt.Sprint("rack=", i%racks)).Build())
		}
		profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Own", Predicate: rule}}}
		for i := range placed + 1 {
			pod := web().Named(fmt.Sprint("web-", i)).Build()
			rule.checks = 0
			placement, err := cluster.Place(t.Context(), profile, pod, 0)
			cluster.Assume(pod, placement.Node)
			if err != nil {
				t.Fatal(err)
			}
		}
		if rule.checks != want {
			t.Errorf("%s was checked %d times for the last pod, want %d", expression, rule.checks, want)
		}
	}
}

func FuzzExpressionIsRefusedOrJudged(f *testing.F) {
	f.Add("peers.countIn(node, 'rack') < pod.request('cpu') || node.spec.taints.exists(t, t.key in pod.metadata.labels)")
	f.Add("cel.bind(p, pod, [dyn(p), node].all(x, has(x.metadata))) && {pods('a'): 1} != {}")
	f.Fuzz(func(t *testing.T, text string) {
		if rule, faults := compiler().Predicate(celrule.Source{Expression: text}); faults == nil {
			Verdicts(t, rule, web(), shop()...) // which fails on a panic
		}
	})
}

// heavy returns an expression that costs about as much as is allowed, around a condition on a, b and c.
func heavy(condition string) string {
	const list = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]"
	return fmt.Sprintf("%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, %s)))", list, condition)
}

func TestSlowPartsAreEvaluatedOutsideTheLock(t *testing.T) {
	for name, source := range map[string]celrule.Source{
		"of the node": {Expression: heavy("a + b + c < 50 - size(node.metadata.name)")},
		"of the pod":  {Expression: heavy("a + b + c < 60 + size(pod.metadata.name)") + " && node.metadata.name == 'a'"},
		"of both":     {Expression: heavy("a + b + c < 50 + size(pod.metadata.name) - size(node.metadata.name)")},
		"when":        {Expression: "node.metadata.name == 'a'", When: heavy("a + b + c < 60 + size(pod.metadata.name)")},
	} {
		c, backlogs := Cluster(Node("a"), Node("far-too-long")), 0
		ctx := engine.OnSlowWork(t.Context(), nil, func(b *engine.SlowWork) error {
			backlogs++
			return b.Finish(t.Context())
		})
		profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Own", Predicate: predicate(t, source)}}}
		for range 2 { // the second time, all is known
			e := Must(c.Explain(ctx, profile, Pod("p").Build(), 0))
			if e.Node != "a" || e.Nodes[1].Refusals == nil || backlogs != 1 {
				t.Errorf("%s: got %+v after %d backlogs, want a alone after 1", name, e, backlogs)
			}
		}
	}
}

func TestLoopsOverAMapGoInTheOrderOfItsKeys(t *testing.T) {
	const keysInOrder = "pod.metadata.labels.map(k, k) == ['a', 'b', 'c', 'd']"
	const valuesInOrder = "pod.metadata.labels.transformList(k, v, v) == ['1', '2', '3', '4']"
	rule := predicate(t, celrule.Source{Expression: keysInOrder + " && " + valuesInOrder})
	equal(t, Verdicts(t, rule, Pod("p").Labels("d=4,b=2,a=1,c=3"), Node("a")), []string{"fits"})
}

func TestARuleSaysWhichAnnotationsAndFieldsItReads(t *testing.T) {
	compiler := Must(celrule.NewCompiler())
	for expression, want := range map[string]string{
		"pod.metadata.annotations['a'] == node.metadata.annotations.b":                        "[a b] false",
		"'a' in pod.metadata.annotations && has(pod.metadata.annotations)":                    "[a] false",
		"pod.metadata.?annotations[?'a'].hasValue() || has(dyn(node).metadata.annotations.b)": "[a b] false",
		"pod.metadata.annotations.exists(key, key == 'a')":                                    "[] true",
		"node.metadata.name in pod.metadata.annotations":                                      "[] true",
		"pod.metadata.labels['annotations'] == ''":                                            "[] false",
		"pod.spec.containers.all(c, c.?securityContext.privileged.orValue(false))":            "[] false SecurityContext.privileged",
	} {
		rule, faults := compiler.Predicate(celrule.Source{Expression: expression})
		if faults != nil {
			t.Fatal(expression, faults)
		}
		parts := rule.PartsRead()
		got := fmt.Sprint(slices.Sorted(slices.Values(parts.Annotations)), parts.AnyAnnotation)
		if slices.Contains(parts.Fields, "SecurityContext.privileged") {
			got += " SecurityContext.privileged"
		}
		if got != want {
			t.Errorf("%s reads %s, want %s", expression, got, want)
		}
	}
}
