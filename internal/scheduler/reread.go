package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// confirmationWait is how long the watch gets to confirm a binding before the pod is read.
const confirmationWait = time.Second

// readWithin has the pod read again after wait, unless a read is due sooner.
func (s *Scheduler) readWithin(e *entry, wait time.Duration) {
	if at := s.clock.Now().Add(wait); e.readAt.IsZero() || at.Before(e.readAt) {
		e.readAt = at
		s.reads.AddAfter(e.id, wait)
	}
}

func (s *Scheduler) find(ctx context.Context, id algorithm.PodID) binding.Finding {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pod, err := s.config.API.Pod(ctx, id)
	return binding.Found(id, pod, err)
}

// settle acts on a read that found the pod gone or bound, both of which are final. It returns false for any
// other finding.
func (s *Scheduler) settle(e *entry, found binding.Finding) bool {
	switch {
	case found.Gone:
		s.drop(e.id)
	case found.Node() == "":
		return false
	default:
		to := bound
		if e.state.ofOtherScheduler() {
			to = admitted
		}
		// The room stays an assumption, since only the watch would report its end.
		if node := found.Node(); node == e.assumed.Node || s.assume(e, node) {
			s.move(e, to)
			s.readWithin(e, s.backoff.next(e.id))
		}
	}
	return true
}

// reread finds out what became of a pod that met an error, or whose binding the
// watch has not confirmed.
func (s *Scheduler) reread(ctx context.Context, id algorithm.PodID) {
	e, before, ok := s.dueForRead(id)
	if !ok {
		return
	}
	found := s.find(ctx, id)
	if before.state == backingOff && before.reserved != nil && found.Pod != nil && found.Node() == "" {
		// A pod that is gone is taken off its claims by their controller.
		unreserve := func(ctx context.Context) error { return s.config.API.Unreserve(ctx, found.Pod, before.reserved) }
		if err := call(ctx, unreserve); err != nil {
			found = binding.Finding{Err: err}
		}
	}
	if ctx.Err() == nil && s.afterRead(e, &before, found) {
		go s.sendToBind(ctx, e) // it can wait long for an extender, but ends with ctx
	}
}

// dueForRead returns the pod's entry, and a copy of it, if its time has come.
// Timers are never cancelled, so some go off for nothing or too early.
func (s *Scheduler) dueForRead(id algorithm.PodID) (e *entry, now entry, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e = s.entries[id]
	if e == nil || e.readAt.IsZero() {
		return nil, entry{}, false
	}
	if wait := e.readAt.Sub(s.clock.Now()); wait > 0 {
		s.reads.AddAfter(id, wait)
		return nil, entry{}, false
	}
	e.readAt = time.Time{}
	if e.state == unschedulable { // an extender rejected it; no read is needed, since the watch has kept the pod up to date
		s.requeue(e)
		return nil, entry{}, false
	}
	return e, *e, true
}

// afterRead acts on a finding, and reports whether the Binding is to be sent again.
func (s *Scheduler) afterRead(e, before *entry, found binding.Finding) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.state == dropped || s.settle(e, found):
	case e.state != before.state: // the finding is out of date, and the new state has its own timer
	case found.Err != nil:
		wait := s.backoff.next(e.id)
		s.config.Log.Warn("Could not read the pod", "pod", e.id.String(), "retryIn", wait, "err", found.Err)
		s.readWithin(e, wait)
	case e.state == otherScheduler:
	case e.state == admitted:
		s.stillUnbound(e)
	case e.state == sending:
		s.readWithin(e, confirmationWait)
	case e.state != backingOff && e.reserved != nil && !s.cluster.HasNode(e.assumed.Node):
		s.release(e)
		s.fail(e, backingOff, errors.New("its node was deleted"))
	case e.state == backingOff || !s.cluster.HasNode(e.assumed.Node):
		if e.pod == before.pod { // or else the watch has brought something at least as new
			s.update(e, found.Pod)
		}
		s.release(e)
		e.reserved = nil
		s.queue.sendToBack(e)
		s.requeue(e)
	case e.state == bound: // an extender said that it had bound the pod
		e.assumed.Doubt(s.clock.Now())
		s.fail(e, bindInDoubt, errors.New("binding to node "+e.assumed.Node+" was accepted, but the pod has no node"))
	default:
		return s.bindAgain(e)
	}
	return false
}

// bindAgain reports whether a Binding that may have failed is to be repeated. It is not if
// the pod has lost its volumes or devices since. Its room then stays until the last one cannot land any more.
func (s *Scheduler) bindAgain(e *entry) bool {
	var lost error
	if e.reserved != nil {
		s.cluster.Inspect(func(v *algorithm.View) { _, lost = isReady(v, e.assumed.Node, e.reserved) })
	}
	left := e.assumed.DoubtLeft(s.clock.Now())
	switch {
	case lost == nil:
		s.move(e, sending)
		return true
	case left > 0:
		s.readWithin(e, left)
	default:
		s.release(e)
		s.fail(e, backingOff, lost)
	}
	return false
}
