package policy_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/policy"
)

func read(text string) (*policy.Policy, error) { return policy.Read("p.json", strings.NewReader(text)) }

func wantPolicy(t *testing.T, text string, want *policy.Policy) {
	t.Helper()
	got, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(policy.Policy{})); diff != "" {
		t.Errorf("Policy (-want +got):\n%s", diff)
	}
}

const everything = `{
  "kind": "Policy", "apiVersion": "v1", "extends": "DefaultProvider",
  "hardPodAffinitySymmetricWeight": 10, "alwaysCheckAllPredicates": true,
  "predicates": [
    {"name": "PodFitsResources", "argument": null},
    {"name": "Zone", "argument": {"serviceAffinity": {"labels": ["zone"]}}},
    {"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}},
    {"name": "Own", "argument": {"sameLabel": {"key": "team"}}},
    {"name": "Few", "relaxAfter": "2m", "argument": {"cel": {"expression": "peers.count() < 3", "when": "true", "message": "full"}}}
  ],
  "priorities": [
    {"name": "Racks", "weight": 2, "argument": {"serviceAntiAffinity": {"label": "rack"}}},
    {"name": "Fast", "weight": 1, "argument": {"labelPreference": {"label": "ssd", "presence": true}}},
    {"name": "Pack", "weight": 3, "argument": {"requestedToCapacityRatioArguments": {
      "shape": [{"utilization": 100, "score": 10}], "resources": [{"name": "cpu", "weight": 2}]}}}
  ],
  "extenders": [{
    "urlPrefix": "https://gpu.example", "filterVerb": "filter", "prioritizeVerb": "score", "preemptVerb": "preempt", "bindVerb": "bind",
    "weight": 5, "enableHttps": true, "httpTimeout": 30000000000, "nodeCacheCapable": true, "ignorable": true,
    "tlsConfig": {"serverName": "gpu", "caData": "UEVN"},
    "managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]
  }]
}`

func TestEveryFieldIsRead(t *testing.T) {
	wantPolicy(t, everything, &policy.Policy{
		Kind: "Policy", APIVersion: "v1", Extends: "DefaultProvider", HardPodAffinitySymmetricWeight: 10, AlwaysCheckAllPredicates: true,
		Predicates: []policy.Predicate{
			{Name: "PodFitsResources"},
			{Name: "Zone", Argument: &policy.Argument{ServiceAffinity: &policy.ServiceAffinity{Labels: []string{"zone"}}}},
			{Name: "Racked", Argument: &policy.Argument{LabelsPresence: &policy.LabelsPresence{Labels: []string{"rack"}, Presence: true}}},
			{Name: "Own", Argument: &policy.Argument{Registered: map[string]json.RawMessage{"sameLabel": []byte(`{"key":"team"}`)}}},
			{
				Name: "Few", RelaxAfter: &metav1.Duration{Duration: 2 * time.Minute},
				Argument: &policy.Argument{CEL: &policy.CEL{Expression: "peers.count() < 3", When: "true", Message: "full"}},
			},
		},
		Priorities: []policy.Priority{
			{Name: "Racks", Weight: 2, Argument: &policy.Argument{ServiceAntiAffinity: &policy.ServiceAntiAffinity{Label: "rack"}}},
			{Name: "Fast", Weight: 1, Argument: &policy.Argument{LabelPreference: &policy.LabelPreference{Label: "ssd", Presence: true}}},
			{Name: "Pack", Weight: 3, Argument: &policy.Argument{CapacityRatio: &policy.CapacityRatio{
				Shape: []policy.ShapePoint{{Utilization: 100, Score: 10}}, Resources: []policy.ResourceWeight{{Name: "cpu", Weight: 2}},
			}}},
		},
		Extenders: []policy.Extender{{
			URLPrefix: "https://gpu.example", FilterVerb: "filter", PrioritizeVerb: "score", PreemptVerb: "preempt", BindVerb: "bind",
			Weight: 5, EnableHTTPS: true, HTTPTimeout: 30 * time.Second, NodeCacheCapable: true, Ignorable: true,
			TLSConfig:        &policy.TLSConfig{ServerName: "gpu", CAData: []byte("PEM")},
			ManagedResources: []policy.ManagedResource{{Name: "example.com/gpu", IgnoredByScheduler: true}},
		}},
	})
}

func TestAbsentListDiffersFromEmptyList(t *testing.T) {
	for _, text := range []string{"", " \n", "{}", `{"predicates": null}`} {
		wantPolicy(t, text, &policy.Policy{})
	}
	wantPolicy(t, `{"predicates": []}`, &policy.Policy{Predicates: []policy.Predicate{}})
}

func TestAllFaultsAreReportedWithPlaceCauseAndFix(t *testing.T) {
	_, err := read(`{
"apiVersion": "v2",
"hardPodAffinitySymmetricWeight": 101,
"predicates": [
{"name": "A", "argument": {}},
{"name": "B", "argument": {"labelPreference": {"label": "x"}}},
{"name": "C", "argument": {"labelsPresence": {"labels": "x"}, "serviceAffinity": {}}},
{"name": "D", "argument": {"labelsPresence": {"labels": ["x"], "presence": true}}},
{"name": "E", "relaxAfter": 0, "argument": {"labelsPresence": {"labels": ["x"]}}}
],
"priorities": [
{"name": "G"},
{"name": "H", "weight": -1},
{"name": "I", "weight": "1"},
{"name": "J", "weight": 1.5},
{"name": "K", "weight": 2147483648},
{"name": "L", "weight": 1, "argument": {"requestedToCapacityRatioArguments": {}}},
{"name": "M", "weight": 1, "argument": {"requestedToCapacityRatioArguments": {"shape": [
{"utilization": 50, "score": 11},
{"utilization": 50}]}}}
],
"extenders": [
{"prioritizeVerb": "p", "bindVerb": "b", "httpTimeout": "30s"},
{"bindVerb": "b", "tlsConfig": {"insecure": true, "caFile": "ca"}},
{"managedResources": [{"name": "cpu"}, {"name": "a.io/b"}, {"name": "a.io/b"}]}
]}`)
	want := []string{
		`p.json, line 2, column 15: apiVersion: "v2" is not a version of Policy; write "v1"`,
		`p.json, line 3, column 35: hardPodAffinitySymmetricWeight: 101 is out of range; use 0 to 100`,
		`p.json, line 5, column 27: predicates[0].argument: the argument of "A" is empty; say which kind of rule it is, or remove the argument`,
		`p.json, line 6, column 27: predicates[1].argument: "B" has a labelPreference argument, which is for priorities; ` +
			`move the entry there, or change its argument`,
		`p.json, line 7, column 27: predicates[2].argument: the argument of "C" has ["serviceAffinity" "labelsPresence"] at once; ` +
			`give each an entry of its own`,
		`p.json, line 7, column 57: predicates[2].argument.labelsPresence.labels: found the text "x"; write a list`,
		`p.json, line 9, column 29: predicates[4].relaxAfter: found 0; write a time such as "90s" or "2m"`,
		`p.json, line 9, column 75: predicates[4].argument.labelsPresence.labels[0]: the label "x" is wanted both present and absent; ` +
			`remove one of the two`,
		`p.json, line 12, column 1: priorities[0].weight: the weight is missing or 0, so the rule would count for nothing; ` +
			`use 1 or more, or remove the entry`,
		`p.json, line 13, column 25: priorities[1].weight: -1 would reward the worst nodes; use 1 or more, or remove the entry`,
		`p.json, line 14, column 25: priorities[2].weight: found the text "1"; write a whole number that fits in 64 bits`,
		`p.json, line 15, column 25: priorities[3].weight: found 1.5; write a whole number that fits in 64 bits`,
		`p.json, line 16, column 25: priorities[4].weight: 2147483648 is out of range; use 1 to 2147483647`,
		`p.json, line 17, column 78: priorities[5].argument.requestedToCapacityRatioArguments.shape: the shape has no points; ` +
			`add one, such as {"utilization": 100, "score": 10}`,
		`p.json, line 19, column 30: priorities[6].argument.requestedToCapacityRatioArguments.shape[0].score: 11 is out of range; use 0 to 10`,
		`p.json, line 20, column 17: priorities[6].argument.requestedToCapacityRatioArguments.shape[1].utilization: 50 follows 50; ` +
			`list the points by rising utilization`,
		`p.json, line 23, column 1: extenders[0].weight: the weight is missing or 0, so the rule would count for nothing; ` +
			`use 1 or more, or remove the entry`,
		`p.json, line 23, column 57: extenders[0].httpTimeout: found the text "30s"; ` +
			`write a whole number of nanoseconds, such as 5000000000 for 5 s`,
		`p.json, line 24, column 14: extenders[1].bindVerb: an earlier extender already binds; keep only one bindVerb`,
		`p.json, line 24, column 45: extenders[1].tlsConfig.insecure: the CA would never be used; remove either insecure or the CA`,
		`p.json, line 25, column 32: extenders[2].managedResources[0].name: "cpu" is not an extended resource; ` +
			`use a name such as "example.com/gpu"`,
		`p.json, line 25, column 69: extenders[2].managedResources[2].name: "a.io/b" is managed twice; list it once, under one extender`,
	}
	if _, ok := errors.AsType[policy.Faults](err); !ok {
		t.Fatalf("error = %v, want Faults", err)
	}
	if diff := cmp.Diff(want, strings.Split(err.Error(), "\n")); diff != "" {
		t.Errorf("faults (-want +got):\n%s", diff)
	}
}

func TestPolicyWrittenInGoIsCheckedByPath(t *testing.T) {
	p := policy.Policy{Priorities: []policy.Priority{{Name: "A", Weight: -2}}}
	const want = "priorities[0].weight: -2 would reward the worst nodes; use 1 or more, or remove the entry"
	if got := p.Check().Error(); got != want {
		t.Errorf("Check() = %q, want %q", got, want)
	}
}
