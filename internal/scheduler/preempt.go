package scheduler

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A preemption is a choice of victims that is being carried out.
type preemption struct {
	algorithm.Preemption
	by *entry
	// toDelete are the victims that nobody has asked to delete yet.
	toDelete []algorithm.PodID
}

// nominate keeps room for the pod on a node or, with "", stops doing so.
func (c *core) nominate(e *entry, node string) {
	if e.nominated == node {
		return
	}
	if e.nominated != "" {
		c.cancelPreemptions(e)
		c.noteChange()
	}
	e.nominated = node
	e.ownsNomination = true
	c.cluster.Nominate(e.pod, node)
	if e.state != dropped { // a standby drops pods too, and writes no statuses
		c.effects.renominated(e)
	}
}

// preempt acts on the choice of victims. They are marked in the cluster at once, so the pod waits for them
// however far behind the watch is, and needs no state of its own for that.
func (c *core) preempt(e *entry, p algorithm.Preemption) {
	if p.Wait {
		return
	}
	c.nominate(e, p.Node)
	if p.Node == "" {
		return
	}
	for _, id := range p.Displaced {
		other := c.entries[id]
		if other != nil && !other.state.ofOtherScheduler() {
			c.nominate(other, "")
		}
	}
	if len(p.Victims) == 0 { // as for most pods of a gang
		return
	}
	begun := &preemption{Preemption: p, by: e}
	for _, victim := range p.Victims {
		own := c.entries[victim.PodID]
		switch {
		case own != nil && own.state.isUnsent(): // and not bound, so it can just start again
			c.release(own)
			c.fail(own, backingOff, fmt.Errorf("its room on node %s went to a pod of higher priority", p.Node))
		case c.cluster.MarkPreempted(victim.PodID, true):
			begun.toDelete = append(begun.toDelete, victim.PodID)
			c.preemptors[victim.PodID] = e.id
		}
	}
	c.noteChange() // in case the victims have gone already
	e.preemptions = append(e.preemptions, begun)
	c.effects.evict(begun)
}

// stillHelps reports whether the [entry.contenders] are still nominated to the node of their
// preemption, and would fit without the victims. Nothing may be evicted for them otherwise.
func (c *core) stillHelps(ctx context.Context, profileOf func(*v1.Pod) *algorithm.Profile, pods []*v1.Pod, p *preemption) bool {
	switch {
	case !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName == p.Node }):
		return false
	case gang.Of(pods[0]) != nil:
		return c.cluster.GangFitsWithout(ctx, profileOf, pods, p.Victims)
	}
	return c.cluster.FitsAfterPreemption(ctx, profileOf(pods[0]), pods[0], p.Preemption)
}

// cancelPreemptions spares the victims of a pod that has lost its nomination. If they stayed marked even
// briefly, other pods would count on their room, and this one could be nominated there again.
func (c *core) cancelPreemptions(e *entry) {
	for _, p := range e.preemptions {
		c.cancelPreemption(p)
	}
	e.preemptions = nil
}

func (c *core) cancelPreemption(p *preemption) {
	c.spare(p.toDelete...)
	p.toDelete = nil
}

// spare takes back the choice of victims that will not be evicted after all.
func (c *core) spare(victims ...algorithm.PodID) {
	for _, id := range victims {
		delete(c.preemptors, id)
		c.cluster.MarkPreempted(id, false)
		c.noteChange()
	}
}

// podLeft moves a victim's preemptor ahead of the pods of equal priority, since its room is free.
func (c *core) podLeft(victim algorithm.PodID) {
	e := c.entries[c.preemptors[victim]]
	delete(c.preemptors, victim)
	if e == nil || e.nominated == "" {
		return
	}
	if e.state == unschedulable {
		c.move(e, queued)
	}
	if e.state == queued {
		c.queue.sendToFront(e)
	}
}
