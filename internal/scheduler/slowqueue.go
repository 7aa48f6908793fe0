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
	// While the loop is busy, the slow queue pauses this many times as long as it has worked.
	slowWorkPause = 19
	// busyFor is how long after a decision the loop counts as busy.
	busyFor = 100 * time.Millisecond

	// Pods of lower priority wait for those in the slow queue for up to maxDelay, and at most once in delayEvery.
	maxDelay   = 250 * time.Millisecond
	delayEvery = 5 * time.Second

	// firstShare is how often a backlog is advanced before newer ones go ahead of it.
	firstShare = 8
)

var errSlowWorkQueued = errors.New("the pod has slow work to wait for")

// The slowQueue holds the pods for which some rule has slow work to do, such as a long search for devices. One
// goroutine does that work, while the loop goes on with other pods.
type slowQueue struct {
	waiting      []waitingWork // in order of arrival
	wakeup       chan struct{}
	lastDecision time.Time // when the loop last placed or rejected a pod
	delayBegan   time.Time // when pods of lower priority were last made to wait
}

type waitingWork struct {
	entry   *entry
	backlog *engine.SlowWork
}

// isWanted reports whether the pod is still waiting for this work.
func (w waitingWork) isWanted() bool { return w.entry.slow.backlog == w.backlog }

// slowWork is the state of a pod's slow work.
type slowWork struct {
	backlog  *engine.SlowWork // set while the pod is in the slow queue
	last     *engine.SlowWork // the latest, until the attempt is decided
	seed     uint64           // of this attempt, so that it tries the same nodes after each backlog
	advances uint             // how many slices of work it has had, over all its attempts
}

// level goes up each time that the pod's share of the work doubles. Lower levels go
// first, so a pod that needs a little does not wait for those that need a lot.
func (w waitingWork) level() int { return bits.Len(w.entry.slow.advances / firstShare) }

func (s *Scheduler) addToSlowQueue(e *entry, backlog *engine.SlowWork) {
	e.slow.backlog, e.slow.last = backlog, backlog
	s.slowQueue.waiting = append(s.slowQueue.waiting, waitingWork{e, backlog})
	if now := s.clock.Now(); e.slow.advances == 0 && now.Sub(s.slowQueue.delayBegan) >= delayEvery {
		s.slowQueue.delayBegan = now
	}
	signal(s.slowQueue.wakeup)
}

// delaysUntil returns until when a pod is to wait for those of higher priority in the slow queue, or the zero
// time. Most slow work is brief, and the pod could otherwise take their room only to be evicted.
func (q *slowQueue) delaysUntil(e *entry, now time.Time) time.Time {
	until := q.delayBegan.Add(maxDelay)
	outranks := func(w waitingWork) bool { return w.isWanted() && w.entry.position.priority > e.position.priority }
	if now.Before(until) && slices.ContainsFunc(q.waiting, outranks) {
		return until
	}
	return time.Time{}
}

func (s *Scheduler) serveSlowQueue(ctx context.Context) {
	serveChannel(ctx, s.slowQueue.wakeup, func(struct{}) {
		for ctx.Err() == nil && s.advanceSlowWork(ctx) { //nolint:revive // the condition does the work
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.slowQueue.waiting {
		w.backlog.Abandon()
	}
}

// advanceSlowWork does a little of the next pod's work. It returns false if there is none.
func (s *Scheduler) advanceSlowWork(ctx context.Context) bool {
	w, wanted := s.nextSlowWork()
	if w.backlog == nil {
		return false
	}
	if !wanted {
		w.backlog.Abandon()
		return true
	}
	began := s.clock.Now()
	more := w.backlog.Advance()
	took := s.clock.Since(began)

	s.mu.Lock()
	w.entry.slow.advances++
	if !more && w.isWanted() {
		s.move(w.entry, queued) // it keeps its position
	}
	busy := s.clock.Since(s.slowQueue.lastDecision) < busyFor
	s.mu.Unlock()
	if busy && took > 0 {
		s.pause(ctx, slowWorkPause*took)
	}
	return true
}

// nextSlowWork returns work that is no longer wanted, which it takes out, or else the first of the lowest level.
func (s *Scheduler) nextSlowWork() (next waitingWork, wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.slowQueue.waiting
	if i := slices.IndexFunc(waiting, func(w waitingWork) bool { return !w.isWanted() }); i >= 0 {
		next = waiting[i]
		s.slowQueue.waiting = slices.Delete(waiting, i, i+1)
		return next, false
	}
	if len(waiting) == 0 {
		return waitingWork{}, false
	}
	return slices.MinFunc(waiting, func(a, b waitingWork) int { return cmp.Compare(a.level(), b.level()) }), true
}
