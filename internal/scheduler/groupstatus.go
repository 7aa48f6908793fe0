package scheduler

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// volcanoSchedulerName is the schedulerName that operators give to the pods of Volcano's PodGroups.
const volcanoSchedulerName = "volcano"

// A groupRecord is what the scheduler remembers of a PodGroup whose pods are its own.
type groupRecord struct {
	problem status // why its pods are not bound, if that is known
	// written is the last status that was stored on the object with this UID.
	written gang.Status
	uid     types.UID
}

// observeGroup has a PodGroup's status looked at after a change to it, or to one of its pods.
func (s *Scheduler) observeGroup(obj metav1.Object) {
	spec, _ := gang.SpecOf(obj)
	if pod, isPod := obj.(*v1.Pod); isPod {
		spec.ID = gang.IDOf(pod)
	}
	if spec.ID != (gang.ID{}) && s.groups != nil {
		s.groupStatuses.Add(spec.ID)
	}
}

// takeOverGangs is called as the loop starts. The last leader may have left gangs partly bound, or their statuses unwritten.
func (s *Scheduler) takeOverGangs() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = map[gang.ID]*groupRecord{}
	for _, id := range s.cluster.PodGroups() {
		s.groupStatuses.Add(id)
	}
	for _, g := range s.gangs {
		for _, e := range g.in(queued) {
			s.move(e, queued) // the pods that are bound may have been listed after it
		}
	}
}

func (s *Scheduler) noteGroupProblem(id gang.ID, problem status) {
	if s.groups[id] == nil {
		s.groups[id] = &groupRecord{}
	}
	if record := s.groups[id]; record.problem.message != problem.message {
		record.problem = problem
		s.groupStatuses.Add(id)
	}
}

// statusOfGroup returns false if there is nothing new to write. It writes only what has
// changed in its own view, and so never fights with another writer of the status.
func (s *Scheduler) statusOfGroup(state engine.GangState) (_ gang.Status, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	profiles := *s.profiles.Load()
	// Volcano's operators create no pods until the scheduler has admitted their PodGroup.
	mustAdmit := state.Dialect == gang.Volcano && profiles[volcanoSchedulerName] != nil && len(state.Placed) == 0
	record := s.groups[state.ID]
	switch {
	case state.Group == nil:
		delete(s.groups, state.ID)
		return gang.Status{}, false
	case record == nil && profiles[state.Scheduler] == nil && !mustAdmit:
		return gang.Status{}, false
	case record == nil:
		record = &groupRecord{}
		s.groups[state.ID] = record
	}
	if record.uid != state.Group.GetUID() {
		record.uid, record.written = state.Group.GetUID(), gang.Status{}
	}
	st := gang.Status{Phase: gang.Waiting, Reason: record.problem.reason, Message: record.problem.message, Running: state.Running}
	switch {
	case len(state.Pods) > 0 && state.Lacking(state.Bound) == 0:
		st, record.problem = gang.Status{Phase: gang.Scheduled, Running: state.Running}, status{}
		if state.Running >= max(1, state.Min) {
			st.Phase = gang.Running
		}
	case st.Message == "" || st.Reason == v1.PodReasonUnschedulable && len(state.Placed) > 0 && !state.IsPartial():
		// It is being bound, though pods beyond its minimum may not fit, or its pods have finished.
		return st, mustAdmit && record.written.Phase == 0
	case len(state.Pods) > 0:
		st.Phase = gang.Incomplete
	}
	return st, st != record.written
}

func (s *Scheduler) writeGroupStatus(ctx context.Context, id gang.ID) {
	state := s.cluster.Gang(id)
	st, isNew := s.statusOfGroup(state)
	if !isNew {
		return
	}
	err := call(ctx, func(ctx context.Context) error { return s.config.API.SetGroupStatus(ctx, state.Group, st) })
	if err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		s.config.Log.Warn("Could not update the PodGroup's status", "podGroup", id.String(), "err", err)
		s.groupStatuses.AddRateLimited(id)
		return
	}
	s.groupStatuses.Forget(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	record := s.groups[id] // which only this worker deletes
	if st.Message != "" && (st.Message != record.written.Message || st.Phase != record.written.Phase) {
		s.recordGangFailure(state, st.Message)
	}
	record.written = st
}

// recordGangFailure tells the pods that are bound too, since they are waiting for the others.
func (s *Scheduler) recordGangFailure(state engine.GangState, message string) {
	kind, _ := kinds.Named(kinds.Of(state.Group))
	group := v1.ObjectReference{Namespace: state.Namespace, Name: state.Name, UID: state.Group.GetUID()}
	group.SetGroupVersionKind(kind.InManifests())
	s.events.Add(&events.Event{About: group, Warning: true, Reason: "FailedScheduling", Action: "Scheduling", Note: message})
	for _, id := range state.Pods {
		note := "The gang " + state.String() + " cannot be completed: " + message
		s.events.Add(&events.Event{About: events.Pod(id), Warning: true, Reason: "GangIncomplete", Action: "Scheduling", Note: note})
	}
}
