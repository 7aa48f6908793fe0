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

// A bind tells the gate a pod's node ahead of the watch. The pod's hold then
// becomes an assumption in the cluster, which later pods see and need not wait for.

type assumption struct {
	binding.Assumption
	checkAt time.Time
}

// claim assumes the pod on the node, if the predicates still allow that. The
// held pods either came later, or were found not to matter.
func (g *gate) claim(ctx context.Context, pod *v1.Pod, node string) (binding.Assumption, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := algorithm.IDOf(pod)
	screening, err := g.cluster.FilterOffer(g.unlockingForSlowWork(ctx), g.profile.Load(), engine.Offer{Pod: pod, Nodes: []string{node}}, nil)
	if err != nil {
		return binding.Assumption{}, err
	}
	if refusal := screening.Refusals[0]; refusal != nil {
		return binding.Assumption{}, fmt.Errorf("the Policy does not let %s onto %s: %s", id, node, describe(refusal))
	}
	earlier := g.assumed[id]
	if earlier.DoubtLeft(time.Now()) > 0 && earlier.Node != node {
		return binding.Assumption{}, fmt.Errorf("an earlier Binding of %s to %s may still land", id, earlier.Node)
	}
	g.assume(pod, node, callTimeout+g.options.HoldLimit)
	return g.assumed[id].Assumption, nil
}

func (g *gate) assume(pod *v1.Pod, node string, checkIn time.Duration) {
	id := algorithm.IDOf(pod)
	g.release(id)
	if !g.isSettled(id) && g.cluster.Assume(pod, node) {
		a := g.assumed[id]
		a.Node, a.checkAt = node, time.Now().Add(checkIn)
		g.assumed[id] = a
	}
}

// abandon ends a pod's hold, whatever became of its bind.
func (g *gate) abandon(id algorithm.PodID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release(id)
}

// afterBind takes in what became of a Binding. If that was accepted, the result must have found the pod on its node.
func (g *gate) afterBind(id algorithm.PodID, result binding.Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a, assumed := g.assumed[id]
	outcome := a.AfterBind(result, time.Now())
	if assumed {
		g.assumed[id] = a
	}
	g.act(id, outcome, result.Found)
}

// afterRead takes in a read that was made while another request may be binding the pod, and so cannot show it unbound.
func (g *gate) afterRead(id algorithm.PodID, found binding.Finding) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if outcome := g.assumed[id].AfterRead(found, time.Now()); outcome != binding.Unbound {
		g.act(id, outcome, found)
	}
}

func (g *gate) act(id algorithm.PodID, outcome binding.Outcome, found binding.Finding) {
	switch outcome {
	case binding.Bound:
		g.assume(found.Pod, found.Node(), g.options.HoldLimit)
	case binding.Unbound, binding.Gone:
		g.cluster.Forget(id)
		delete(g.assumed, id)
	case binding.InDoubt:
		if a, ok := g.assumed[id]; ok {
			a.checkAt = time.Now().Add(g.options.HoldLimit)
			g.assumed[id] = a
		}
	}
}

// overdue returns the assumptions that it is time to check on.
func (g *gate) overdue() map[algorithm.PodID]assumption {
	g.mu.Lock()
	defer g.mu.Unlock()
	due := maps.Clone(g.assumed)
	maps.DeleteFunc(due, func(_ algorithm.PodID, a assumption) bool { return time.Until(a.checkAt) > 0 })
	return due
}

// verify settles an overdue assumption, unless another bind has renewed it during the read.
func (g *gate) verify(id algorithm.PodID, due assumption, found binding.Finding) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.assumed[id] == due {
		g.act(id, due.AfterRead(found, time.Now()), found)
	}
}
