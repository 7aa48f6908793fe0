package execute

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

func TestAPodThatTheServerRefusesHoldsUpOnlyItsOwnNode(t *testing.T) {
	move := func(pod, from string) rebalance.Move {
		return rebalance.Move{Pod: pod, From: from, Goal: rebalance.Consolidate, ID: algorithm.PodID{Name: pod}}
	}
	r := &run{Executor: Executor{Clock: clock.RealClock{}, Say: func(string) {}}, refused: sets.New(algorithm.PodID{Name: "refused"})}
	r.stage.Moves = []rebalance.Move{move("refused", "a"), move("neighbour", "a"), move("other", "b")}
	var tried []string
	for _, m := range r.movesToTry() {
		tried = append(tried, m.Pod)
	}
	if !slices.Equal(tried, []string{"refused", "other"}) {
		t.Errorf("it tries %v", tried)
	}
	if err := r.giveUpOnRefused(); err != nil || !slices.Equal(r.givenUp, []string{"refused"}) || !r.hasDiverged {
		t.Errorf("it gives up on %v, with the error %v", r.givenUp, err)
	}
	r.refused.Insert(algorithm.PodID{Name: "other"})
	if r.giveUpOnRefused() == nil {
		t.Error("it goes on although every eviction is refused")
	}
}
