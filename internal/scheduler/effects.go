package scheduler

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// background is the [effects] of the live loop. Its methods are called with the scheduler's lock
// held, and leave the requests to other goroutines.
type background struct{ *Scheduler }

func (s background) bind(e *entry, reserved []metav1.Object) {
	if reserved != nil || e.pod.Status.ExtendedResourceClaimStatus != nil || e.gang != nil {
		s.startPreBind(e, reserved)
		return
	}
	s.move(e, sending) // the loop hands it to a worker once it has let go of its locks
}

func (s background) gangPlaced(g *gangPods) { s.noteGroupProblem(g.id, status{}) }

func (s background) evict(p *preemption) {
	s.metrics.victims.Observe(float64(len(p.Victims)))
	s.evictions.writing++
	s.run.tasks.Go(func() { s.deleteVictims(p) })
}

func (s background) reset(e *entry, resets []metav1.Object) {
	s.run.tasks.Go(func() {
		err := call(s.run.open, func(ctx context.Context) error { return s.config.API.Reset(ctx, resets) })
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case e.state != resetting || s.run.open.Err() != nil:
		case err != nil && !apierrors.IsConflict(err):
			s.fail(e, backingOff, err)
		default:
			s.afterReset(e)
		}
	})
}

func (s background) rejected(e *entry, r *algorithm.Rejection) {
	if r.Held {
		return
	}
	s.metrics.attempted(e.pod, "unschedulable", s.clock.Since(e.attempted))
	s.metrics.rejected(r)
	if len(r.ByExtenders) > 0 { // an extender may change its answer without any change that berth can see
		s.readWithin(e, s.backoff.next(e.id))
	}
	s.report(e, rejectionStatus(r))
}

// failed reports the error, and has the pod read again once its backoff is over.
func (s background) failed(e *entry, err error) {
	wait := s.backoff.next(e.id)
	s.config.Log.Warn("Could not schedule the pod", "pod", e.id.String(), "retryIn", wait, "err", err)
	if stack := engine.StackOf(err); stack != "" {
		s.config.Log.Error("Recovered from a panic", "pod", e.id.String(), "stack", stack)
	}
	s.metrics.attempted(e.pod, "error", s.clock.Since(e.attempted))
	s.report(e, errorStatus(err))
	s.readWithin(e, wait)
}

func (s background) renominated(e *entry) { s.statuses.Add(e.id) }

func (s background) moved(e *entry, from state) {
	s.metrics.moved(from, e.state)
	if e.gang != nil {
		s.gangPodMoved(e, from)
	}
	if e.state == dropped {
		s.backoff.forget(e.id)
		s.statuses.Forget(e.id)
	}
}
