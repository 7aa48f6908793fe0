package factory_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

// parse leaves faults in the Policy, for Build to report.
func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Read("p.json", strings.NewReader(text))
	if p == nil {
		t.Fatal(err)
	}
	return p
}

func build(t *testing.T, rules *factory.Registry, text string) *algorithm.Profile {
	t.Helper()
	profile, err := rules.Build(parse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// hasLabel is a registered rule with settings.
type hasLabel struct {
	Key    string
	Except map[string]bool
	Values []string
}

func (h hasLabel) Validate() error {
	if h.Key == "" {
		return errors.New("the key is empty")
	}
	return nil
}

func (h hasLabel) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return algorithm.Filter{Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(n.Labels[h.Key] != "") }}, nil
}

func licensed(_ *v1.Pod, n *algorithm.Node) (bool, string, error) {
	return n.Labels["licensed"] == "yes", "node(s) had no licence", nil
}

func cool(_ *v1.Pod, n *algorithm.Node) (int64, error) { return int64(100 - len(n.Pods())), nil }

func ownRules(t *testing.T) *factory.Registry {
	t.Helper()
	rules := factory.NewRegistry()
	err := errors.Join(
		rules.RegisterFitPredicate("Licensed", licensed),
		rules.RegisterPriorityFunction("Cool", cool, 4),
		factory.AddPredicate(rules, "HasLabel", hasLabel{Key: "team", Except: map[string]bool{"a": true}, Values: []string{"x", "y"}}),
	)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestPredicatesRunInAFixedOrderUnderThePolicysNames(t *testing.T) {
	const mandatory = "SchedulingGates CheckNodeUnschedulable PodToleratesNodeTaints ResourceClaims RequiredFeatures"
	const defaults = "SchedulingGates MatchNodeSelector CheckNodeUnschedulable HostName PodToleratesNodeTaints MatchNodeSelector " +
		"PodFitsHostPorts PodFitsResources NoDiskConflict MaxCSIVolumeCountPred CheckVolumeBinding NoVolumeZoneConflict " +
		"EvenPodsSpread MatchInterPodAffinity ResourceClaims RequiredFeatures"
	for text, want := range map[string]string{
		`{}`:                 defaults,
		`{"priorities": []}`: defaults,
		`{"predicates": []}`: mandatory,
		`{"predicates": [{"name": "NoDiskConflict"}, {"name": "checkServiceAffinity"}]}`: "SchedulingGates " +
			"CheckNodeUnschedulable PodToleratesNodeTaints NoDiskConflict ResourceClaims RequiredFeatures",
		`{"extends": "DefaultProvider", "predicates": [{"name": "Licensed"}, {"name": "Licensed"}]}`: defaults + " Licensed",
		`{"predicates": [{"name": "Licensed"}, {"name": "PodFitsResources"}, {"name": "PodFitsPorts"}]}`: "SchedulingGates " +
			"CheckNodeUnschedulable PodToleratesNodeTaints PodFitsPorts PodFitsResources ResourceClaims RequiredFeatures Licensed",
		`{"predicates": [{"name": "HostName"}, {"name": "GeneralPredicates"}]}`: "SchedulingGates GeneralPredicates " +
			"CheckNodeUnschedulable HostName PodToleratesNodeTaints GeneralPredicates ResourceClaims RequiredFeatures",
		`{"predicates": [{"name": "Zone", "argument": {"serviceAffinity": {}}}, {"argument": {"labelsPresence": {}}}]}`: "SchedulingGates " +
			"CheckNodeUnschedulable PodToleratesNodeTaints labelsPresence Zone ResourceClaims RequiredFeatures",
	} {
		var names []string
		for _, rule := range Must(ownRules(t).BuildAsWritten(parse(t, text))).Predicates {
			names = append(names, rule.Name)
		}
		equal(t, text, strings.Join(slices.Compact(names), " "), want)
	}
}

func TestEveryPolicyGetsTheSafetyPredicatesUnderItsOwnNamesForThem(t *testing.T) {
	var names []string
	for _, rule := range build(t, ownRules(t), `{"predicates": [{"name": "PodFitsPorts"}, {"name": "Licensed"}]}`).Predicates {
		names = append(names, rule.Name)
	}
	equal(t, "predicates", strings.Join(names, " "),
		"SchedulingGates MatchNodeSelector CheckNodeUnschedulable PodToleratesNodeTaints MatchNodeSelector PodFitsPorts PodFitsResources "+
			"NoDiskConflict MaxCSIVolumeCountPred CheckVolumeBinding NoVolumeZoneConflict "+
			"EvenPodsSpread MatchInterPodAffinity ResourceClaims RequiredFeatures Licensed")
}

func TestPrioritiesAreWeightedAndMergedAsInKubernetes(t *testing.T) {
	const rest = " EvenPodsSpreadPriority*2 InterPodAffinityPriority*2 BalancedResourceAllocation*1 ImageLocalityPriority*1" +
		" DeviceChoicePriority*2 StorageCapacityPriority*1"
	entry := func(name string, weight int, argument string) string {
		return fmt.Sprintf(`{"name": %q, "weight": %d, "argument": %s}`, name, weight, argument)
	}
	list := func(entries ...string) string { return `{"priorities": [` + strings.Join(entries, ",") + `]}` }
	const prefer, apart = `{"labelPreference": {"label": "x"}}`, `{"serviceAntiAffinity": {"label": "x"}}`
	for text, want := range map[string]string{
		`{}`:     "TaintTolerationPriority*3 NodeAffinityPriority*2 LeastRequestedPriority*1" + rest,
		list(``): "",
		`{"extends": "ClusterAutoscalerProvider", ` +
			`"priorities": [{"name": "Cool", "weight": 7}, {"name": "MostRequestedPriority", "weight": 5}]}`: "TaintTolerationPriority*3 " +
			"NodeAffinityPriority*2 MostRequestedPriority*5" + rest + " Cool*7",
		list(entry("Cool", 1, "null"), entry("Cool", 2, "null")):                                       "Cool*2",
		list(entry("A", 3, prefer), entry("B", 2, apart), entry("C", 3, prefer)):                       "B*2 A+C*6",
		list(entry("A", 3, apart), entry("B", 2, apart)):                                               "A*3 B*2",
		list(entry("ServiceSpreadingPriority", 1, "null"), entry("SelectorSpreadPriority", 1, "null")): "SelectorSpreadPriority*1",
		list(entry("EvenPodsSpreadPriority", 2, "null"), entry("SelectorSpreadPriority", 2, "null")):   "EvenPodsSpreadPriority*2",
		list(entry("EvenPodsSpreadPriority", 2, "null"), entry("SelectorSpreadPriority", 1, "null")): "EvenPodsSpreadPriority*2 " +
			"SelectorSpreadPriority*1",
	} {
		var names []string
		for _, rule := range build(t, ownRules(t), text).Priorities {
			names = append(names, fmt.Sprintf("%s*%d", rule.Name, rule.Weight))
		}
		equal(t, text, strings.Join(names, " "), want)
	}
}

func TestPolicySettingsReachTheRules(t *testing.T) {
	profile := build(t, factory.NewRegistry(), `{
		"hardPodAffinitySymmetricWeight": 9, "alwaysCheckAllPredicates": true,
		"extenders": [{"managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]}],
		"priorities": [
			{"name": "InterPodAffinityPriority", "weight": 1},
			{"name": "RequestedToCapacityRatioPriority", "weight": 1},
			{"name": "EqualPriority", "weight": 1, "argument": {"labelPreference": {"label": "x"}}}]}`)
	var got []algorithm.Priority
	for _, rule := range profile.Priorities {
		got = append(got, rule.Priority)
	}
	equal(t, "priorities", got, []algorithm.Priority{
		priorities.PodAffinity{HardWeight: 9},
		priorities.CapacityRatio{
			Shape: []priorities.Point{{Utilization: 0, Score: 100}, {Utilization: 100, Score: 0}},
		},
		priorities.LabelPreferences{{Label: "x"}}, // the argument wins over the name
	})
	equal(t, "CountAllRefusals", profile.CountAllRefusals, true)
	placement, err := Cluster(Node("a")).Place(t.Context(), profile, Pod("p").Requests("example.com/gpu=1").Build(), 0)
	if err != nil || placement.Node != "a" {
		t.Errorf("a pod with a resource that the extender manages got %+v, %v; want a", placement.Rejection, err)
	}
}

func TestArgumentsAreDecodedIntoACopyOfTheDefaults(t *testing.T) {
	profile := build(t, ownRules(t), `{"predicates": [
		{"name": "Tiered", "argument": {"hasLabel": {"key": "tier", "except": {"b": true}, "values": ["z"]}}},
		{"name": "HasLabel"}]}`)
	equal(t, "rules", profile.Predicates[len(profile.Predicates)-2:], []algorithm.NamedPredicate{
		{Name: "Tiered", Custom: true, Predicate: hasLabel{Key: "tier", Except: map[string]bool{"a": true, "b": true}, Values: []string{"z"}}},
		{Name: "HasLabel", Custom: true, Predicate: hasLabel{Key: "team", Except: map[string]bool{"a": true}, Values: []string{"x", "y"}}},
	})
}

func TestBuildReportsFaultsOfShapeAndOfNamesTogether(t *testing.T) {
	_, err := ownRules(t).Build(parse(t, `{"extends": "DefaultProvder",
"predicates": [
{"name": "PodFitsResource"},
{"name": "licensed"},
{"name": "Zzz"},
{},
{"name": "A", "argument": {"serviceAfinity": {}}},
{"name": "B", "argument": {"HasLabel": {"kye": "x"}}},
{"name": "C", "argument": {"HasLabel": {"key": 1}}},
{"name": "D", "argument": {"HasLabel": {"key": ""}}},
{"name": "E", "argument": {"Licensed": {"key": "x"}}}],
"priorities": [
{"name": "LeastRequested", "weight": 0}]}`))
	if _, ok := errors.AsType[policy.Faults](err); !ok {
		t.Fatalf("error = %v, want Faults", err)
	}
	equal(t, "faults", strings.Split(err.Error(), "\n"), []string{
		`p.json, line 1, column 13: extends: there is no provider "DefaultProvder"; did you mean "DefaultProvider"?`,
		`p.json, line 3, column 10: predicates[0].name: there is no predicate "PodFitsResource"; did you mean "PodFitsResources"?`,
		`p.json, line 4, column 10: predicates[1].name: there is no predicate "licensed"; did you mean "Licensed"?`,
		`p.json, line 5, column 10: predicates[2].name: there is no predicate "Zzz"; name a built-in or registered one, or give it an argument`,
		`p.json, line 6, column 1: predicates[3].name: the predicate has no name; name a rule, or give it an argument`,
		`p.json, line 7, column 28: predicates[4].argument.serviceAfinity: ` +
			`in the argument of "A", there is no kind of predicate "serviceAfinity"; did you mean "serviceAffinity"?`,
		`p.json, line 8, column 28: predicates[5].argument.HasLabel: the rule has no setting "kye"; correct the settings of "HasLabel"`,
		`p.json, line 9, column 28: predicates[6].argument.HasLabel: the value at "/key" is not a string; correct the settings of "HasLabel"`,
		`p.json, line 10, column 28: predicates[7].argument.HasLabel: the key is empty; correct the settings of "HasLabel"`,
		`p.json, line 11, column 28: predicates[8].argument.Licensed: the rule takes no settings; correct the settings of "Licensed"`,
		`p.json, line 13, column 10: priorities[0].name: there is no priority "LeastRequested"; did you mean "LeastRequestedPriority"?`,
		`p.json, line 13, column 38: priorities[0].weight: ` +
			`the weight is missing or 0, so the rule would count for nothing; use 1 or more, or remove the entry`,
	})
}

func TestRegistryRefusesRulesThatCouldNotBeUsed(t *testing.T) {
	rules := ownRules(t)
	const taken = " is taken; choose another name"
	for _, row := range []struct {
		err  error
		want string
	}{
		{rules.RegisterFitPredicate("Licensed", licensed), `cannot register the predicate "Licensed", because "Licensed"` + taken},
		{rules.RegisterFitPredicate("hostname", licensed), `cannot register the predicate "hostname", because "HostName"` + taken},
		{rules.RegisterPriorityFunction("", cool, 1), `cannot register a priority without a name`},
		{rules.RegisterFitPredicate("Nil", nil), `cannot register nil as the predicate "Nil"`},
		{rules.RegisterPriorityFunction("Free", cool, 0), `cannot register the priority "Free" with weight 0; use 1 to 2147483647`},
	} {
		equal(t, "error", fmt.Sprint(row.err), row.want)
	}
	if _, err := factory.NewRegistry().Build(parse(t, `{"predicates": [{"name": "Licensed"}]}`)); err == nil {
		t.Error("a rule in one registry is known to another")
	}
}
