package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/engine"
)

// A liveAttempt is an attempt, with what only the live loop knows of it.
type liveAttempt struct {
	attempt
	last            *engine.SlowWork // the pod's finished slow work, whose results the attempt can use
	extenderAttempt *extenderAttempt // nil unless it calls extenders, and so runs in its own goroutine
}

func (a liveAttempt) timeInCalls() time.Duration {
	if a.extenderAttempt == nil {
		return 0
	}
	return a.extenderAttempt.calling
}

// next takes the first pod from the queue. If there is none, it waits for a
// reason to look again and returns false.
func (s *Scheduler) next(ctx context.Context) (liveAttempt, bool) {
	a, wakeAt := s.take()
	if a.entry != nil {
		return a, true
	}
	var alarm <-chan time.Time
	if !wakeAt.IsZero() {
		timer := s.config.Clock.NewTimer(wakeAt.Sub(s.clock.Now()))
		defer timer.Stop()
		alarm = timer.C()
	}
	select {
	case <-s.wakeup:
	case <-alarm:
	case <-ctx.Done():
	}
	return liveAttempt{}, false
}

// take begins an attempt for the pod that goes next. If none can go yet, it returns when to look again, or the
// zero time to wait for a signal.
func (s *Scheduler) take() (a liveAttempt, wakeAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	wakeAt = s.requeueIfDue(now)
	first := s.firstForLoop()
	forExtenders, lookAt := s.nextForExtenders(now)
	wakeAt = engine.Earliest(wakeAt, lookAt)
	if forExtenders != nil && (first == nil || forExtenders.position.before(&first.position)) {
		first = forExtenders
	}
	if first == nil {
		return liveAttempt{}, wakeAt
	}
	if first != forExtenders && s.mustWaitForExtenders(first, now) {
		return liveAttempt{}, wakeAt
	}
	if until := s.slowQueue.delaysUntil(first, now); !until.IsZero() {
		return liveAttempt{}, until
	}
	return s.beginLive(first, now), wakeAt
}

// firstForLoop returns the first pod of the queue that no extender wants, or nil. It moves the pods ahead of
// that one to their extender queues.
func (s *Scheduler) firstForLoop() *entry {
	for e := s.queue.first(); e != nil; e = s.queue.first() {
		if e.pod.DeletionTimestamp != nil {
			s.recordFailure(e.id, beingDeleted(e.id))
			s.drop(e.id)
			continue
		}
		e.extenderQueue = s.extenderQueueFor(e)
		if e.extenderQueue == nil {
			return e
		}
		s.move(e, inExtenderQueue)
	}
	return nil
}

func (s *Scheduler) beginLive(e *entry, now time.Time) liveAttempt {
	if e.slow.last == nil { // or else this goes on from an attempt that had to wait for slow work
		e.slow.seed = s.config.Seed()
	}
	a := liveAttempt{attempt: s.begin(e, s.profileOf, e.slow.seed), last: e.slow.last}
	for _, one := range a.each() {
		if a.last == nil {
			one.entry.attempts++
			one.entry.attempted = now
		}
	}
	if e.extenderQueue != nil {
		a.extenderAttempt = e.extenderQueue.begin(e, now)
	}
	return a
}

// decide judges the pod and acts on the result. It returns the follow-up, which may block, and so is to be
// called once the placing lock has been released.
func (s *Scheduler) decide(a liveAttempt) (next func()) {
	s.placing.Lock()
	defer s.placing.Unlock()
	ctx := s.run.open
	judgements, backlog := s.judgeLive(ctx, a)
	switch {
	case ctx.Err() == nil && s.concludeLive(a, judgements, backlog):
		return func() { s.sendToBind(ctx, a.entry) }
	case judgements[0].preemption.Victims != nil:
		return func() { s.paceEvictions(ctx) }
	}
	return func() {}
}

// judgeLive does not wait for slow rules. If it returns a backlog, the judgements are void, and the pod must be
// tried again once that work is done.
func (s *Scheduler) judgeLive(ctx context.Context, a liveAttempt) (judgements []judgement, backlog *engine.SlowWork) {
	ctx = engine.OnSlowWork(ctx, a.last, func(left *engine.SlowWork) error {
		backlog = left
		return errSlowWorkQueued
	})
	if a.extenderAttempt != nil {
		ctx = engine.OnExtenderCalls(ctx, func() func(error) { return s.pauseForExtenders(a.extenderAttempt) })
	}
	judgements = s.judge(ctx, a.attempt)
	for i, one := range a.each() {
		if j := &judgements[i]; j.Node != "" && backlog == nil {
			j.audited, _ = s.cluster.Audit(ctx, one.profile, one.pod, j.Node) // after an error there is a backlog, or the audit was too slow
		}
	}
	if backlog == nil {
		s.metrics.judged(a.attempt, judgements[0], s.clock.Now())
	}
	return judgements, backlog
}

// concludeLive reports whether the pod is now to be bound.
func (s *Scheduler) concludeLive(a liveAttempt, judgements []judgement, backlog *engine.SlowWork) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := a.entry
	if e.position.group == requeued {
		s.unschedulablePods.charge(s.clock.Since(a.began) - a.timeInCalls())
	}
	isWanted := !slices.ContainsFunc(a.each(), func(one attempt) bool { return one.entry.state != judging })
	if isWanted && backlog != nil {
		for _, one := range a.each() {
			s.move(one.entry, inSlowQueue)
		}
		s.addToSlowQueue(e, backlog)
		return false
	}
	s.slowQueue.lastDecision = a.began
	s.conclude(a.attempt, judgements)
	for i, one := range a.each() {
		one.entry.slow.last = nil
		if isWanted && s.decisions != nil && judgements[i].err == nil {
			s.logDecision(one, judgements[i])
		}
	}
	return isWanted && e.state == sending && a.gang == nil // a gang's pods are sent together
}
