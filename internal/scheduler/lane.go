package scheduler

import (
	"cmp"
	"context"
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/engine"
)

const (
	// While other pods are being decided, the lane rests this many times as long as it works.
	laneRest = 19
	// busyFor is how long after a decision the loop counts as busy.
	busyFor = 100 * time.Millisecond

	// Pods of lower priority wait for the lane for up to maxHold, and at most once in holdEvery.
	maxHold, holdEvery = 250 * time.Millisecond, 5 * time.Second

	// firstShare is how often a backlog is advanced before newer ones go ahead of it.
	firstShare = 8
)

var errSentToLane = errors.New("the pod has slow work to wait for")

// The lane works off the backlogs of the pods for which some rule is slow, such as a
// long search for devices. It has one goroutine, and the loop goes on without those pods.
type lane struct {
	waiting      []waitingWork // in order of arrival
	stir         chan struct{}
	lastDecision time.Time
	holdBegan    time.Time
}

type waitingWork struct {
	entry   *entry
	backlog *engine.SlowWork
}

// isWanted reports whether the pod is still waiting for this work.
func (w waitingWork) isWanted() bool { return w.entry.slow.backlog == w.backlog }

// slowWork is a pod's record in the lane.
type slowWork struct {
	backlog  *engine.SlowWork // while it is computing
	last     *engine.SlowWork // the latest, until the attempt is decided
	seed     uint64           // of this attempt, so that it tries the same nodes after each backlog
	advances uint             // in all its attempts
}

// level goes up each time that the pod's share of the lane doubles. Lower levels go
// first, so a pod that needs a little does not wait for those that need a lot.
func (w waitingWork) level() int { return bits.Len(w.entry.slow.advances / firstShare) }

func (s *Scheduler) sendToLane(e *entry, backlog *engine.SlowWork) {
	s.move(e, computing)
	e.slow.backlog, e.slow.last = backlog, backlog
	s.lane.waiting = append(s.lane.waiting, waitingWork{e, backlog})
	if now := s.clock.Now(); e.slow.advances == 0 && now.Sub(s.lane.holdBegan) >= holdEvery {
		s.lane.holdBegan = now
	}
	nudge(s.lane.stir)
}

// holdsBack returns until when a pod is to wait for those of higher priority in the lane, or the zero time.
// Most slow work is brief, and the pod could otherwise take their room only to be evicted.
func (l *lane) holdsBack(e *entry, now time.Time) time.Time {
	until := l.holdBegan.Add(maxHold)
	outranks := func(w waitingWork) bool { return w.isWanted() && w.entry.turn.priority > e.turn.priority }
	if now.Before(until) && slices.ContainsFunc(l.waiting, outranks) {
		return until
	}
	return time.Time{}
}

func (s *Scheduler) serveLane(ctx context.Context) {
	serveChannel(ctx, s.lane.stir, func(struct{}) {
		for ctx.Err() == nil && s.advanceLane(ctx) { //nolint:revive // the condition does the work
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.lane.waiting {
		w.backlog.Abandon()
	}
}

// advanceLane does a little of the most deserving pod's work. It returns false if there is none.
func (s *Scheduler) advanceLane(ctx context.Context) bool {
	w, wanted := s.nextInLane()
	if w.backlog == nil {
		return false
	} else if !wanted {
		w.backlog.Abandon()
		return true
	}
	began := s.clock.Now()
	more := w.backlog.Advance()
	took := s.clock.Since(began)

	s.mu.Lock()
	w.entry.slow.advances++
	if !more && w.isWanted() {
		s.move(w.entry, queued) // with the turn that it had
	}
	busy := s.clock.Since(s.lane.lastDecision) < busyFor
	s.mu.Unlock()
	if busy && took > 0 {
		s.pause(ctx, laneRest*took)
	}
	return true
}

// nextInLane returns work that is no longer wanted, which it takes out, or else the first of the lowest level.
func (s *Scheduler) nextInLane() (next waitingWork, wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.lane.waiting
	if i := slices.IndexFunc(waiting, func(w waitingWork) bool { return !w.isWanted() }); i >= 0 {
		next = waiting[i]
		s.lane.waiting = slices.Delete(waiting, i, i+1)
		return next, false
	}
	if len(waiting) == 0 {
		return waitingWork{}, false
	}
	return slices.MinFunc(waiting, func(a, b waitingWork) int { return cmp.Compare(a.level(), b.level()) }), true
}
