package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestRuleRunsAgainOnlyWhereWhatItReadsHasChanged(t *testing.T) {
	const all = 20
	for name, tc := range map[string]struct {
		reads                      algorithm.Reads
		idle, afterPod, afterLabel int
	}{
		"anything":      {algorithm.Reads{}, all, all, all},
		"node and pods": {algorithm.NodeAndPods(0), 0, 1, 1},
		"node object":   {algorithm.NodeObject(0), 0, 0, 1},
		"nothing":       {algorithm.PerDomain(), 1, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			profile := only(algorithm.PredicateFunc(func(*v1.Pod, *algorithm.Node) (bool, string, error) {
				calls++
				return true, "", nil
			}).Reading(func(*v1.Pod) algorithm.Reads { return tc.reads }))
			c := Cluster(nodes(all)...)
			attempt := func() int {
				calls = 0
				place(t, c, profile, Pod("p"))
				return calls
			}
			attempt()

			idle := attempt()
			c.Set(Pod("other").On("n3").Build())
			afterPod := attempt()
			c.Set(Node("n4").Labels("a=b").Build())
			afterLabel := attempt()
			if idle != tc.idle || afterPod != tc.afterPod || afterLabel != tc.afterLabel {
				t.Errorf("calls = %d, %d, %d; want %d, %d, %d", idle, afterPod, afterLabel, tc.idle, tc.afterPod, tc.afterLabel)
			}
		})
	}
}

func TestAnswersGivenDuringAFaultAreNotKept(t *testing.T) {
	var fault error
	profile := only(algorithm.PredicateFunc(func(*v1.Pod, *algorithm.Node) (bool, string, error) {
		return false, "closed", fault
	}).Reading(func(*v1.Pod) algorithm.Reads { return algorithm.NodeObject(0) }))
	c := Cluster(Node("a"))
	fault = errors.New("boom")
	for range 3 {
		if _, err := c.Place(t.Context(), profile, Pod("p").Build(), 0); !errors.Is(err, fault) {
			t.Fatalf("Place() = %v, want the rule's error every time", err)
		}
	}
	fault = nil
	want := "0/1 nodes are available: 1 closed."
	if got := place(t, c, profile, Pod("p")); got != want {
		t.Errorf("placement = %q, want %q", got, want)
	}
}

func TestChangeOlderThanTheLogIsNotMissed(t *testing.T) {
	c, profile, pod := Cluster(Node("a"), Node("b").Has("cpu=0")), only(predicates.Resources{}), Pod("p").Requests("cpu=4")
	for range 2 {
		place(t, c, profile, pod)
	}
	c.Set(Pod("filler").On("a").Requests("cpu=1").Build())
	churn := Pod("churn").On("b").Build()
	for range engine.ChangeLogSize / 2 {
		c.Set(churn)
		c.Delete(churn)
	}
	want := "0/2 nodes are available: 2 Insufficient cpu."
	if got := place(t, c, profile, pod); got != want {
		t.Errorf("placement = %q, want %q", got, want)
	}
}

// keyedByName scores one node, under a key of each pod's own.
type keyedByName struct{}

func (keyedByName) Scorer(_ context.Context, p *algorithm.Pod, _ *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			if n.Name == "n1" {
				return 1
			}
			return 0
		},
		Normalize: func(raw, _, _ int64) int64 { return raw }, // which makes its caches the largest
		Reads:     algorithm.NodeObject(p.Name),
	}, nil
}

func TestKeptAnswersAreBoundedAndDroppedWhenIdle(t *testing.T) {
	// A cache has room for as many nodes as the cluster has ever had.
	const slots = 8000
	objects := nodes(slots)
	c, profile := Cluster(objects...), scoredBy(keyedByName{})
	for _, node := range objects[2:] {
		c.Delete(node.Object())
	}
	for i := range engine.MaxCacheBytes/(8*slots) + 10 {
		for range 2 {
			if got := place(t, c, profile, Pod(fmt.Sprint(i))); got != "n1" {
				t.Fatalf("pod %d went to %q, want n1", i, got)
			}
		}
	}
	if got := c.Footprint()["cache bytes"]; got > engine.MaxCacheBytes || got < engine.MaxCacheBytes*9/10 {
		t.Errorf("caches take %d bytes, want just under %d", got, engine.MaxCacheBytes)
	}
	for range 2 * engine.AttemptsPerSweep {
		place(t, c, profile, Pod("steady"))
	}
	if got := c.Footprint()["caches"]; got != 1 {
		t.Errorf("%d caches are left, want the one in use", got)
	}
}

type scorerFunc func(*algorithm.Pod, *algorithm.View) algorithm.Scorer

func (f scorerFunc) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	return f(p, v), nil
}

func TestShortCutsKeepTheWinnerOfAnUnusualScorer(t *testing.T) {
	for name, rule := range map[string]scorerFunc{
		"alike with no topology": func(p *algorithm.Pod, v *algorithm.View) algorithm.Scorer {
			peers := v.Peers(p)
			return algorithm.Scorer{Reads: algorithm.Alike(nil, peers), Score: peers.On}
		},
		"undefined between the scores that it gives": func(p *algorithm.Pod, v *algorithm.View) algorithm.Scorer {
			peers := v.Peers(p)
			return algorithm.Scorer{
				Score:     func(n *algorithm.Node) int64 { return 2*peers.On(n) - 1 },
				Normalize: func(raw, _, _ int64) int64 { return 50 + 50/raw },
			}
		},
	} {
		web := Pod("p").Labels("app=web")
		if got := place(t, Cluster(append(nodes(20), web.Named("peer").On("n7"))...), scoredBy(rule), web); got != "n7" {
			t.Errorf("%s: got %q, want n7", name, got)
		}
	}
}

func TestStricterCheckSharesNoAnswersWithTheFilter(t *testing.T) {
	ofTeam := func(n *algorithm.Node, team string) bool {
		return n.Labels["team"] == "all" || n.Labels["team"] == team
	}
	profile := only(algorithm.PredicateFunc(func(p *v1.Pod, n *algorithm.Node) (bool, string, error) {
		return ofTeam(n, p.Labels["team"]), "taken", nil
	}).Reading(func(p *v1.Pod) algorithm.Reads {
		openToAll := func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(ofTeam(n, "all")) }
		return algorithm.NodeObject(p.Labels["team"]).ImpliedBy(openToAll, algorithm.NodeObject(""))
	}))
	c := Cluster(Node("a"))
	place(t, c, profile, Pod("no-team"))
	want := "0/1 nodes are available: 1 taken."
	if got := place(t, c, profile, Pod("p").Labels("team=red")); got != want {
		t.Errorf("placement = %q, want %q", got, want)
	}
}
