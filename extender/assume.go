package extender

import (
	"context"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/binding"
)

// A bind tells the gate a pod's node ahead of the watch. The pod's hold then
// becomes an assumption in the cluster, which later pods see and need not wait for.

// claim assumes the pod on the node, if the predicates still allow that. The
// held pods either came later, or were found not to matter.
func (g *gate) claim(ctx context.Context, pod *v1.Pod, node string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	screening, err := g.cluster.Screen(g.unlockingForSlowWork(ctx), g.profile.Load(), algorithm.Offer{Pod: pod, Nodes: []string{node}}, nil)
	if err != nil {
		return err
	}
	if refusal := screening.Refusals[0]; refusal != nil {
		return fmt.Errorf("the Policy does not let %s onto %s: %s", algorithm.IDOf(pod), node, describe(refusal))
	}
	g.assume(pod, node, callTimeout+g.options.HoldLimit)
	return nil
}

func (g *gate) assume(pod *v1.Pod, node string, checkIn time.Duration) {
	id := algorithm.IDOf(pod)
	if g.release(id); !g.isSettled(id) && g.cluster.Assume(pod, node) {
		g.assumed[id] = time.Now().Add(checkIn)
	}
}

// abandon ends a pod's hold, whatever became of its bind.
func (g *gate) abandon(id algorithm.PodID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release(id)
}

// settle brings an assumption in line with what a read found. A pod without a
// node keeps its room, unless no Binding of it can land any more.
func (g *gate) settle(id algorithm.PodID, found binding.Finding, cannotLand bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reconcile(id, found, cannotLand)
}

func (g *gate) reconcile(id algorithm.PodID, found binding.Finding, cannotLand bool) {
	switch _, assumed := g.assumed[id]; {
	case found.Node() != "":
		g.assume(found.Pod, found.Node(), g.options.HoldLimit)
	case found.Gone || found.Pod != nil && cannotLand:
		g.cluster.Forget(id)
		delete(g.assumed, id)
	case assumed:
		g.assumed[id] = time.Now().Add(g.options.HoldLimit)
	}
}

// overdue returns the assumptions that it is time to check on.
func (g *gate) overdue() map[algorithm.PodID]time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	due := maps.Clone(g.assumed)
	maps.DeleteFunc(due, func(_ algorithm.PodID, at time.Time) bool { return time.Until(at) > 0 })
	return due
}

// verify settles an overdue assumption, unless another bind has renewed it during the read.
func (g *gate) verify(id algorithm.PodID, due time.Time, found binding.Finding) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.assumed[id].Equal(due) {
		g.reconcile(id, found, true)
	}
}
