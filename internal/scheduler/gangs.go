package scheduler

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// The pods of a gang have entries like any others. When the turn of one comes, its attempt takes
// in all those that are waiting, and the engine judges them together. Each is then concluded as usual.

// gangPods are the entries of one gang, in order of arrival.
type gangPods struct {
	id      gang.ID
	members []*entry
}

func (g *gangPods) in(states ...state) []*entry {
	return slices.DeleteFunc(slices.Clone(g.members), func(e *entry) bool { return !slices.Contains(states, e.state) })
}

// waiting returns the members that an attempt can take in, and those in some more states.
func (g *gangPods) waiting(more ...state) []*entry {
	members := g.in(append(more, queued, inExtenderQueue, inSlowQueue, unschedulable, waitingForClaims)...)
	return slices.DeleteFunc(members, func(e *entry) bool { return e.pod.DeletionTimestamp != nil || gang.IDOf(e.pod) != g.id })
}

// joinGang is called as a pod enters the queue. The pods of a gang that is partly bound go ahead of all others.
func (c *core) joinGang(e *entry) {
	id := gang.IDOf(e.pod)
	if e.gang != nil && e.hasChangedGang() {
		c.leaveGang(e)
	}
	if id == (gang.ID{}) || len(e.pod.Spec.SchedulingGates) > 0 {
		return
	}
	if e.gang == nil {
		if c.gangs[id] == nil {
			c.gangs[id] = &gangPods{id: id}
		}
		e.gang = c.gangs[id]
		e.gang.members = append(e.gang.members, e)
		if slices.ContainsFunc(e.gang.members, func(other *entry) bool { return other.state == judging }) {
			c.noteChange() // its attempt may run beside that of the others
		}
	}
	e.position.completesGang = c.cluster.Gang(id).IsPartial()
}

// hasChangedGang reports whether the pod has been given another PodGroup since it last entered the queue.
func (e *entry) hasChangedGang() bool { return gang.IDOf(e.pod) != cmp.Or(e.gang, &gangPods{}).id }

func (c *core) leaveGang(e *entry) {
	g := e.gang
	g.members, e.gang = slices.DeleteFunc(g.members, func(other *entry) bool { return other == e }), nil
	if len(g.members) == 0 {
		delete(c.gangs, g.id)
		return
	}
	c.noteChange()
	for _, other := range g.in(inSlowQueue) { // the slow work may have been this pod's
		c.move(other, queued)
	}
}

// A gangAttempt is the part of an [attempt] that is for a gang.
type gangAttempt struct {
	*gangPods
	attempts  []attempt
	profileOf func(*v1.Pod) *algorithm.Profile
	// expectsMore says that some of the gang's pods are left out only until they have recovered from an error.
	expectsMore bool
}

func (c *core) beginGang(g *gangPods, profileOf func(*v1.Pod) *algorithm.Profile, seed uint64) *gangAttempt {
	a := &gangAttempt{gangPods: g, profileOf: profileOf, expectsMore: len(g.in(backingOff, resetting)) > 0}
	for _, e := range g.waiting() {
		a.attempts = append(a.attempts, c.beginOne(e, profileOf(e.pod), seed))
	}
	return a
}

// judgeGang returns a judgement for each pod.
func (c *core) judgeGang(ctx context.Context, a *gangAttempt) []judgement {
	var pods []*v1.Pod
	for _, one := range a.attempts {
		pods = append(pods, one.pod)
	}
	placement, err := c.cluster.PlaceGang(ctx, a.profileOf, pods, a.attempts[0].seed)
	if placement.LacksPods && a.expectsMore {
		placement.Rejection.Held = true
	}
	judgements := slices.Repeat([]judgement{{err: err, filtered: c.clock.Now()}}, len(pods))
	preemption := placement.Preemption
	for i, member := range placement.Members {
		j := &judgements[i]
		j.Placement, j.preemption.Wait = member, preemption.Wait
		if member.Node != "" {
			j.ranking.Chosen = &engine.RankedNode{Name: member.Node}
		}
		if placement.Nominations != nil && placement.Nominations[i] != "" {
			j.preemption, preemption = preemption, algorithm.Preemption{} // the first to be nominated evicts for them all
			j.preemption.Node = placement.Nominations[i]
		}
	}
	return judgements
}

func (c *core) concludeGang(a *gangAttempt, judgements []judgement) {
	if slices.ContainsFunc(a.attempts, func(one attempt) bool { return one.entry.state != judging }) {
		for _, one := range a.attempts { // one has gone meanwhile, and the others may not be enough
			if one.entry.state == judging {
				c.move(one.entry, queued)
			}
		}
		return
	}
	for i, one := range a.attempts {
		c.concludeOne(one, judgements[i])
	}
	if slices.ContainsFunc(judgements, func(j judgement) bool { return j.Node != "" }) {
		c.effects.gangPlaced(a.gangPods)
	}
}

// contenders returns the pods that a preemption is for: the one given, with the others of its gang that have no node.
func (e *entry) contenders() (pods []*v1.Pod) {
	if e.gang == nil {
		return []*v1.Pod{e.withNomination()}
	}
	for _, member := range e.gang.waiting(judging) {
		pods = append(pods, member.withNomination())
	}
	return pods
}
