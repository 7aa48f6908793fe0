package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// A Binding cannot be taken back, so none is sent for a gang until all its pods have their volumes and devices.
// From then on each pod keeps its room, and its Binding is repeated, for as long as there is hope.

// nominateIfInGang writes the pod's node in its status. If the next leader has several gangs to complete, that tells
// it a way in which they all fit. A pod whose status cannot be written is bound all the same.
func (s *Scheduler) nominateIfInGang(ctx context.Context, e *entry, p *preBind) {
	s.mu.Lock()
	isWanted, pod := e.gang != nil && e.preBind == p, e.pod
	e.announcesNode = e.announcesNode || isWanted
	s.mu.Unlock()
	if !isWanted {
		return
	}
	done, ok := s.awaitWriteSlot(ctx)
	if !ok {
		return
	}
	defer done()
	err := call(ctx, func(ctx context.Context) error {
		err := s.config.API.SetStatus(ctx, pod, nil, p.node)
		if !apierrors.IsConflict(err) {
			return err
		}
		current, err := s.config.API.Pod(ctx, e.id)
		if err != nil || current.UID != e.id.UID {
			return err
		}
		return s.config.API.SetStatus(ctx, current, nil, p.node)
	})
	if err != nil {
		s.statuses.Add(e.id) // which tries again, and logs a failure
	}
}

// sendGang sends the Bindings of a gang's pods, unless one of them is not ready for that.
func (s *Scheduler) sendGang(g *gangPods) {
	ready := g.in(awaitingGang)
	if len(ready) == 0 || len(g.in(preBinding)) > 0 {
		return
	}
	// While they waited for each other, a node may have gone, or so may the pods that these were placed beside.
	state := s.cluster.Gang(g.id)
	lost := slices.IndexFunc(ready, func(e *entry) bool { return !s.cluster.HasNode(e.assumed.Node) })
	areTooFew := len(state.Bound) == 0 && state.IsPartial() && !state.HaveOthersSucceeded(state.Placed, podsOf(ready))
	if lost >= 0 || areTooFew {
		e := ready[max(lost, 0)]
		s.release(e)
		s.fail(e, backingOff, errors.New("its node, or another pod of its gang, went before any was bound")) // gangPodMoved does the rest
		return
	}
	for _, e := range ready {
		e.sent = s.clock.Now()
		s.move(e, sending)
	}
	go func() { // it ends with the run
		for _, e := range ready {
			s.sendToBind(s.run.open, e)
		}
	}()
}

func podsOf(entries []*entry) (pods []*v1.Pod) {
	for _, e := range entries {
		pods = append(pods, e.pod)
	}
	return pods
}

// gangPodMoved deals with the rest of a gang when one of its pods changes state. If the pod has lost its room before any
// Binding was sent, and the rest are too few, they start again. If they are enough, they no longer wait for it.
// If it is deleted while its Binding is under way, the PodGroup is told.
func (s *Scheduler) gangPodMoved(e *entry, from state) {
	g := e.gang
	isLost := e.assumed.Node == "" && !s.cluster.Has(e.id)
	isNoLongerAwaited := from.isUnsent() && !e.state.isUnsent() && e.state != sending
	wentWhileBinding := (from == sending || from == bindInDoubt) && e.state == dropped && isLost
	switch {
	case from.isUnsent() && isLost && s.cluster.Gang(g.id).IsPartial():
		for _, other := range g.in(preBinding, awaitingGang) {
			if other.state.isUnsent() { // each of these calls comes back here
				s.release(other)
				s.fail(other, backingOff, fmt.Errorf("%s, of the same gang, lost its place before any was bound", e.id.Name))
			}
		}
	case isNoLongerAwaited:
		s.sendGang(g)
	case wentWhileBinding:
		s.noteGroupProblem(g.id, errorStatus(fmt.Errorf("its pod %s went before it could be bound", e.id.Name)))
	}
}

// keepsRoomForGang reports whether a pod whose Binding has failed is to keep its node. If it
// gave that up, another pod could take it, and the rest of its gang would be bound for nothing.
func (s *Scheduler) keepsRoomForGang(e *entry) bool {
	return e.gang != nil && s.clock.Since(e.sent) < binding.LandingLimit
}
