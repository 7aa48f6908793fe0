package engine_test

import (
	"context"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	builtin "github.com/berth-scheduler/berth/internal/rules"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

var churnSeeds = flag.Uint64("churn.seeds", 12, "how many seeds TestKeptAnswersEqualFreshOnes tries")

// TestMain tries fewer seeds under -short.
func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		*churnSeeds = min(*churnSeeds, 2)
	}
	m.Run()
}

// After each random change, a long-lived cluster must give exactly the same results as a new one that holds the same
// objects and caches nothing. That covers every node's report, reservations, victims and the replies to an offer.
// The seed is the subtest's name, so -run replays a failure.
func TestKeptAnswersEqualFreshOnes(t *testing.T) {
	profiles := churnProfiles(t)
	profiles[0].Preemption.MinCandidates = 1 // so that the search can stop early, even on few nodes
	profiles[2].Extenders = []algorithm.NamedExtender{{Name: "Odd", Weight: 1, Extender: oddOnesOut{}}}
	for seed := range *churnSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			// Few nodes make for clashes; many, for large domains and sets of several words.
			w := newWorld(seed, []int{4, 14, 14, 70}[seed%4])
			w.churn(t, profiles)
			w.wantNothingLeft(t)
		})
	}
}

// Victims are cached only for the latest preemptor, so this keeps to one.
func TestKeptVictimsEqualFreshOnes(t *testing.T) {
	profile := churnProfiles(t)[0]
	for seed := range *churnSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(seed, 4)
			preemptor := fixture.Pod("large").Labels("app=web").Requests(fmt.Sprint("cpu=", 1+seed%4)).Priority(3).Tolerates("").Build()
			for step := range 200 {
				when := fmt.Sprintf("after step %d (%s)", step, w.step())
				w.compareWith(t, w.rebuild(), profile, preemptor, when)
			}
		})
	}
}

// churn makes 100 random changes, and compares the cluster with a fresh one after each.
func (w *world) churn(t *testing.T, profiles []*algorithm.Profile) {
	t.Helper()
	probes := make([]*v1.Pod, 6)
	for i := range probes {
		probe := w.withClaims(w.random.Pod(fmt.Sprint("probe-", i)).Priority(int32(i)))
		probes[i] = probe.UnscheduledSince(w.clock.Now().Add(time.Duration(i) * time.Hour)).Build()
	}
	for step := range 100 {
		when := fmt.Sprintf("after step %d (%s)", step, w.step())
		if w.random.OneIn(4) {
			probes[step%len(probes)] = w.withClaims(w.random.Pod("probe").Priority(3)).Build()
		}
		if step%10 == 9 {
			w.changeAndRollBack(t, profiles[step/10%len(profiles)], probes[0])
		}
		fresh := w.rebuild()
		var reserved []metav1.Object
		for _, profile := range profiles {
			placement := w.compareWith(t, fresh, profile, fixture.Pick(w.random, probes...), when)
			if placement.Rejection == nil {
				reserved = slices.Clone(placement.Reserved)
			}
		}
		if len(reserved) > 0 && len(w.reservations) < 3 {
			w.reserve(reserved)
		}
	}
}

// compareWith fails the test if the two clusters judge the pod differently. It returns the pod's placement.
func (w *world) compareWith(t *testing.T, fresh *engine.Cluster, profile *algorithm.Profile, pod *v1.Pod, when string) algorithm.Placement {
	t.Helper()
	const hint = "If a rule is new or has changed, check that its Reads cover all that it reads of the pod, the node and its pods."
	offer := w.offer("")
	offer.Pod = pod
	if diff := cmp.Diff(repliesTo(t, fresh, profile, offer), repliesTo(t, w.cluster, profile, offer)); diff != "" {
		t.Fatalf("%s, as an extender, -fresh +kept:\n%s\n%s", when, diff, hint)
	}
	got, want := explain(t, w.cluster, profile, pod), explain(t, fresh, profile, pod)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s, -fresh +kept:\n%s\n%s", when, cmp.Diff(want, got), hint)
	}
	if got.Rejection == nil {
		return got.Placement
	}
	gotVictims := describe(w.cluster.Preempt(t.Context(), profile, pod, got.Rejection, 7))
	wantVictims := describe(fresh.Preempt(t.Context(), profile, pod, got.Rejection, 7))
	if gotVictims != wantVictims {
		t.Fatalf("%s, the victims of %s are %q, want %q", when, pod.Name, gotVictims, wantVictims)
	}
	return got.Placement
}

func explain(t *testing.T, c *engine.Cluster, profile *algorithm.Profile, pod *v1.Pod) algorithm.Explanation {
	t.Helper()
	e, err := c.Explain(t.Context(), profile, pod, 7)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// offerReplies are the results that berth's replies as an extender are built from.
type offerReplies struct {
	Refusals []*algorithm.Refusal
	Waived   []string
	Ranks    []int64
}

func repliesTo(t *testing.T, c *engine.Cluster, profile *algorithm.Profile, offer engine.Offer) offerReplies {
	t.Helper()
	s := filterOffer(t, c, profile, offer)
	return offerReplies{s.Refusals, s.Waived, fixture.Must(c.ScoreOffer(t.Context(), profile, offer))}
}

// oddOnesOut is an extender that refuses some nodes, and favours others.
type oddOnesOut struct{}

func (oddOnesOut) Wants(pod *v1.Pod) bool { return pod.Labels["app"] == "web" }

func (oddOnesOut) Filter(context.Context, *v1.Pod, []*v1.Node) (map[string]algorithm.Reason, error) {
	return map[string]algorithm.Reason{"n1": {Text: "odd"}, "n3": {Text: "odd"}}, nil
}

func (oddOnesOut) Prioritize(context.Context, *v1.Pod, []*v1.Node) (map[string]int64, error) {
	return map[string]int64{"n2": 50}, nil
}

func (oddOnesOut) Preempt(_ context.Context, _ *v1.Pod, candidates []algorithm.Candidate) ([]algorithm.Candidate, error) {
	return slices.DeleteFunc(slices.Clone(candidates), func(c algorithm.Candidate) bool { return c.Node.Name == "n1" }), nil
}

// churnProfiles between them have every built-in rule, and own and CEL rules of each kind.
func churnProfiles(t *testing.T) []*algorithm.Profile {
	t.Helper()
	rules := factory.NewRegistry()
	notCrowded := algorithm.PredicateFunc(func(pod *v1.Pod, n *algorithm.Node) (bool, string, error) {
		return len(n.Pods()) < 2+len(pod.Labels), fmt.Sprint("has ", len(n.Pods())), nil
	})
	byLabelCount := func(p *v1.Pod) algorithm.Reads { return algorithm.NodeAndPods(len(p.Labels)) }
	for _, err := range []error{
		factory.AddPredicate(rules, "NotCrowded", notCrowded.Reading(byLabelCount)),
		factory.AddPredicate(rules, "NightShift", nightShift{}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	var profiles []*algorithm.Profile
	for _, text := range []string{`{}`, `{
		"predicates": [
			{"name": "GeneralPredicates"}, {"name": "CheckNodeCondition"}, {"name": "CheckNodeMemoryPressure"},
			{"name": "CheckNodeDiskPressure"}, {"name": "CheckNodePIDPressure"}, {"name": "NotCrowded"}, {"name": "NightShift"},
			{"name": "MaxGCEPDVolumeCount"}, {"name": "MaxCSIVolumeCountPred"}, {"name": "CheckVolumeBinding"},
			{"name": "Zone", "argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}},
			{"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}],
		"priorities": [
			{"name": "MostRequestedPriority", "weight": 2}, {"name": "SelectorSpreadPriority", "weight": 3}, {"name": "EqualPriority", "weight": 1},
			{"name": "NodePreferAvoidPodsPriority", "weight": 1}, {"name": "ResourceLimitsPriority", "weight": 1},
			{"name": "EvenPodsSpreadPriority", "weight": 1}, {"name": "InterPodAffinityPriority", "weight": 1},
			{"name": "Racks", "weight": 2, "argument": {"serviceAntiAffinity": {"label": "rack"}}},
			{"name": "Zones", "weight": 2, "argument": {"serviceAntiAffinity": {"label": "topology.kubernetes.io/zone"}}},
			{"name": "Zoned", "weight": 1, "argument": {"labelPreference": {"label": "topology.kubernetes.io/zone", "presence": true}}},
			{"name": "Curve", "weight": 1, "argument": {"requestedToCapacityRatioArguments": {
				"shape": [{"utilization": 0, "score": 1}, {"utilization": 90, "score": 10}],
				"resources": [{"name": "cpu"}, {"name": "example.com/gpu", "weight": 3}]}}}]
	}`, `{
		"predicates": [
			{"name": "PodFitsResources"}, {"name": "DaemonSetHeadroom"},
			{"name": "Share", "argument": {"cel": {"when": "has(pod.metadata.labels.tier)",
				"expression":
					"node.metadata.labels[?'topology.kubernetes.io/zone'] == optional.of('a') || 2 * peers.countIn(node, 'rack') <= peers.count()"}}},
			{"name": "Few", "argument": {"cel": {
				"expression": "pods('*', 'app=' + pod.metadata.labels.app).countOn(node) < 2 || size(node.spec.taints) > 0"}}},
			{"name": "Looped", "argument": {"cel": {
				"expression": "node.metadata.labels.exists(k, size(k) > size(pod.metadata.labels) + node.used('pods'))"}}},
			{"name": "Calm", "relaxAfter": "1h", "argument": {"cel": {
				"expression": "node.starting() < 1 && node.free('cpu') >= 2 * pod.request('cpu')"}}}],
		"priorities": [
			{"name": "Tolerated", "weight": 1, "argument": {"cel": {
				"expression": "50 * size(node.spec.taints.filter(t, pod.spec.tolerations.exists(o, o.key == t.key)))"}}},
			{"name": "Apart", "weight": 1, "argument": {"cel": {
				"expression": "60 / (1 + siblings.countOn(node)) + 30 * pods('tier').countIn(node, 'rack')"}}},
			{"name": "Roomy", "weight": 1, "argument": {"cel": {
				"expression": "100 * node.free('memory') / node.allocatable('memory') - peers.count()"}}},
			{"name": "Both", "weight": 1, "argument": {"cel": {"expression": "node.used('pods') + peers.countOn(node)"}}}]
	}`, `{
		"variables": [{"name": "share", "expression": "int(namespaceObject.metadata.annotations[?'share'].orValue('2'))"}],
		"predicates": [
			{"name": "Usage", "argument": {"usageBelow": {"cpu": 70}}},
			{"name": "Young", "argument": {"cel": {"expression": "node.age() > duration(string(30 * variables.share) + 's')"}}},
			{"name": "Limits", "argument": {"cel": {"expression": "node.limits('memory') + pod.limit('memory') < node.allocatable('memory')"}}},
			{"name": "Share", "argument": {"cel": {"when": "size(namespaceObject.metadata.labels) == 0",
				"expression": "pods('').requestedIn(node, 'rack', 'cpu') < 1000 * variables.share || size(node.spec.taints) > 0"}}}],
		"priorities": [
			{"name": "LeastUsedPriority", "weight": 1},
			{"name": "Age", "weight": 1, "argument": {"cel": {"expression": "node.age().getSeconds() % 100"}}},
			{"name": "Use", "weight": 1, "argument": {"cel": {"expression": "node.usage('memory') % 97 + variables.share"}}},
			{"name": "Sums", "weight": 1, "argument": {"cel": {
				"expression": "(peers.requested('cpu') + 3 * siblings.requestedOn(node, 'memory') + ` +
		`peers.requestedIn(node, 'kubernetes.io/hostname', 'cpu')) % 89"}}},
			{"name": "Mixed", "weight": 1, "argument": {"cel": {"expression": "node.age() < duration('2m') ? peers.countOn(node) : 50"}}}]
	}`} {
		profiles = append(profiles, buildProfile(t, rules, text))
	}
	return append(profiles, profilesOfOtherRules(t, rules, profiles)...)
}

// profilesOfOtherRules returns a profile for each built-in rule that the given ones lack, so that a new rule is tested at once.
func profilesOfOtherRules(t *testing.T, registry *factory.Registry, given []*algorithm.Profile) (others []*algorithm.Profile) {
	t.Helper()
	covered := map[reflect.Type]bool{}
	for _, profile := range given {
		for _, rule := range profile.Predicates {
			covered[reflect.TypeOf(rule.Predicate)] = true
		}
		for _, rule := range profile.Priorities {
			covered[reflect.TypeOf(rule.Priority)] = true
		}
	}
	cover := func(rule algorithm.Describer, policyFormat string) {
		if covered[reflect.TypeOf(rule)] {
			return
		}
		var entry string
		if d := rule.Describe(); d.Argument == "" {
			entry = fmt.Sprintf(`"name": %q`, d.Names[0])
		} else {
			entry = fmt.Sprintf(`"name": "Example", "argument": {%q: %s}`, d.Argument, d.Example)
		}
		others = append(others, buildProfile(t, registry, fmt.Sprintf(policyFormat, entry)))
	}
	for _, rule := range builtin.Predicates(builtin.Settings{PacksDevices: true}) {
		cover(rule, `{"predicates": [{%s}]}`)
	}
	for _, rule := range builtin.Priorities(builtin.Settings{}) {
		cover(rule, `{"priorities": [{%s, "weight": 1}]}`)
	}
	return others
}

func buildProfile(t *testing.T, registry *factory.Registry, text string) *algorithm.Profile {
	t.Helper()
	p, err := policy.Read("policy", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	profile, err := registry.Build(p)
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

// nightShift closes zone a at odd hours. Its key covers what it took from the clock.
type nightShift struct{}

func (nightShift) Filter(_ context.Context, _ *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	closed := v.Now().Hour()%2 == 1
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			return algorithm.FitsIf(!closed || n.Labels[v1.LabelTopologyZone] != "a")
		},
		Reads: algorithm.NodeObject(closed),
	}, nil
}
