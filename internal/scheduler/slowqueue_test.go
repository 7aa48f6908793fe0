package scheduler

import (
	"context"
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A slowRule takes, for each pod that it names, so many milliseconds of the bubble's clock outside the lock.
type slowRule map[string]int

func (slow slowRule) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	name := p.Name
	_, err := algorithm.Compute(v, name, func(steps *algorithm.Steps) bool {
		for i := 0; i < slow[name] && steps.Take(engine.QuickSteps+1); i++ {
			<-time.After(time.Millisecond)
		}
		return true
	})
	if errors.Is(err, algorithm.ErrTooManySteps) {
		return algorithm.Filter{Everywhere: &algorithm.Reason{Text: "it gave up", Undecided: true}}, nil
	}
	return algorithm.Filter{}, err
}

func (api *server) slowDown(rule slowRule) {
	api.profile().Predicates = append(api.profile().Predicates, algorithm.NamedPredicate{Name: "Plodding", Predicate: rule})
}

func TestAPodWithASlowRuleHoldsUpNobodyAndBacksOffAtTheBound(t *testing.T) {
	scenario(t, func(api *server) {
		api.slowDown(slowRule{"endless": 1e6, "brief": 3})
		api.start(Node("a"), Pod("endless"), Pod("plain"))
		api.want("plain", "a")
		api.pass(500 * time.Millisecond)
		api.create(Pod("brief"))
		api.pass(10 * time.Millisecond)
		api.want("brief", "a")
		api.want("endless", "")
		api.pass(2 * time.Second)
		api.want("endless", "SchedulerError: 0/1 nodes are available: it gave up.")
	})
}

func TestSlowWorkTakesLittleOfTheTimeWhileOtherPodsAreBeingPlaced(t *testing.T) {
	scenario(t, func(api *server) {
		api.slowDown(slowRule{"slow": 100})
		api.start(Node("a"), Pod("slow"))
		for range 20 {
			api.create(Pod("plain"))
			api.pass(50 * time.Millisecond)
		}
		api.want("slow", "")
		api.pass(200 * time.Millisecond)
		api.want("slow", "a")
	})
}

func TestAPodOfLowerPriorityWaitsBrieflyForOneWithSlowWork(t *testing.T) {
	for takes, want := range map[int][]string{100: nil, 900: {"low"}} {
		scenario(t, func(api *server) {
			api.slowDown(slowRule{"high": takes})
			api.start(Node("a"), whole("high").Priority(1), whole("low"))
			api.pass(2 * time.Second)
			equal(t, "evictions", api.seen().evictions, want)
		})
	}
}

func TestTheWorkOfADeletedPodIsDropped(t *testing.T) {
	scenario(t, func(api *server) {
		api.slowDown(slowRule{"slow": 900})
		api.start(Node("a"), Pod("slow"))
		api.remove("slow")
		api.pass(10 * time.Millisecond)
		api.wantTracked(0)
		api.s.mu.Lock()
		defer api.s.mu.Unlock()
		equal(t, "backlogs", len(api.s.slowQueue.waiting), 0)
	})
}

func TestAPodThatNeedsWhatBerthLacksIsNotCalledUnschedulable(t *testing.T) {
	scenario(t, func(api *server) {
		api.s.cluster.SetServed(algorithm.ResourceClaims, false)
		api.start(Node("a"), Pod("p").Uses("c"))
		api.want("p", v1.PodReasonSchedulerError+": 0/1 nodes are available: "+
			"berth needs resource.k8s.io/v1 for a pod with resource claims, and the server lacks it.")
	})
}

func TestAPodThatAwaitsItsVictimsKeepsItsNominationWhenAnotherNodeIsUndecided(t *testing.T) {
	scenario(t, func(api *server) {
		api.onJudge = func(int) (algorithm.Filter, error) {
			return algorithm.Filter{
				Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(n.Name == "a") },
				Why: func(*algorithm.Node, algorithm.Verdict) []algorithm.Reason {
					return []algorithm.Reason{{Undecided: true}}
				},
			}, nil
		}
		api.start(Node("a"), whole("victim").On("a"), whole("urgent").Priority(1))
		api.pass(time.Second)
		api.create(Node("undecided"))
		api.pass(5 * time.Second)
		equal(t, "nomination", api.pod("urgent").Status.NominatedNodeName, "a")
	})
}
