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
	writing int
	ended   chan struct{}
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

// deleteVictims does so for as long as the pod is waiting for their room, and could use it.
// Those that it does not get to are spared.
func (s *Scheduler) deleteVictims(p *preemption) {
	var refusal error
	for s.hasVictimsLeft(p) && s.wouldHelp(p) {
		victim, ok := s.takeVictim(p)
		if !ok {
			break
		}
		var deleted bool
		deleted, refusal = s.deleteVictim(p, victim)
		if !deleted {
			s.mu.Lock()
			s.spare(victim)
			s.mu.Unlock()
			break
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.evictions.writing--
	nudge(s.evictions.ended)
	s.callOff(p)
	if refusal != nil && p.by.nominated == p.Node {
		s.fail(p.by, backingOff, refusal)
	}
}

func (s *Scheduler) hasVictimsLeft(p *preemption) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(p.toDelete) > 0
}

// takeVictim returns false if the preemption has just been called off.
func (s *Scheduler) takeVictim(p *preemption) (victim algorithm.PodID, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(p.toDelete) == 0 {
		return victim, false
	}
	victim, p.toDelete = p.toDelete[0], p.toDelete[1:]
	return victim, true
}

func (s *Scheduler) wouldHelp(p *preemption) bool {
	pod := s.awaitNomination(s.run.open, p.by, p.Node)
	return pod != nil && s.stillHelps(s.run.open, s.profileOf(pod), pod, p)
}

// deleteVictim repeats a request whose outcome is unknown. The victim may be going, so no other must be chosen in its place.
func (s *Scheduler) deleteVictim(p *preemption, victim algorithm.PodID) (deleted bool, refusal error) {
	retries := s.retries()
	for {
		err := call(s.run.work, func(ctx context.Context) error { return s.config.API.Evict(ctx, victim) })
		switch {
		case err == nil:
			s.recordEviction(victim, p.by.id, p.Node)
			return true, nil
		case apierrors.IsNotFound(err):
			return true, nil
		case binding.IsRefusal(err) && !apierrors.IsTooManyRequests(err):
			return false, fmt.Errorf("cannot preempt %s: %w", victim, err)
		}
		wait := retries.Step()
		s.config.Log.Warn("Could not preempt a pod", "pod", victim.String(), "retryIn", wait, "err", err)
		s.pause(s.run.open, wait)
		if !s.wouldHelp(p) {
			return false, nil
		}
	}
}

// awaitNomination returns the pod once its status names the node, or nil if it no
// longer wants that. Evicting any sooner, a leader that died would leave the next
// one to choose other victims.
func (s *Scheduler) awaitNomination(ctx context.Context, e *entry, node string) *v1.Pod {
	polls := newPolls()
	for ctx.Err() == nil {
		s.mu.Lock()
		pod, nominated := e.pod, e.nominated
		s.mu.Unlock()
		if nominated != node || pod.DeletionTimestamp != nil {
			break
		} else if pod.Status.NominatedNodeName == node {
			return pod
		}
		s.pause(ctx, polls.Step())
	}
	return nil
}
