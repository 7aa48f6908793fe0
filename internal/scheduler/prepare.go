package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/binding"
	"github.com/berth-scheduler/berth/internal/devices"
	"github.com/berth-scheduler/berth/internal/volumes"
)

const (
	// readyLimit is how long a pod's volumes and devices get to be made ready.
	readyLimit = 10 * time.Minute
	// The cluster is looked at after firstLook, and then ever less often.
	firstLook, lastLook = 5 * time.Millisecond, time.Second
)

// A preparation gets one pod's volumes and devices ready. It has a goroutine to
// itself, so that however long it takes, it holds up no other pod.
type preparation struct {
	pod      *v1.Pod
	node     string
	reserved []metav1.Object
	cancel   context.CancelFunc
}

func (s *Scheduler) startPreparing(r *run, e *entry, reserved []metav1.Object) {
	wanted, cancel := context.WithCancel(r.open)
	p := &preparation{e.pod, e.node, reserved, cancel}
	s.cluster.Reserve(e.id, reserved)
	s.move(e, preparing)
	e.preparation = p
	s.unsettledWrites++

	r.tasks.Go(func() {
		defer cancel()
		began := s.config.Clock.Now()
		err := s.writeReserved(r, e.id, p)
		if err == nil {
			err = s.awaitReady(wanted, p)
		}
		s.metrics.phase("PreBind", err, s.config.Clock.Since(began))
		if err != nil && wanted.Err() == nil {
			// A pod that is gone is taken off its claims by their controller.
			if err := call(wanted, func(ctx context.Context) error { return s.config.API.Unreserve(ctx, p.pod, reserved) }); err != nil {
				s.config.Log.Warn("Could not take the pod off its claims", "pod", e.id.String(), "err", err)
			}
		}
		if r.open.Err() == nil && s.afterPreparing(e, p, err) {
			s.sendToBind(r.open, e)
		}
	})
}

// writeReserved goes on until it knows the outcome, even for a pod that has gone:
// a write that timed out may yet land, and what it takes must not be given to another.
func (s *Scheduler) writeReserved(r *run, id algorithm.PodID, p *preparation) error {
	doubted := false
	for wait := s.config.InitialBackoff; ; wait = min(2*wait, s.config.MaxBackoff) {
		err := call(r.work, func(ctx context.Context) error { return s.config.API.Write(ctx, p.pod, p.reserved) })
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || binding.IsRefusal(err) && !doubted {
			s.cluster.Release(id, p.reserved)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.unsettledWrites--
			s.noteChange()
			return err
		}
		s.config.Log.Warn("Could not write the pod's claims", "pod", id.String(), "retryIn", wait, "err", err)
		if doubted = true; !s.pause(r.open, wait) {
			return err
		}
	}
}

func (s *Scheduler) awaitReady(ctx context.Context, p *preparation) error {
	began := s.config.Clock.Now()
	for wait := firstLook; ; wait = min(2*wait, lastLook) {
		var ready bool
		var err error
		s.cluster.Look(func(v *algorithm.View) { ready, err = p.isReady(v) })
		switch {
		case ready || err != nil:
			return err
		case s.config.Clock.Since(began) >= readyLimit:
			return fmt.Errorf("they were not ready within %v", readyLimit)
		case !s.pause(ctx, wait):
			return ctx.Err()
		}
	}
}

func (p *preparation) isReady(v *algorithm.View) (bool, error) {
	n := v.Node(p.node)
	if n == nil {
		return false, errors.New("the node was deleted")
	}
	bound, volumesErr := volumes.Bound(v, n.Node, p.reserved)
	ready, devicesErr := devices.Ready(v, p.reserved)
	return bound && ready, errors.Join(volumesErr, devicesErr)
}

// afterPreparing reports whether the pod is now to be bound.
func (s *Scheduler) afterPreparing(e *entry, p *preparation, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.preparation != p: // it was called off
		return false
	case err != nil:
		s.release(e)
		s.fail(e, backingOff, fmt.Errorf("preparing volumes and devices on node %s: %w", p.node, err))
		return false
	}
	s.move(e, sending)
	return true
}

// startReset writes the objects of a rejection. The watch will report that, and so wake the pod.
func (s *Scheduler) startReset(r *run, e *entry, resets []metav1.Object) {
	r.tasks.Go(func() {
		err := call(r.open, func(ctx context.Context) error { return s.config.API.Reset(ctx, resets) })
		s.mu.Lock()
		defer s.mu.Unlock()
		if err != nil && !apierrors.IsConflict(err) && r.open.Err() == nil && e.state == parked {
			s.fail(e, backingOff, err)
		}
	})
}
