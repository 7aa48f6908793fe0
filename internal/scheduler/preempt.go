package scheduler

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// With this many preemptions still writing, the loop waits for one to end before it goes
// on, or it would nominate every pod before it bound any. The limit on that wait keeps
// evictions that are stuck from stopping it.
const (
	maxEvicting     = 32
	maxEvictionWait = 100 * time.Millisecond
)

type evictions struct {
	preemptors map[algorithm.PodID]algorithm.PodID // by victim, until that has gone or is spared
	writing    int
	ended      chan struct{}
}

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
	if e.state != dropped { // a standby drops pods too, and writes no statuses
		s.statuses.Add(e.id)
	}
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
		if other := s.entries[id]; other != nil && !other.state.isForeign() {
			s.nominate(other, "")
		}
	}
	var doomed []algorithm.PodID
	for _, victim := range p.Victims {
		if own := s.entries[victim.PodID]; own != nil && own.state == preparing { // and not bound, so it can just start again
			s.release(own)
			s.fail(own, backingOff, fmt.Errorf("its room on node %s went to a pod of higher priority", p.Node))
		} else if s.cluster.MarkPreempted(victim.PodID, true) {
			doomed, s.evictions.preemptors[victim.PodID] = append(doomed, victim.PodID), e.id
		}
	}
	s.noteChange() // in case the victims have gone already
	s.evictions.writing++
	r.tasks.Go(func() { s.evict(r, e, p, doomed) })
}

func (s *Scheduler) paceEvictions(ctx context.Context) {
	s.mu.Lock()
	writing := s.evictions.writing
	s.mu.Unlock()
	if writing < maxEvicting {
		return
	}
	timer := s.config.Clock.NewTimer(maxEvictionWait)
	defer timer.Stop()
	select {
	case <-s.evictions.ended:
	case <-timer.C():
	case <-ctx.Done():
	}
}

// podLeft puts the preemptor of a victim ahead of its equals, since its room stands empty.
func (s *Scheduler) podLeft(victim algorithm.PodID) {
	e := s.entries[s.evictions.preemptors[victim]]
	delete(s.evictions.preemptors, victim)
	if e != nil && e.nominated != "" && (e.state == parked || e.state == queued) {
		if e.state == parked {
			s.move(e, queued)
		}
		s.queue.sendToFront(e)
	}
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
	s.evictions.writing--
	nudge(s.evictions.ended)
	for _, id := range victims {
		delete(s.evictions.preemptors, id)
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
