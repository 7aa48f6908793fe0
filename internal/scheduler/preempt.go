package scheduler

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/binding"
)

// nominate keeps room for the pod on a node or, with "", stops doing so.
func (s *Scheduler) nominate(e *entry, node string) {
	if e.nominated == node {
		return
	}
	if e.nominated != "" {
		s.noteChange()
	}
	e.nominated, e.ownsNomination = node, true
	s.cluster.Nominate(e.pod, node)
	s.statuses.Add(e.id)
}

// preempt acts on the choice of victims. Marking them makes the pod wait for them,
// however far behind the watch is, so it needs no state of its own meanwhile.
func (s *Scheduler) preempt(r *run, e *entry, p algorithm.Preemption) {
	if p.Wait {
		return
	}
	if s.nominate(e, p.Node); p.Node == "" {
		return
	}
	s.metrics.victims.Observe(float64(len(p.Victims)))
	for _, id := range p.Displaced {
		if other := s.entries[id]; other != nil {
			s.nominate(other, "")
		}
	}
	var doomed []algorithm.PodID
	for _, victim := range p.Victims {
		if own := s.entries[victim.PodID]; own != nil && own.state == preparing { // and not bound, so it can just start again
			s.release(own)
			s.fail(own, backingOff, fmt.Errorf("its room on node %s went to a pod of higher priority", p.Node))
		} else if s.cluster.MarkPreempted(victim.PodID, true) {
			doomed = append(doomed, victim.PodID)
		}
	}
	s.noteChange() // in case the victims have gone already
	r.tasks.Go(func() { s.evict(r, e, p, doomed) })
}

// evict deletes victims for as long as the pod is waiting for their room, and
// could use it. Those that it does not get to are spared.
func (s *Scheduler) evict(r *run, e *entry, p algorithm.Preemption, victims []algorithm.PodID) {
	node := p.Node
	helps := func() bool {
		pod := s.awaitNomination(r.open, e, node)
		return pod != nil && s.cluster.IsEnough(r.open, s.profileOf(pod), pod, p)
	}
	var refusal error
	for wait := s.config.InitialBackoff; len(victims) > 0 && refusal == nil && helps(); {
		switch err := call(r.work, func(ctx context.Context) error { return s.config.API.Evict(ctx, victims[0]) }); {
		case err == nil:
			s.recordEviction(victims[0], e.id, node)
			fallthrough
		case apierrors.IsNotFound(err):
			victims = victims[1:]
		case binding.IsRefusal(err) && !apierrors.IsTooManyRequests(err):
			refusal = fmt.Errorf("cannot preempt %s: %w", victims[0], err)
		default: // the victim may be going, so no other must be chosen in its place
			s.config.Log.Warn("Could not preempt a pod", "pod", victims[0].String(), "retryIn", wait, "err", err)
			s.pause(r.open, wait)
			wait = min(2*wait, s.config.MaxBackoff)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range victims {
		s.cluster.MarkPreempted(id, false)
		s.noteChange()
	}
	if refusal != nil && e.nominated == node {
		s.fail(e, backingOff, refusal)
	}
}

// awaitNomination returns the pod once its status names the node, or nil if it no
// longer wants that. Evicting any sooner, a leader that died would leave the next
// one to choose other victims.
func (s *Scheduler) awaitNomination(ctx context.Context, e *entry, node string) *v1.Pod {
	for wait := firstLook; ctx.Err() == nil; wait = min(2*wait, lastLook) {
		s.mu.Lock()
		pod, nominated := e.pod, e.nominated
		s.mu.Unlock()
		if nominated != node || pod.DeletionTimestamp != nil {
			break
		} else if pod.Status.NominatedNodeName == node {
			return pod
		}
		s.pause(ctx, wait)
	}
	return nil
}
