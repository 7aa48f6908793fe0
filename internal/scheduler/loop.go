package scheduler

import (
	"context"
	"time"

	"github.com/berth-scheduler/berth/internal/engine"
)

// A liveAttempt is an attempt, with what only the live loop knows of it.
type liveAttempt struct {
	attempt
	last         *engine.SlowWork // whose results it can use
	consultation *consultation    // if it runs off the loop
}

func (a liveAttempt) timeInCalls() time.Duration {
	if a.consultation == nil {
		return 0
	}
	return a.consultation.calling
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
	case <-s.stir:
	case <-alarm:
	case <-ctx.Done():
	}
	return liveAttempt{}, false
}

func (s *Scheduler) take() (a liveAttempt, wakeAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	wakeAt = s.wakeIfDue(now)
	first := s.firstForLoop()
	consulting, lookAt := s.nextInLines(now)
	wakeAt = engine.Earliest(wakeAt, lookAt)
	if consulting != nil && (first == nil || consulting.turn.before(&first.turn)) {
		first = consulting
	}
	if first == nil || (first != consulting && s.linesHoldBack(first, now)) {
		return liveAttempt{}, wakeAt
	}
	if until := s.lane.holdsBack(first, now); !until.IsZero() {
		return liveAttempt{}, until
	}
	return s.beginLive(first, now), wakeAt
}

// firstForLoop returns the first pod of the queue that no extender wants, or nil. Those ahead of it join their lines.
func (s *Scheduler) firstForLoop() *entry {
	for e := s.queue.first(); e != nil; e = s.queue.first() {
		if e.pod.DeletionTimestamp != nil {
			s.recordFailure(e.id, beingDeleted(e.id))
			s.drop(e.id)
			continue
		}
		e.line = s.lineFor(e.pod)
		if e.line == nil {
			return e
		}
		s.move(e, inLine)
	}
	return nil
}

func (s *Scheduler) beginLive(e *entry, now time.Time) liveAttempt {
	if e.slow.last == nil { // or else this goes on from an attempt that had to wait for slow work
		e.attempts++
		e.attempted, e.slow.seed = now, s.config.Seed()
	}
	a := liveAttempt{attempt: s.begin(e, s.profileOf(e.pod), e.slow.seed), last: e.slow.last}
	if e.line != nil {
		a.consultation = e.line.begin(e, now)
	}
	return a
}

// decide judges the pod and acts on that. It returns what is left to do, which may have to wait.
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

// judgeLive waits for nothing slow. If it returns a backlog, there is no answer until that has been worked off.
func (s *Scheduler) judgeLive(ctx context.Context, a liveAttempt) (j judgement, backlog *engine.SlowWork) {
	ctx = engine.OnSlowWork(ctx, a.last, func(left *engine.SlowWork) error {
		backlog = left
		return errSentToLane
	})
	if a.consultation != nil {
		ctx = engine.OnExtenderCalls(ctx, func() func(error) { return s.pauseForExtenders(a.consultation) })
	}
	j = s.judge(ctx, a.attempt)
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
	if e.turn.group == woken {
		s.parking.charge(s.clock.Since(a.began) - a.timeInCalls())
	}
	if e.state == judging && backlog != nil {
		s.sendToLane(e, backlog)
		return false
	}
	e.slow.last, s.lane.lastDecision = nil, a.began
	wasJudging := e.state == judging
	s.conclude(a.attempt, j)
	return wasJudging && e.state == sending
}
