package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/engine"
)

const (
	// A call to an extender is overdue after overdueFactor times as long as the last good one took, within these bounds.
	overdueFactor          = 4
	minOverdue, maxOverdue = 100 * time.Millisecond, 500 * time.Millisecond
	// maxExtenderAttempts bounds the attempts of one queue that are under way, overdue ones included.
	maxExtenderAttempts = 128
)

// An extenderQueue has the pods that the same extenders want. Their attempts run outside the loop, so that no
// other pod waits for those extenders.
//
// The attempts run one at a time, as under kube-scheduler, since an extender may count on seeing one pod placed
// before the next. But each overdue attempt lets two more start, so that the queue soon gets past any number of
// pods on which the extender hangs.
type extenderQueue struct {
	waiting  queue
	deciding []*extenderAttempt // oldest first
	running  int                // counts those, and the attempts that wait for a bind worker

	usual  time.Duration // how long the last successful call took
	failed bool          // the latest call failed
}

// An extenderAttempt is an attempt for a pod of an extenderQueue.
type extenderAttempt struct {
	extenderQueue *extenderQueue
	priority      int32
	began         time.Time
	calling       time.Duration // the time spent in calls to extenders so far
}

// extenderQueueFor returns nil if no extender wants the pod, nor any other of its gang.
func (s *Scheduler) extenderQueueFor(e *entry) *extenderQueue {
	var names []string
	for _, extender := range s.profileOf(e.pod).Extenders {
		if slices.ContainsFunc(e.contenders(), extender.Wants) {
			names = append(names, extender.Name)
		}
	}
	if names == nil {
		return nil
	}
	key := strings.Join(names, " ")
	s.extenderQueues[key] = cmp.Or(s.extenderQueues[key], &extenderQueue{})
	return s.extenderQueues[key]
}

// overdue counts the overdue attempts, and returns when the next one will be, or the zero time.
func (q *extenderQueue) overdue(now time.Time) (count int, next time.Time) {
	for _, c := range q.deciding { // oldest first
		at := c.began.Add(min(max(minOverdue, overdueFactor*q.usual), maxOverdue))
		if at.After(now) {
			return count, at
		}
		count++
	}
	return count, time.Time{}
}

// nextForExtenders returns a pod whose attempt can start, if there is one, and otherwise when to look again.
func (s *Scheduler) nextForExtenders(now time.Time) (first *entry, lookAt time.Time) {
	for _, q := range s.extenderQueues {
		overdue, next := q.overdue(now)
		lookAt = engine.Earliest(lookAt, next)
		e := q.waiting.first()
		onTime := len(q.deciding) - overdue
		hasRoom := onTime <= overdue && q.running < maxExtenderAttempts
		if e != nil && hasRoom && (first == nil || e.position.before(&first.position)) {
			first = e
		}
	}
	return first, lookAt
}

// mustWaitForExtenders reports whether a pod is to wait for one of higher priority whose extenders
// are answering on time. It could otherwise take that one's room, only to be evicted.
func (s *Scheduler) mustWaitForExtenders(e *entry, now time.Time) bool {
	for _, q := range s.extenderQueues {
		overdue, _ := q.overdue(now)
		if overdue > 0 || q.failed || len(q.deciding) == 0 {
			continue
		}
		next := q.waiting.first()
		decidingOutranks := q.deciding[0].priority > e.position.priority
		nextOutranks := next != nil && next.position.priority > e.position.priority
		if decidingOutranks || nextOutranks {
			return true
		}
	}
	return false
}

func (q *extenderQueue) begin(e *entry, now time.Time) *extenderAttempt {
	c := &extenderAttempt{extenderQueue: q, priority: e.position.priority, began: now}
	q.deciding = append(q.deciding, c)
	q.running++
	return c
}

// pauseForExtenders lets others place pods while an attempt waits for a call.
func (s *Scheduler) pauseForExtenders(c *extenderAttempt) (resume func(error)) {
	s.placing.Unlock()
	began := s.clock.Now()
	return func(err error) {
		took := s.clock.Since(began)
		s.placing.Lock()
		s.mu.Lock()
		defer s.mu.Unlock()
		c.calling += s.clock.Since(began)
		c.extenderQueue.failed = err != nil
		if err == nil {
			c.extenderQueue.usual = took
		}
	}
}

// runExtenderAttempt is the goroutine of one attempt. It wakes the loop whenever the next may be able to start.
func (s *Scheduler) runExtenderAttempt(a liveAttempt) {
	c := a.extenderAttempt
	update := func(change func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		s.wakeLoop()
	}
	next := s.decide(a)
	update(func() {
		c.extenderQueue.deciding = slices.DeleteFunc(c.extenderQueue.deciding, func(other *extenderAttempt) bool { return other == c })
	})
	next()
	update(func() { c.extenderQueue.running-- })
}
