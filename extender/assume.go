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
	node    string
	checkAt time.Time
	landsBy time.Time // the last Binding that seemed to fail
}

func (a assumption) isInDoubt() bool { return time.Now().Before(a.landsBy) }

// claim assumes the pod on the node, if the predicates still allow that. The
// held pods either came later, or were found not to matter.
func (g *gate) claim(ctx context.Context, pod *v1.Pod, node string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	screening, err := g.cluster.Screen(g.unlockingForSlowWork(ctx), g.profile.Load(), engine.Offer{Pod: pod, Nodes: []string{node}}, nil)
	if err != nil {
		return err
	}
	if refusal := screening.Refusals[0]; refusal != nil {
		return fmt.Errorf("the Policy does not let %s onto %s: %s", algorithm.IDOf(pod), node, describe(refusal))
	}
	if earlier := g.assumed[algorithm.IDOf(pod)]; earlier.isInDoubt() && earlier.node != node {
		return fmt.Errorf("an earlier Binding of %s to %s may still land", algorithm.IDOf(pod), earlier.node)
	}
	g.assume(pod, node, callTimeout+g.options.HoldLimit)
	return nil
}

func (g *gate) assume(pod *v1.Pod, node string, checkIn time.Duration) {
	id := algorithm.IDOf(pod)
	if g.release(id); !g.isSettled(id) && g.cluster.Assume(pod, node) {
		g.assumed[id] = assumption{node: node, checkAt: time.Now().Add(checkIn), landsBy: g.assumed[id].landsBy}
	}
}

// doubt keeps a pod's room for as long as the Binding that has just failed can land.
func (g *gate) doubt(id algorithm.PodID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a, assumed := g.assumed[id]; assumed {
		a.landsBy = time.Now().Add(binding.LandingLimit)
		g.assumed[id] = a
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
func (g *gate) settle(id algorithm.PodID, found binding.Finding, wasRefused bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reconcile(id, found, wasRefused)
}

func (g *gate) reconcile(id algorithm.PodID, found binding.Finding, noneIsUnderWay bool) {
	a, assumed := g.assumed[id]
	switch {
	case found.Node() != "":
		g.assume(found.Pod, found.Node(), g.options.HoldLimit)
	case found.Gone || found.Pod != nil && noneIsUnderWay && !a.isInDoubt():
		g.cluster.Forget(id)
		delete(g.assumed, id)
	case assumed:
		a.checkAt = time.Now().Add(g.options.HoldLimit)
		g.assumed[id] = a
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
		g.reconcile(id, found, true)
	}
}
