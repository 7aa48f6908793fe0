package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// slotLimit is how long a write of claims counts against claimWriters.
const slotLimit = time.Second

// A preBind gets one pod's volumes and devices ready. It has a goroutine to
// itself, so that however long it takes, it holds up no other pod.
type preBind struct {
	pod      *v1.Pod
	node     string
	reserved []metav1.Object
	began    time.Time
	cancel   context.CancelFunc
}

func (s *Scheduler) startPreBind(e *entry, reserved []metav1.Object) {
	r := s.run
	wanted, cancel := context.WithCancel(r.open)
	p := &preBind{e.pod, e.assumed.Node, reserved, s.clock.Now(), cancel}
	s.cluster.Reserve(e.id, reserved)
	s.move(e, preBinding)
	e.preBind = p
	e.reserved = reserved
	s.unsettledWrites++

	r.tasks.Go(func() {
		defer cancel()
		inDoubt, err := s.writeReserved(wanted, r.work, e, p)
		if !inDoubt {
			s.releaseReserved(e.id, reserved)
		}
		if err == nil {
			s.nominateIfInGang(wanted, e, p)
			err = s.awaitReady(wanted, e, p)
		}
		s.metrics.phase(p.pod, "PreBind", err, s.clock.Since(p.began))
		if r.open.Err() == nil && s.afterPreBind(e, p, err) {
			s.sendToBind(r.open, e)
		}
		if inDoubt && s.awaitWriteOutcome(r.open, reserved) {
			s.releaseReserved(e.id, reserved)
		}
	})
}

// writeReserved repeats a write whose outcome is unknown, for as long as the pod is
// waiting for it. It reports whether one may still land.
func (s *Scheduler) writeReserved(wanted, work context.Context, e *entry, p *preBind) (inDoubt bool, err error) {
	retries := s.retries()
	for {
		done, ok := s.awaitWriteSlot(wanted)
		if !ok {
			return inDoubt, wanted.Err()
		}
		err = call(work, func(ctx context.Context) error { return s.config.API.Write(ctx, p.pod, p.reserved) })
		done()
		if err == nil || binding.IsRefusal(err) {
			return inDoubt && err != nil, err
		}
		wait := retries.Step()
		s.config.Log.Warn("Could not write the pod's claims", "pod", e.id.String(), "retryIn", wait, "err", err)
		s.announceWait(e, p)
		s.mu.Lock()
		if e.preBind == p {
			s.report(e, errorStatus(err))
		}
		s.mu.Unlock()
		inDoubt = true
		if s.clock.Since(p.began) >= s.config.BindTimeout || !s.pause(wanted, wait) {
			return true, err
		}
	}
}

// awaitWriteSlot keeps a burst of pods from sending all their writes at once. A write
// that takes longer than slotLimit no longer counts, so stuck ones hold up no others.
func (s *Scheduler) awaitWriteSlot(ctx context.Context) (done func(), ok bool) {
	select {
	case s.claimWrites <- struct{}{}:
	case <-ctx.Done():
		return nil, false
	}
	end := func() { <-s.claimWrites }
	overdue := time.AfterFunc(slotLimit, end)
	return func() {
		if overdue.Stop() {
			end()
		}
	}, true
}

// awaitWriteOutcome waits until a write of unknown outcome can no longer be stored, and then reads the objects. Until
// then they must not be given to another pod. It returns false if ctx ends first.
func (s *Scheduler) awaitWriteOutcome(ctx context.Context, reserved []metav1.Object) bool {
	for s.pause(ctx, binding.LandingLimit) {
		if call(ctx, func(ctx context.Context) error { return s.config.API.Reread(ctx, reserved) }) == nil {
			return true
		}
	}
	return false
}

func (s *Scheduler) releaseReserved(id algorithm.PodID, reserved []metav1.Object) {
	s.cluster.Release(id, reserved)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsettledWrites--
	s.noteChange()
}

// announceWait has the pod's status name its node, so that autoscalers and other
// schedulers leave the room alone. A pod that need not wait is spared that write.
func (s *Scheduler) announceWait(e *entry, p *preBind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.preBind == p && !e.announcesNode {
		e.announcesNode = true
		s.statuses.Add(e.id)
	}
}

func (s *Scheduler) awaitReady(ctx context.Context, e *entry, p *preBind) error {
	polls := newPolls()
	for {
		var ready bool
		var err error
		s.cluster.Inspect(func(v *algorithm.View) { ready, err = isReady(v, p.node, p.reserved) })
		switch {
		case ready || err != nil:
			return err
		case s.clock.Since(p.began) >= s.config.BindTimeout:
			return fmt.Errorf("they were not ready within %v", s.config.BindTimeout)
		}
		s.announceWait(e, p)
		if !s.pause(ctx, polls.Step()) {
			return ctx.Err()
		}
	}
}

// isReady reports whether a pod's volumes and devices are ready. An error says why they never will be.
func isReady(v *algorithm.View, node string, reserved []metav1.Object) (bool, error) {
	n := v.Node(node)
	if n == nil {
		return false, errors.New("the node was deleted")
	}
	bound, volumesErr := volumes.Bound(v, n.Node, reserved)
	ready, devicesErr := devices.Ready(v, reserved)
	return bound && ready, errors.Join(volumesErr, devicesErr)
}

// afterPreBind reports whether the pod is now to be bound.
func (s *Scheduler) afterPreBind(e *entry, p *preBind, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.preBind != p: // it was cancelled
		return false
	case err != nil:
		s.release(e)
		s.fail(e, backingOff, fmt.Errorf("preparing volumes and devices on node %s: %w", p.node, err))
		return false
	case e.gang != nil:
		s.move(e, awaitingGang)
		s.sendGang(e.gang)
		return false
	}
	s.move(e, sending)
	return true
}
