package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func nodes(n int) []Object {
	objects := make([]Object, n)
	for i := range objects {
		objects[i] = Node(fmt.Sprint("n", i))
	}
	return objects
}

func scoredBy(rule algorithm.Priority) *algorithm.Profile {
	return &algorithm.Profile{Priorities: []algorithm.WeightedPriority{{Name: "Rule", Weight: 1, Priority: rule}}}
}

func TestTiesAreBrokenEvenly(t *testing.T) {
	const tied, draws = 10, 5000
	c, pod := Cluster(nodes(tied)...), Pod("p").Build()
	wins := map[string]int{}
	for seed := range uint64(draws) {
		placement, err := c.Place(t.Context(), &algorithm.Profile{}, pod, seed)
		if err != nil {
			t.Fatal(err)
		}
		wins[placement.Node]++
	}
	for i := range tied {
		if got := wins[fmt.Sprint("n", i)]; got < 400 || got > 600 {
			t.Errorf("n%d won %d of %d draws, want about %d", i, got, draws, draws/tied)
		}
	}
}

func TestNominatedNodeWinsOnlyIfItFits(t *testing.T) {
	profile := only(predicates.Resources{})
	profile.Priorities = scoredBy(priorities.LeastRequested{}).Priorities
	c := Cluster(Node("busy"), Node("idle"), Pod("old").On("busy").Requests("cpu=3"))
	pod := Pod("p").With(func(p *v1.Pod) { p.Status.NominatedNodeName = "busy" })
	for requests, want := range map[string]string{"cpu=1": "busy", "cpu=2": "idle"} {
		if got := place(t, c, profile, pod.Requests(requests)); got != want {
			t.Errorf("with %s the pod went to %q, want %q", requests, got, want)
		}
	}
}

func TestRejectionCountsEachNodeUnderItsFirstRefusal(t *testing.T) {
	objects := nodes(10)
	objects = append(objects, Node("c1").Cordoned(), Node("c2").Cordoned())
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
		{Name: "Cordon", Predicate: predicates.Cordon{}}, {Name: "Room", Predicate: predicates.Resources{}},
	}}
	c, pod := Cluster(objects...), Pod("p").Requests("cpu=5")

	e := explain(t, c, profile, pod.Build())
	want := &algorithm.Rejection{
		Unresolvable: true,
		Message:      "0/12 nodes are available: 10 Insufficient cpu, 2 node(s) were unschedulable.",
		Causes: []algorithm.Cause{
			{Rule: "Room", Text: "Insufficient cpu", Nodes: 10},
			{Rule: "Cordon", Text: "node(s) were unschedulable", Nodes: 2},
		},
	}
	if diff := cmp.Diff(want, e.Rejection); diff != "" {
		t.Errorf("rejection (-want +got):\n%s", diff)
	}
	if got := e.Nodes[0].Refusals; len(got) != 2 {
		t.Errorf("the report on a cordoned node has the refusals %v, want both", got)
	}

	all := &algorithm.Profile{Predicates: profile.Predicates, CountAllRefusals: true}
	const wantAll = "0/12 nodes are available: 12 Insufficient cpu, 2 node(s) were unschedulable."
	if got := place(t, c, all, pod); got != wantAll {
		t.Errorf("counting all refusals: %q, want %q", got, wantAll)
	}
}

func TestPlainFuncReasonsAreCounted(t *testing.T) {
	reasons := map[string]string{"n0": "no licence", "n1": "too warm", "n2": "no licence"}
	rule := algorithm.PredicateFunc(func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) { return false, reasons[n.Name], nil })
	got := place(t, Cluster(nodes(4)...), only(rule), Pod("p"))
	if want := "0/4 nodes are available: 1 node(s) didn't pass Rule, 1 too warm, 2 no licence."; got != want {
		t.Errorf("message = %q, want %q", got, want)
	}
}

type scorer algorithm.Scorer

func (s scorer) Scorer(context.Context, *algorithm.Pod, *algorithm.View, algorithm.NodeSet) (algorithm.Scorer, error) {
	return algorithm.Scorer(s), nil
}

func TestRuleFaultFailsTheAttemptAndNamesTheRule(t *testing.T) {
	boom := errors.New("boom")
	constant := func(score int64) func(*algorithm.Node) int64 { return func(*algorithm.Node) int64 { return score } }
	for want, profile := range map[string]*algorithm.Profile{
		"rule Rule: node n0: boom": only(algorithm.PredicateFunc(func(*v1.Pod, *algorithm.Node) (bool, string, error) { return true, "", boom })),
		"rule Rule: panic: oops":   only(algorithm.PredicateFunc(func(*v1.Pod, *algorithm.Node) (bool, string, error) { panic("oops") })),
		"rule Rule: node n0: score 101 is outside 0 to 100": scoredBy(algorithm.PriorityFunc(
			func(*v1.Pod, *algorithm.Node) (int64, error) { return 101, nil })),
		"rule Rule: score -1 is outside 0 to 100": scoredBy(scorer{Score: constant(-1)}),
		"rule Rule: score 200 is outside 0 to 100": scoredBy(scorer{
			Score:     constant(1),
			Normalize: func(int64, int64, int64) int64 { return 200 },
		}),
	} {
		c := Cluster(nodes(2)...)
		if placement, err := c.Place(t.Context(), profile, Pod("p").Build(), 0); err == nil || err.Error() != want || placement.Node != "" {
			t.Errorf("Place() = %+v, %v; want the error %q", placement, err, want)
		}
		wantPlacement(t, c, Pod("p").Requests("cpu=9"), "0/2 nodes are available: 2 Insufficient cpu.") // the cluster is still usable
	}
}

func TestAFaultThatOnlyRankingMeetsLeavesThePlacement(t *testing.T) {
	broken := algorithm.PriorityFunc(func(*v1.Pod, *algorithm.Node) (int64, error) { return 0, errors.New("broken") })
	profile := &algorithm.Profile{Priorities: []algorithm.WeightedPriority{{Name: "Broken", Weight: 1, Priority: broken}}}
	placement, ranking, err := Cluster(Node("only")).PlaceAndRank(t.Context(), profile, Pod("p").Build(), 0)
	if err != nil || placement.Node != "only" || ranking.Chosen.Name != "only" {
		t.Errorf("got %+v, %+v and %v", placement, ranking, err)
	}
}

func TestExplainShowsAFaultThatPlacingWouldNotMeet(t *testing.T) {
	profile := only(predicates.Cordon{})
	profile.Predicates = append(profile.Predicates, algorithm.NamedPredicate{Name: "Fussy", Predicate: algorithm.PredicateFunc(
		func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) {
			if n.Spec.Unschedulable {
				return false, "", errors.New("boom")
			}
			return true, "", nil
		})})
	e := explain(t, Cluster(Node("a").Cordoned(), Node("b")), profile, Pod("p").Build())
	if got := e.Nodes[0].Refusals; e.Node != "b" || len(got) != 2 || !strings.Contains(got[1].Detail, "boom") {
		t.Errorf("went to %q with the refusals %v; want b, and the fault shown", e.Node, got)
	}
}
