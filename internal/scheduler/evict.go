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

const (
	// maxEvicting is how many preemptions may be deleting victims before the loop waits for one to end. Without
	// that, it would nominate every pod before it bound any.
	maxEvicting = 32
	// maxEvictionWait keeps evictions that are stuck from stopping the loop.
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

// deleteVictims deletes them one by one, for as long as the preemptor is waiting for their room and could use
// it. The rest are spared.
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
	signal(s.evictions.ended)
	s.cancelPreemption(p)
	if refusal != nil && p.by.nominated == p.Node {
		s.fail(p.by, backingOff, refusal)
	}
}

func (s *Scheduler) hasVictimsLeft(p *preemption) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(p.toDelete) > 0
}

// takeVictim returns false if the preemption has just been cancelled.
func (s *Scheduler) takeVictim(p *preemption) (victim algorithm.PodID, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(p.toDelete) == 0 {
		return victim, false
	}
	victim = p.toDelete[0]
	p.toDelete = p.toDelete[1:]
	return victim, true
}

func (s *Scheduler) wouldHelp(p *preemption) bool {
	return s.stillHelps(s.run.open, s.profileOf, s.awaitNomination(s.run.open, p.by, p.Node), p)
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

// awaitNomination returns the contenders once the pod's status names the node, or nil if it no longer wants the
// node. If victims were evicted sooner and the leader died, the next leader would choose others as well.
func (s *Scheduler) awaitNomination(ctx context.Context, e *entry, node string) []*v1.Pod {
	polls := newPolls()
	for ctx.Err() == nil {
		s.mu.Lock()
		pod, nominated, contenders := e.pod, e.nominated, e.contenders()
		s.mu.Unlock()
		if nominated != node || pod.DeletionTimestamp != nil {
			break
		}
		if pod.Status.NominatedNodeName == node {
			return contenders
		}
		s.pause(ctx, polls.Step())
	}
	return nil
}
