package scheduler

import (
	"context"
	"math/rand/v2"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// An attempt is one turn of one pod.
type attempt struct {
	entry *entry
	pod   *v1.Pod
	began time.Time
	known *algorithm.Rejection // that of a like pod, which saves judging this one
}

// next takes the first pod from the queue. If there is none, it waits for a
// reason to look again and returns false.
func (s *Scheduler) next(ctx context.Context) (attempt, bool) {
	a, wakeAt := s.take()
	if a.entry != nil {
		return a, true
	}
	var alarm <-chan time.Time
	if !wakeAt.IsZero() {
		timer := s.config.Clock.NewTimer(wakeAt.Sub(s.config.Clock.Now()))
		defer timer.Stop()
		alarm = timer.C()
	}
	select {
	case <-s.stir:
	case <-alarm:
	case <-ctx.Done():
	}
	return attempt{}, false
}

func (s *Scheduler) take() (a attempt, wakeAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.config.Clock.Now()
	wakeAt = s.wakeIfDue(now)
	for e := s.queue.first(); e != nil; e = s.queue.first() {
		if e.pod.DeletionTimestamp != nil {
			s.recordFailure(e.id, beingDeleted(e.id))
			s.drop(e.id)
			continue
		}
		s.move(e, judging)
		e.edited = false
		return attempt{entry: e, pod: e.pod, began: now, known: s.knownRejection(e)}, wakeAt
	}
	return attempt{}, wakeAt
}

func beingDeleted(id algorithm.PodID) string { return "skip schedule deleting pod: " + id.String() }

func (s *Scheduler) attempt(ctx context.Context, a attempt) {
	placement := algorithm.Placement{Rejection: a.known}
	var err error
	if a.known == nil {
		placement, err = s.cluster.Place(ctx, s.config.Profile, a.pod, rand.Uint64())
	}
	if ctx.Err() == nil && s.conclude(a, placement, err) {
		s.sendToBind(ctx, a.entry)
	}
}

// conclude acts on a judgement, and reports whether the pod is now to be bound.
func (s *Scheduler) conclude(a attempt, placement algorithm.Placement, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := a.entry
	if e.turn.woken {
		s.parking.charge(s.config.Clock.Since(a.began))
	}
	switch {
	case e.state == dropped:
	case err != nil:
		s.fail(e, backingOff, err)
	case placement.Rejection != nil && e.edited:
		s.enqueue(e)
	case placement.Rejection != nil:
		s.park(e, placement.Rejection)
	case s.hold(e, placement.Node):
		s.move(e, sending)
		return true
	}
	return false
}

// fail is the error function: it reports the error, and has the pod read again
// once its backoff is over.
func (s *Scheduler) fail(e *entry, to state, err error) {
	wait := s.backoff.next(e.id)
	s.config.Log.Warn("Could not schedule the pod", "pod", e.id.String(), "retryIn", wait, "err", err)
	s.tell(e, status{reason: v1.PodReasonSchedulerError, message: err.Error(), gist: err.Error()})
	s.move(e, to)
	s.readWithin(e, wait)
}
