package scheduler

import (
	"context"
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
		e.extenderQueue = s.extenderQueueFor(e.pod)
		if e.extenderQueue == nil {
			return e
		}
		s.move(e, inExtenderQueue)
	}
	return nil
}

func (s *Scheduler) beginLive(e *entry, now time.Time) liveAttempt {
	if e.slow.last == nil { // or else this goes on from an attempt that had to wait for slow work
		e.attempts++
		e.attempted = now
		e.slow.seed = s.config.Seed()
	}
	a := liveAttempt{attempt: s.begin(e, s.profileOf(e.pod), e.slow.seed), last: e.slow.last}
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
	j, backlog := s.judgeLive(ctx, a)
	switch {
	case ctx.Err() == nil && s.concludeLive(a, j, backlog):
		return func() { s.sendToBind(ctx, a.entry) }
	case j.preemption.Node != "":
		return func() { s.paceEvictions(ctx) }
	}
	return func() {}
}

// judgeLive does not wait for slow rules. If it returns a backlog, the judgement is void, and the pod must be
// tried again once that work is done.
func (s *Scheduler) judgeLive(ctx context.Context, a liveAttempt) (j judgement, backlog *engine.SlowWork) {
	ctx = engine.OnSlowWork(ctx, a.last, func(left *engine.SlowWork) error {
		backlog = left
		return errSlowWorkQueued
	})
	if a.extenderAttempt != nil {
		ctx = engine.OnExtenderCalls(ctx, func() func(error) { return s.pauseForExtenders(a.extenderAttempt) })
	}
	j = s.judge(ctx, a.attempt)
	if j.Node != "" {
		j.audited, _ = s.cluster.Audit(ctx, a.profile, a.pod, j.Node) // after an error there is a backlog, or the audit was too slow
	}
	if backlog == nil {
		s.metrics.judged(a.attempt, j, s.clock.Now())
	}
	return j, backlog
}

// concludeLive reports whether the pod is now to be bound.
func (s *Scheduler) concludeLive(a liveAttempt, j judgement, backlog *engine.SlowWork) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := a.entry
	if e.position.group == requeued {
		s.unschedulablePods.charge(s.clock.Since(a.began) - a.timeInCalls())
	}
	if e.state == judging && backlog != nil {
		s.addToSlowQueue(e, backlog)
		return false
	}
	e.slow.last = nil
	s.slowQueue.lastDecision = a.began
	wasJudging := e.state == judging
	s.conclude(a.attempt, j)
	if wasJudging && s.decisions != nil && j.err == nil {
		s.logDecision(a.attempt, j)
	}
	return wasJudging && e.state == sending
}
