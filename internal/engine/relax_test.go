package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// lenient has a relaxable rule that wants nodes without a pod labelled "noisy". It comes
// first, as a profile may have it, and a heavy priority favours the largest nodes.
func lenient() *algorithm.Profile {
	quiet := algorithm.PredicateFunc(func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) {
		for _, p := range n.Pods() {
			if p.Labels["noisy"] != "" {
				return false, "noisy", nil
			}
		}
		return true, "", nil
	})
	return &algorithm.Profile{
		Predicates: []algorithm.NamedPredicate{
			{Name: "Quiet", Predicate: quiet, RelaxAfter: time.Hour},
			{Name: "Room", Predicate: predicates.Resources{}},
		},
		Priorities: []algorithm.WeightedPriority{{Name: "Roomy", Weight: 1000, Priority: priorities.LeastRequested{}}},
	}
}

func noisy(name string, cpu int) PodBuilder { return running(name, 0, cpu).Labels("noisy=yes") }

func waited(pod PodBuilder, d time.Duration) PodBuilder {
	return pod.UnscheduledSince(time.Now().Add(-d))
}

func TestRelaxableRuleHoldsUntilItsTimeAndSaysWhenThatIs(t *testing.T) {
	c := Cluster(Node("a"), noisy("a1", 1))
	for left, pod := range map[time.Duration]PodBuilder{time.Hour: Pod("new"), time.Minute: waited(Pod("old"), 59*time.Minute)} {
		got, err := c.Place(t.Context(), lenient(), pod.Build(), 0)
		if err != nil || got.Rejection == nil || time.Until(got.Rejection.Until).Round(time.Minute) != left {
			t.Errorf("Place() = %+v, %v; want a rejection for %v more", got.Rejection, err, left)
		}
	}
}

func TestRelaxedRuleOutweighsEveryPriority(t *testing.T) {
	c := Cluster(Node("a").Has("cpu=64,memory=1Ti"), Node("b"), noisy("a1", 1))
	pod := waited(Pod("p"), time.Hour).Requests("cpu=4,memory=8Gi")
	e := explain(t, c, lenient(), pod.Build())
	want := "b[] [Roomy Quiet] [95000 0] [0 100100]"
	if got := fmt.Sprint(e.Node, e.Waived, e.Scorers, e.Nodes[0].Scores, e.Nodes[1].Scores); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	c.Delete(Node("b").Build())
	if e := explain(t, c, lenient(), pod.Build()); e.Node != "a" || strings.Join(e.Waived, " ") != "Quiet" {
		t.Errorf("with no quiet node, the pod goes to %q and waives %v", e.Node, e.Waived)
	}
}

func TestNobodyIsEvictedForARelaxableRule(t *testing.T) {
	for name, tc := range map[string]struct {
		objects []Object
		pod     PodBuilder
		want    string
	}{
		"to satisfy it":                {[]Object{Node("a"), noisy("a1", 1)}, urgent(1), "wait"},
		"instead of a node it refuses": {[]Object{Node("a"), noisy("a1", 1), Node("b"), running("b1", 0, 4)}, urgent(1), "wait"},
		"where it refuses":             {[]Object{Node("a"), noisy("a1", 1), running("a2", 0, 3)}, urgent(3), "nobody"},
		"but for room elsewhere":       {[]Object{Node("a"), noisy("a1", 4), Node("b"), running("b1", 5, 4)}, urgent(1), "b: b1"},
		"of equal victims, where it passes": {
			[]Object{Node("a"), noisy("a1", 4), Node("b"), running("b1", 0, 4), Node("c"), noisy("c1", 4)}, waited(urgent(1), time.Hour), "b: b1",
		},
		"or once it has been relaxed": {
			[]Object{Node("a"), noisy("a1", 1), running("a2", 0, 3)}, waited(urgent(3), time.Hour), "a: a2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, countAll := range []bool{false, true} {
				profile := lenient()
				profile.CountAllRefusals = countAll
				if got := preempt(t, Cluster(tc.objects...), profile, tc.pod); got != tc.want {
					t.Errorf("counting all refusals = %v: got %q, want %q", countAll, got, tc.want)
				}
			}
		})
	}
}

func TestRejectionLastsOnlyUntilARuleThatWasNeverAskedRelaxes(t *testing.T) {
	got, err := Cluster(Node("a"), noisy("a1", 4)).Place(t.Context(), lenient(), urgent(1).Build(), 0)
	if err != nil || got.Rejection.Message != "0/1 nodes are available: 1 Insufficient cpu." || got.Rejection.Until.IsZero() {
		t.Errorf("Place() = %+v, %v", got.Rejection, err)
	}
}

func TestPodsStartingIsAChangeOnlyOnceARuleHasAsked(t *testing.T) {
	pod := Pod("p").On("a")
	probing := func(restarts int32) PodBuilder {
		return pod.Phase(v1.PodRunning).With(func(p *v1.Pod) {
			p.Status.ContainerStatuses = []v1.ContainerStatus{{Started: new(false), RestartCount: restarts}}
		})
	}
	c := Cluster(Node("a"), pod.Phase(v1.PodRunning))
	if c.Set(pod.Phase(v1.PodPending).Build()) {
		t.Error("it is a change before any rule has asked")
	}
	starting := func() (n int64) {
		c.Inspect(func(v *algorithm.View) { n = v.Node("a").Starting() })
		return n
	}
	got := fmt.Sprint(starting(), c.Set(probing(0).Build()), starting(), c.Set(probing(1).Build()), starting())
	if want := "1 false 1 true 0"; got != want {
		t.Errorf("pending, probing and crashing give %q, want %q", got, want)
	}
}
