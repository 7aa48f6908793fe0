package scheduler

import (
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// Set takes an object that was added or updated, from any watch but that of unassigned pods.
func (s *Scheduler) Set(obj metav1.Object) { s.observed(obj, s.cluster.Set(obj), false) }

// Delete takes an object that left one of those watches.
func (s *Scheduler) Delete(obj metav1.Object) { s.observed(obj, s.cluster.Delete(obj), true) }

func (s *Scheduler) observed(obj metav1.Object, changed, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod, ok := obj.(*v1.Pod); ok && (pod.Spec.NodeName != "" || changed) {
		s.drop(algorithm.IDOf(pod))
		if gone || engine.Finished(pod) {
			s.podLeft(algorithm.IDOf(pod))
		}
	}
	if claim, ok := obj.(*resourcev1.ResourceClaim); ok {
		s.observeClaim(claim, gone)
	}
	s.observeGroup(obj)
	if changed {
		s.noteChange()
	}
}

// SetUnassigned takes a pod that was added or updated on the watch of unassigned
// pods. That watch and the other have no order between them, so the pod may be
// known as bound already.
func (s *Scheduler) SetUnassigned(pod *v1.Pod) {
	if pod.Spec.NodeName != "" || engine.Finished(pod) {
		return
	}
	id := algorithm.IDOf(pod)
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[id]
	if e == nil {
		if s.cluster.Has(id) {
			return
		}
		e = &entry{id: id, pod: pod}
		s.entries[id] = e
	}
	s.cluster.Set(pod)
	s.update(e, pod)
	switch {
	case e.state == unseen && s.profileOf(pod) == nil:
		s.move(e, otherScheduler)
	case e.state == inExtenderQueue && pod.DeletionTimestamp != nil:
		s.move(e, queued)
	case e.state == unseen && len(pod.Spec.SchedulingGates) > 0:
		s.move(e, gated)
	case (e.state == unseen || e.state == gated) && len(pod.Spec.SchedulingGates) == 0:
		// What an earlier process could not place must not hold up new pods after a restart.
		e.entered = s.clock.Now()
		s.queue.sendToBack(e)
		if e.reported.reason == v1.PodReasonUnschedulable || e.reported.reason == v1.PodReasonSchedulerError {
			e.position.group = requeued
		}
		s.move(e, queued)
	case (e.state == unschedulable || e.state == waitingForClaims) && e.edited:
		s.enqueue(e)
	case (e.state == queued || e.state == inExtenderQueue || e.state == inSlowQueue) && e.hasChangedGang():
		s.move(e, queued)
	case e.state.isUnsent() && pod.DeletionTimestamp != nil:
		s.drop(id)
	}
}

// DeleteUnassigned takes a pod that left the watch of unassigned pods. Being
// bound and being deleted look the same there, so any room it holds stays until
// the other watch, or a read, tells which it was.
func (s *Scheduler) DeleteUnassigned(id algorithm.PodID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil && e.assumed.Node != "" && !e.state.isUnsent() {
		s.readWithin(e, confirmationWait)
	} else {
		s.drop(id)
	}
}

// SetSucceeded takes a pod that was added or updated on the watch of those that have succeeded. Only gangs need that watch.
func (s *Scheduler) SetSucceeded(pod *v1.Pod) {
	if !s.cluster.SetSucceeded(pod) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteChange()
}

// update stores a newer version of the pod, and notes whether someone edited it.
func (s *Scheduler) update(e *entry, pod *v1.Pod) {
	old := e.pod
	e.pod = pod
	edited := isEdited(old, pod)
	if edited {
		e.edited = true
		e.cachedKey = nil
	}

	// Until this scheduler sets one, the nomination is the last leader's, another scheduler's or an autoscaler's.
	was := e.nominated
	if !e.ownsNomination {
		e.nominated = pod.Status.NominatedNodeName
	}
	if pod.DeletionTimestamp != nil && s.profileOf(pod) == nil { // and so will never be bound
		e.nominated = ""
	}
	if e.nominated != was || edited && was != "" {
		s.cluster.Nominate(pod, e.nominated)
		s.noteChange()
	}
	if e.attempts == 0 {
		e.reported = statusOf(pod)
	}
}

// isEdited compares two versions of a pod. A change of status, such as the scheduler's
// own, is not an edit, unless it names the pod's claims.
func isEdited(old, pod *v1.Pod) bool {
	if old == pod {
		return false
	}
	before, after := old.ObjectMeta, pod.ObjectMeta
	before.ResourceVersion, before.ManagedFields = after.ResourceVersion, after.ManagedFields
	same := equality.Semantic.DeepEqual
	return !same(&before, &after) ||
		!same(&old.Spec, &pod.Spec) ||
		!same(old.Status.ResourceClaimStatuses, pod.Status.ResourceClaimStatuses)
}
