package extender

import (
	"context"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// An assumption is a pod that bind has counted on its node ahead of the watch. The pod is
// then no longer in flight: later pods see it in the cluster, and need not wait for it.
type assumption struct {
	binding.Assumption
	checkAt time.Time
}

// assumeIfFits assumes the pod on the node, if the predicates still allow that. It waits for no pod in flight:
// those either came later, or were found not to matter.
func (t *podTracker) assumeIfFits(ctx context.Context, pod *v1.Pod, node string) (binding.Assumption, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := algorithm.IDOf(pod)
	offer := engine.Offer{Pod: pod, Nodes: []string{node}}
	result, err := t.cluster.FilterOffer(t.unlockingForSlowWork(ctx), t.profile.Load(), offer, nil)
	if err != nil {
		return binding.Assumption{}, err
	}
	if refusal := result.Refusals[0]; refusal != nil {
		return binding.Assumption{}, fmt.Errorf("the Policy does not let %s onto %s: %s", id, node, describe(refusal))
	}
	earlier := t.assumed[id]
	if earlier.DoubtLeft(time.Now()) > 0 && earlier.Node != node {
		return binding.Assumption{}, fmt.Errorf("an earlier Binding of %s to %s may still land", id, earlier.Node)
	}
	t.assume(pod, node, callTimeout+t.options.HoldLimit)
	return t.assumed[id].Assumption, nil
}

func (t *podTracker) assume(pod *v1.Pod, node string, checkIn time.Duration) {
	id := algorithm.IDOf(pod)
	t.untrack(id)
	if !t.isSettled(id) && t.cluster.Assume(pod, node) {
		a := t.assumed[id]
		a.Node = node
		a.checkAt = time.Now().Add(checkIn)
		t.assumed[id] = a
	}
}

// abandon untracks a pod, whatever became of its bind.
func (t *podTracker) abandon(id algorithm.PodID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.untrack(id)
}

// afterBind takes in what became of a Binding. If that was accepted, the result must have found the pod on its node.
func (t *podTracker) afterBind(id algorithm.PodID, bindResult binding.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, assumed := t.assumed[id]
	outcome := a.AfterBind(bindResult, time.Now())
	if assumed {
		t.assumed[id] = a
	}
	t.act(id, outcome, bindResult.Found)
}

// afterRead takes in a read that was made while another request may be binding the pod, and so cannot show it unbound.
func (t *podTracker) afterRead(id algorithm.PodID, found binding.Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if outcome := t.assumed[id].AfterRead(found, time.Now()); outcome != binding.Unbound {
		t.act(id, outcome, found)
	}
}

func (t *podTracker) act(id algorithm.PodID, outcome binding.Outcome, found binding.Finding) {
	switch outcome {
	case binding.Bound:
		t.assume(found.Pod, found.Node(), t.options.HoldLimit)
	case binding.Unbound, binding.Gone:
		t.cluster.Forget(id)
		delete(t.assumed, id)
	case binding.InDoubt:
		if a, ok := t.assumed[id]; ok {
			a.checkAt = time.Now().Add(t.options.HoldLimit)
			t.assumed[id] = a
		}
	}
}

// overdue returns the assumptions that it is time to check on.
func (t *podTracker) overdue() map[algorithm.PodID]assumption {
	t.mu.Lock()
	defer t.mu.Unlock()
	due := maps.Clone(t.assumed)
	maps.DeleteFunc(due, func(_ algorithm.PodID, a assumption) bool { return time.Until(a.checkAt) > 0 })
	return due
}

// verify settles an overdue assumption, unless another bind has renewed it during the read.
func (t *podTracker) verify(id algorithm.PodID, due assumption, found binding.Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.assumed[id] == due {
		t.act(id, due.AfterRead(found, time.Now()), found)
	}
}
