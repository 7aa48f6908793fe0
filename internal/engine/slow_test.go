package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// slowRule passes a node after taking as many steps as its label "steps" says.
type slowRule struct{ midway func(node string) }

func (l slowRule) Filter(_ context.Context, _ *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			name, amount := n.Name, n.Labels["steps"]
			_, err := algorithm.Compute(v, name+" "+amount, func(steps *algorithm.Steps) bool {
				for left := fixture.Must(strconv.ParseInt(amount, 10, 64)); left > 0 && steps.Take(min(left, 1000)); left -= 1000 {
					if left == 1000 && l.midway != nil {
						l.midway(name)
					}
				}
				return true
			})
			if !errors.Is(err, algorithm.ErrTooManySteps) {
				v.Fail(err)
			}
			return algorithm.FitsIf(err == nil)
		},
		Why: func(*algorithm.Node, algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Undecided: true}}
		},
		Reads: algorithm.NodeObject(0),
	}, nil
}

func (l slowRule) profile() *algorithm.Profile {
	return &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Slow", Predicate: l}}}
}

func nodeCosting(name string, steps int) *v1.Node {
	return fixture.Node(name).Labels(fmt.Sprint("steps=", steps)).Build()
}

func TestWhichNodesAreGivenUpDependsOnNeitherOrderNorHistory(t *testing.T) {
	const quick, slow, endless = engine.QuickSteps, 9_000_000, 11_000_000
	for want, costs := range map[string][]int{
		"abcdefg": {quick, quick, quick, quick, quick, quick, quick}, // more than is done under the lock
		"abcde":   {quick, slow, slow, slow, slow},
		"ab":      {quick, slow, endless},
		"af":      {quick, slow, slow, slow, slow, quick, slow}, // the slow ones take too much together
	} {
		for seed := range uint64(4) {
			c, profile := fixture.Cluster(), slowRule{}.profile()
			var e algorithm.Explanation
			for n, i := range fixture.NewRandom(seed, 0).Perm(len(costs)) {
				c.Set(nodeCosting(string(rune('a'+i)), costs[i]))
				if seed%2 == 0 || n == len(costs)-1 {
					e = explain(t, c, profile, fixture.Pod("p").Build())
				}
			}
			if got := passingNodes(e); got != want {
				t.Errorf("with the costs %v and seed %d, %q pass; want %q", costs, seed, got, want)
			}
		}
	}
}

// passingNodes joins the names of the nodes that have no refusal.
func passingNodes(e algorithm.Explanation) string {
	var passing []string
	for _, node := range e.Nodes {
		if node.Refusals == nil {
			passing = append(passing, node.Name)
		}
	}
	return strings.Join(passing, "")
}

func TestSlowWorkRunsOutsideTheLockAndIsCheckedAgainInside(t *testing.T) {
	c := fixture.Cluster(fixture.Plain(nodeCosting("a", 1_000_000)))
	rule := slowRule{midway: func(node string) {
		if node == "a" { // which would deadlock under the lock
			c.Delete(nodeCosting("a", 0))
			c.Set(nodeCosting("b", 1_000_000))
		}
	}}
	if e := explain(t, c, rule.profile(), fixture.Pod("p").Build()); e.Node != "b" {
		t.Errorf("the pod goes to %q, want b", e.Node)
	}
}

func TestAPodWhoseWorkIsAlwaysOutdatedIsGivenUp(t *testing.T) {
	steps := 20_000
	c := fixture.Cluster(fixture.Plain(nodeCosting("a", steps)))
	rule := slowRule{midway: func(string) {
		steps += 1000
		c.Set(nodeCosting("a", steps))
	}}
	_, err := c.Place(t.Context(), rule.profile(), fixture.Pod("p").Build(), 0)
	if err == nil || !strings.Contains(err.Error(), "each time there was more to do") {
		t.Errorf("got %v", err)
	}
}

func TestAPanicOutsideTheLockFailsOnlyThatPod(t *testing.T) {
	c := fixture.Cluster(fixture.Plain(nodeCosting("a", 1_000_000)))
	rule := slowRule{midway: func(string) { panic("oops") }}
	_, err := c.Place(t.Context(), rule.profile(), fixture.Pod("p").Build(), 0)
	if err == nil || !strings.Contains(err.Error(), "rule Slow: panic: oops") {
		t.Errorf("got %v", err)
	}
}

func TestAbandonedWorkIsFinishedByWhoeverElseNeedsIt(t *testing.T) {
	c, profile := fixture.Cluster(fixture.Plain(nodeCosting("a", 1_000_000))), slowRule{}.profile()
	impatient := engine.OnSlowWork(t.Context(), nil, func(b *engine.SlowWork) error {
		b.Advance()
		b.Abandon()
		return context.Canceled
	})
	if _, err := c.Place(impatient, profile, fixture.Pod("p").Build(), 0); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if e := explain(t, c, profile, fixture.Pod("q").Build()); e.Node != "a" {
		t.Errorf("the next pod gets %+v", e.Placement)
	}
}

func TestNobodyIsEvictedWhileANodeIsUndecided(t *testing.T) {
	low := fixture.Pod("low").Requests("cpu=4").On("b")
	c := fixture.Cluster(fixture.Plain(nodeCosting("a", 11_000_000)), fixture.Plain(nodeCosting("b", 0)), low)
	profile := slowRule{}.profile()
	profile.Predicates = append(profile.Predicates, algorithm.NamedPredicate{Name: "Resources", Predicate: predicates.Resources{}})
	pod := fixture.Pod("p").Requests("cpu=4").Priority(1).Build()
	rejection := explain(t, c, profile, pod).Rejection
	if p := fixture.Must(c.Preempt(t.Context(), profile, pod, rejection, 0)); !rejection.Undecided || p.Victims != nil {
		t.Errorf("got %+v and %+v", rejection, p)
	}
}

func TestAPodKeepsItsResultsHoweverManyOthersAreJudgedWhileItWaits(t *testing.T) {
	c, profile := fixture.Cluster(fixture.Plain(nodeCosting("a", 1_000_000))), slowRule{}.profile()
	var last *engine.SlowWork
	place := func() (algorithm.Placement, error) {
		return c.Place(engine.OnSlowWork(t.Context(), last, func(b *engine.SlowWork) error {
			last = b
			return errors.New("not yet")
		}), profile, fixture.Pod("p").Build(), 0)
	}
	if _, err := place(); err == nil {
		t.Fatal("there was no slow work")
	}
	c.Sweep()
	c.Sweep()
	if err := last.Finish(t.Context()); err != nil {
		t.Fatal(err)
	}
	if placement, err := place(); placement.Node != "a" {
		t.Errorf("got %+v, %v", placement, err)
	}
}
