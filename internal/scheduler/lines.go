package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine"
)

const (
	// A call to an extender is overdue after overdueFactor times as long as the last good one took, within these bounds.
	overdueFactor          = 4
	minOverdue, maxOverdue = 100 * time.Millisecond, 500 * time.Millisecond
	// maxConsulting bounds the attempts of one line that are under way, overdue ones included.
	maxConsulting = 128
)

// A line has the pods that the same extenders want. Their attempts run off the loop, so
// that no other pod waits for those extenders. They run one at a time, as under
// kube-scheduler, since an extender may count on seeing one pod placed before the next.
// But an attempt that is overdue makes way for two more, so that a few steps get past
// any number of pods on which the extender hangs.
type line struct {
	waiting  queue
	deciding []*consultation
	running  int // those, and the ones that are waiting for a worker to bind them

	usual  time.Duration // of the last call that succeeded
	failed bool          // the very last one
}

// A consultation is an attempt in a line.
type consultation struct {
	line     *line
	priority int32
	began    time.Time
	calling  time.Duration // so far
}

// lineFor returns nil for a pod that no extender wants.
func (s *Scheduler) lineFor(pod *v1.Pod) *line {
	var names []string
	for _, e := range s.profileOf(pod).Extenders {
		if e.Wants(pod) {
			names = append(names, e.Name)
		}
	}
	if names == nil {
		return nil
	}
	key := strings.Join(names, " ")
	s.lines[key] = cmp.Or(s.lines[key], &line{})
	return s.lines[key]
}

// overdue counts those attempts, and returns when the next one will be, or the zero time.
func (l *line) overdue(now time.Time) (count int, next time.Time) {
	for _, c := range l.deciding { // oldest first
		at := c.began.Add(min(max(minOverdue, overdueFactor*l.usual), maxOverdue))
		if at.After(now) {
			return count, at
		}
		count++
	}
	return count, time.Time{}
}

// nextInLines returns a pod whose attempt can start, if there is one, and otherwise when to look again.
func (s *Scheduler) nextInLines(now time.Time) (first *entry, lookAt time.Time) {
	for _, l := range s.lines {
		overdue, next := l.overdue(now)
		lookAt = engine.Earliest(lookAt, next)
		e := l.waiting.first()
		onTime := len(l.deciding) - overdue
		hasRoom := onTime <= overdue && l.running < maxConsulting
		if e != nil && hasRoom && (first == nil || e.turn.before(&first.turn)) {
			first = e
		}
	}
	return first, lookAt
}

// linesHoldBack reports whether a pod is to wait for one of higher priority whose extenders
// are answering on time. It could otherwise take that one's room, only to be evicted.
func (s *Scheduler) linesHoldBack(e *entry, now time.Time) bool {
	for _, l := range s.lines {
		overdue, _ := l.overdue(now)
		if overdue > 0 || l.failed || len(l.deciding) == 0 {
			continue
		}
		next := l.waiting.first()
		if l.deciding[0].priority > e.turn.priority || next != nil && next.turn.priority > e.turn.priority {
			return true
		}
	}
	return false
}

func (l *line) begin(e *entry, now time.Time) *consultation {
	c := &consultation{line: l, priority: e.turn.priority, began: now}
	l.deciding = append(l.deciding, c)
	l.running++
	return c
}

// pauseForExtenders lets others place pods while an attempt waits for a call.
func (s *Scheduler) pauseForExtenders(c *consultation) (resume func(error)) {
	s.placing.Unlock()
	began := s.clock.Now()
	return func(err error) {
		took := s.clock.Since(began)
		s.placing.Lock()
		s.mu.Lock()
		defer s.mu.Unlock()
		c.calling += s.clock.Since(began)
		c.line.failed = err != nil
		if err == nil {
			c.line.usual = took
		}
	}
}

// consult runs an attempt of a line.
func (s *Scheduler) consult(a liveAttempt) {
	c := a.consultation
	update := func(change func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		s.stirLoop()
	}
	next := s.decide(a)
	update(func() {
		c.line.deciding = slices.DeleteFunc(c.line.deciding, func(other *consultation) bool { return other == c })
	})
	next()
	update(func() { c.line.running-- })
}
