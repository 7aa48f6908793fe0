package scheduler

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

func (s *Scheduler) sendToBind(ctx context.Context, e *entry) {
	s.mu.Lock()
	binds := s.binds
	if engine.BinderOf(e.profile, e.pod) != nil { // which may hang
		binds = s.extenderBinds
	}
	s.mu.Unlock()
	select {
	case binds <- e:
	case <-ctx.Done():
	}
}

// bind sends the Binding of a pod that holds room. Only a definite refusal frees
// that room: after a timeout or a server's error the Binding may still land.
func (s *Scheduler) bind(ctx context.Context, e *entry) {
	s.mu.Lock()
	pod, node, repeated, wanted := e.pod, e.node, e.repeated, e.state == sending
	profile, waived := e.profile, e.waived
	s.mu.Unlock()
	if !wanted {
		return
	}
	began := s.config.Clock.Now()
	err := call(ctx, func(ctx context.Context) error { return s.config.API.Bind(ctx, profile, pod, node) })
	s.metrics.phase(pod, "Bind", err, s.config.Clock.Since(began))
	refused := binding.IsRefusal(err)
	var found binding.Finding
	if refused && (repeated || apierrors.IsConflict(err) || apierrors.IsNotFound(err)) {
		// The pod may be gone, or refused for being bound already.
		found = s.find(ctx, e.id)
		refused = found.Err == nil
	}
	if err == nil {
		s.recordBinding(e.id, node, waived)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.metrics.scheduled(e, s.config.Clock.Now())
	}
	switch {
	case ctx.Err() != nil || e.state != sending || s.settle(e, found):
	case err == nil:
		s.move(e, bound)
		s.readWithin(e, confirmationWait)
	case refused && repeated && s.config.Clock.Since(e.sentAt) < binding.LandingLimit:
		s.fail(e, doubtful, fmt.Errorf("binding to node %s was refused, but an earlier try may still land: %w", node, err))
	case refused:
		s.release(e)
		s.fail(e, backingOff, fmt.Errorf("binding to node %s was refused: %w", node, err))
	default:
		e.repeated, e.sentAt = true, began
		s.fail(e, doubtful, fmt.Errorf("binding to node %s may have failed: %w", node, err))
	}
}
