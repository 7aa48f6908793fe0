package scheduler

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

const (
	// minWakeInterval gathers a burst of changes into one batch.
	minWakeInterval = 100 * time.Millisecond
	// maxParkedTime covers rules that read what no watch can see.
	maxParkedTime = 5 * time.Minute
)

// parking holds the pods that fit nowhere. Any change to the cluster wakes them
// all, in one batch. A change that falls between a pod's being judged and its being
// parked is followed by another batch.
type parking struct {
	entries   map[*entry]struct{}
	changed   bool      // since the last batch
	changes   uint64    // ever
	notBefore time.Time // of the next batch
	deadline  time.Time // of the next batch, should nothing change

	// rejections are those made since the last batch.
	rejections map[Likeness]*algorithm.Rejection
}

func (s *Scheduler) noteChange() {
	s.parking.changes++
	if !s.parking.changed {
		s.parking.changed = true
		s.stirLoop()
	}
}

// charge puts off the next batch for time spent on this one, so that parked pods
// never take more than half of the loop's time.
func (p *parking) charge(spent time.Duration) { p.notBefore = p.notBefore.Add(2 * spent) }

func (s *Scheduler) park(e *entry, r *algorithm.Rejection) {
	p := &s.parking
	if len(p.entries) == 0 {
		p.deadline = s.config.Clock.Now().Add(maxParkedTime)
	}
	s.stirLoop() // which may be asleep, with no deadline
	if !r.Until.IsZero() && r.Until.Before(p.deadline) {
		p.deadline = r.Until
	}
	if e.profile.ReplicasAlike && len(e.profile.Extenders) == 0 && e.nominated == "" && r.Resets == nil && !hasOwnClaim(s.cluster, e.pod) {
		p.rejections[e.like()] = r
	}
	s.queue.sendToBack(e)
	if r.Held {
		s.move(e, held)
		return
	}
	s.move(e, parked)
	s.metrics.attempted(e.pod, "unschedulable", s.config.Clock.Since(e.attempted))
	s.metrics.rejected(r)
	if len(r.ByExtenders) > 0 { // which may change its mind with no change that berth can see
		s.readWithin(e, s.backoff.next(e.id))
	}

	var gist strings.Builder
	for _, cause := range r.Causes {
		gist.WriteString(cause.Text + "\n")
	}
	s.tell(e, status{reason: v1.PodReasonUnschedulable, message: r.Message, gist: gist.String()})
}

// wakeIfDue queues the parked pods if it is time. If it is not, it returns when
// that will be, or the zero time if none is parked.
func (s *Scheduler) wakeIfDue(now time.Time) time.Time {
	p := &s.parking
	if len(p.entries) > 0 {
		due := p.notBefore
		if !p.changed && p.deadline.After(due) {
			due = p.deadline
		}
		if now.Before(due) {
			return due
		}
		p.notBefore = now.Add(minWakeInterval)
	}
	for e := range p.entries {
		s.wake(e)
	}
	p.changed = false
	clear(p.rejections)
	return time.Time{}
}

func (s *Scheduler) wake(e *entry) {
	e.turn.woken = true
	s.move(e, queued)
}

// knownRejection returns a like pod's rejection, if that can stand for this pod.
// After a change it still can for a woken pod, which the next batch will judge again.
func (s *Scheduler) knownRejection(e *entry) *algorithm.Rejection {
	if p := &s.parking; len(p.rejections) > 0 && e.nominated == "" && (e.turn.woken || !p.changed) && !hasOwnClaim(s.cluster, e.pod) {
		return p.rejections[e.like()]
	}
	return nil
}
