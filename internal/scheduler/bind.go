package scheduler

import (
	"context"
	"fmt"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

func (s *Scheduler) sendToBind(ctx context.Context, e *entry) {
	s.mu.Lock()
	binds := s.binds
	if engine.BinderOf(e.profile, e.pod) != nil { // an extender may hang, so these binds have their own workers
		binds = s.extenderBinds
	}
	s.mu.Unlock()
	select {
	case binds <- e:
	case <-ctx.Done():
	}
}

// bind sends the Binding of a pod that has been assumed on a node.
func (s *Scheduler) bind(ctx context.Context, e *entry) {
	s.mu.Lock()
	pod, assumed, wanted := e.pod, e.assumed, e.state == sending
	profile, waived, audited := e.profile, e.waived, e.audited
	s.mu.Unlock()
	if !wanted {
		return
	}
	send := func() error {
		began := s.clock.Now()
		err := call(ctx, func(ctx context.Context) error { return s.config.API.Bind(ctx, profile, pod, assumed.Node) })
		s.metrics.phase(pod, "Bind", err, s.clock.Since(began))
		return err
	}
	result := assumed.Bind(send, func() binding.Finding { return s.find(ctx, e.id) })
	if result.Err == nil {
		s.recordBinding(e.id, assumed.Node, waived, audited)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if result.Err == nil {
		s.metrics.scheduled(e, s.clock.Now())
	}
	if ctx.Err() == nil && e.state == sending {
		s.afterBind(e, result)
	}
}

func (s *Scheduler) afterBind(e *entry, result binding.Result) {
	node := e.assumed.Node
	outcome := e.assumed.AfterBind(result, s.clock.Now())
	switch {
	case result.Err == nil:
		s.move(e, bound)
		s.readWithin(e, confirmationWait)
	case outcome == binding.Bound || outcome == binding.Gone:
		s.settle(e, result.Found)
	case outcome == binding.Unbound && s.keepsRoomForGang(e):
		s.fail(e, bindInDoubt, fmt.Errorf("binding to node %s was refused, and will be repeated: %w", node, result.Err))
	case outcome == binding.Unbound:
		s.release(e)
		s.fail(e, backingOff, fmt.Errorf("binding to node %s was refused: %w", node, result.Err))
	case binding.IsRefusal(result.Err) && result.Found.Err == nil:
		s.fail(e, bindInDoubt, fmt.Errorf("binding to node %s was refused, but an earlier try may still land: %w", node, result.Err))
	default:
		s.fail(e, bindInDoubt, fmt.Errorf("binding to node %s may have failed: %w", node, result.Err))
	}
}
