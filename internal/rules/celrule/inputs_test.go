package celrule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/celrule"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// withVariables compiles a predicate after some variables, each given as NAME=EXPRESSION.
func withVariables(source celrule.Source, variables ...string) (_ *algorithm.Profile, faults []celrule.Fault) {
	compiler := Must(celrule.NewCompiler())
	for _, variable := range variables {
		name, expression, _ := strings.Cut(variable, "=")
		faults = append(faults, compiler.Define(name, expression)...)
	}
	rule, more := compiler.Predicate(source)
	return &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Rule", Predicate: rule}}}, append(faults, more...)
}

func TestExpressionsReadNamespacesLimitsSumsAgeAndUse(t *testing.T) {
	now := time.Unix(1_000_000, 0)
	web := Pod("").Revision("web", "v1").Requests("cpu=300m").Limits("memory=1Ki")
	c := engine.NewCluster(clocktesting.NewFakePassiveClock(now))
	for _, obj := range []metav1.Object{
		&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: Labels("team=red"), Annotations: Labels("share=3")}},
		Node("a").Labels("rack=1").Created(now.Add(-90 * time.Minute)).Build(),
		Node("b").Labels("rack=1").Build(), Node("c").Labels("rack=2").Build(),
		web.Named("1").On("a").Build(), web.Named("2").On("b").Build(), web.Named("3").On("c").Revision("web", "v0").Build(),
		web.Named("4").On("a").Terminating().Build(), NodeMetrics("a", "cpu=1500m,memory=2Ki", now),
	} {
		c.Set(obj)
	}
	for _, expression := range []string{
		"namespaceObject.metadata.labels.team == 'red' && namespaceObject.metadata.annotations.share == '3'",
		"pod.limit('memory') == 1024 && pod.limit('cpu') == 0 && node.limits('memory') == 2048",
		"node.age() == duration('90m') && node.age().getHours() == 1",
		"peers.requested('cpu') == 900 && siblings.requested('cpu') == 600 && pods('app=web').requested('memory') == 0",
		"peers.requestedOn(node, 'cpu') == 300 && pods('*', '').requestedIn(node, 'rack', 'cpu') == 600",
		"node.usage('cpu') == 1500 && node.usage('memory') == 2048",
		"variables.twice == 1200 && variables.racked.exists(k, k == variables.key) && variables.set.count() == 3",
	} {
		profile, faults := withVariables(celrule.Source{Expression: expression, When: "variables.team == 'red'"},
			"key='rack'", "set=peers", "inRack=variables.set.requestedIn(node, variables.key, 'cpu')", "twice=variables.inRack + variables.inRack",
			"racked=node.metadata.labels.filter(k, size(k) < 5)", "team=namespaceObject.metadata.labels.team", "unused=node.metadata.labels.missing")
		if faults != nil {
			t.Fatalf("%s: %v", expression, faults)
		}
		if refusals := Must(c.Refusals(t.Context(), profile, web.Named("new").Build(), "a")); refusals != nil {
			t.Errorf("%s: %v", expression, refusals)
		}
		if _, err := c.Place(t.Context(), profile, web.In("unseen").Build(), 0); err == nil {
			t.Error("a pod was judged without its namespace")
		}
	}
}

func TestRuleOfAgeIsDueWhenItsAnswerCanChange(t *testing.T) {
	created := time.Unix(1_000_000, 0)
	for expression, due := range map[string]time.Duration{
		"node.age() >= duration('1h')":                          time.Hour,
		"duration(pod.metadata.annotations.wait) <= node.age()": 10 * time.Minute,
		"node.age().getSeconds() > 60":                          61 * time.Second,
	} {
		clock := clocktesting.NewFakePassiveClock(created.Add(time.Minute))
		c, pod := engine.NewCluster(clock), Pod("p").Annotation("wait", "10m").Build()
		c.Set(Node("a").Created(created).Build())
		profile, _ := withVariables(celrule.Source{Expression: expression})
		for _, age := range []time.Duration{time.Minute, time.Minute, due - time.Millisecond, due, time.Minute} {
			clock.SetTime(created.Add(age))
			rejection := Must(c.Place(t.Context(), profile, pod, 0)).Rejection
			if (rejection == nil) != (age == due) || rejection != nil && !rejection.Until.Equal(created.Add(due)) {
				t.Errorf("%s: at %v the rejection is %+v", expression, age, rejection)
			}
		}
	}
}

func TestMistakesInVariablesAreNamedOnce(t *testing.T) {
	doubling := []string{"v0=1"}
	for i := range 20 {
		doubling = append(doubling, fmt.Sprintf("v%d=variables.v%d + variables.v%[2]d", i+1, i))
	}
	for want, tc := range map[string]struct {
		source    celrule.Source
		variables []string
	}{
		"has been defined by then: variables.a": {celrule.Source{Expression: "variables.b"}, []string{"a=true"}},
		"define it first":                       {celrule.Source{Expression: "variables.a"}, []string{"a=variables.a"}},
		"an earlier variable":                   {celrule.Source{Expression: "true"}, []string{"a=1", "a=2"}},
		"cannot be used in an expression":       {celrule.Source{Expression: "true"}, []string{"my-team=1"}},
		"when reads only the pod":               {celrule.Source{Expression: "true", When: "variables.a"}, []string{"a=node.spec.unschedulable"}},
		"a loop has taken the name node": {
			celrule.Source{Expression: "[1].all(node, variables.a)"}, []string{"a=node.spec.unschedulable"},
		},
		"has over 10000 parts": {celrule.Source{Expression: "variables.v20 > 0"}, doubling},
		"is not measured":      {celrule.Source{Expression: "node.usage(variables.a) > 0"}, []string{"a='pods'"}},
	} {
		if _, faults := withVariables(tc.source, tc.variables...); len(faults) != 1 || !strings.Contains(fmt.Sprint(faults), want) {
			t.Errorf("the faults are %v, want one with %q", faults, want)
		}
	}
}
