package scheduler

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// Set takes an object that was added or updated, from any watch but that of unassigned pods.
func (s *Scheduler) Set(obj metav1.Object) { s.observed(obj, s.cluster.Set(obj)) }

// Delete takes an object that left one of those watches.
func (s *Scheduler) Delete(obj metav1.Object) { s.observed(obj, s.cluster.Delete(obj)) }

func (s *Scheduler) observed(obj metav1.Object, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod, ok := obj.(*v1.Pod); ok && (pod.Spec.NodeName != "" || changed) {
		s.drop(algorithm.IDOf(pod))
	}
	if changed {
		s.noteChange()
	}
}

// SetUnassigned takes a pod that was added or updated on the watch of unassigned
// pods. That watch and the other have no order between them, so the pod may be
// known as bound already.
func (s *Scheduler) SetUnassigned(pod *v1.Pod) {
	if pod.Spec.SchedulerName != s.config.Name || pod.Spec.NodeName != "" || algorithm.Finished(pod) {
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
		e = &entry{id: id, pod: pod, state: gated, told: statusOf(pod)}
		s.entries[id] = e
	}
	s.update(e, pod)
	if e.state == gated && len(pod.Spec.SchedulingGates) == 0 || e.state == parked && e.edited {
		s.enqueue(e)
	}
}

// DeleteUnassigned takes a pod that left the watch of unassigned pods. Being
// bound and being deleted look the same there, so any room it holds stays until
// the other watch, or a read, tells which it was.
func (s *Scheduler) DeleteUnassigned(id algorithm.PodID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil && e.node != "" {
		s.readWithin(e, confirmationWait)
	} else {
		s.drop(id)
	}
}

func (s *Scheduler) enqueue(e *entry) {
	s.queue.sendToBack(e)
	s.move(e, queued)
}

// update stores a newer version of the pod, and notes whether someone edited it.
// Changes of status, the scheduler's own among them, are not edits.
func (s *Scheduler) update(e *entry, pod *v1.Pod) {
	old := e.pod
	e.pod = pod
	if old == pod {
		return
	}
	before, after := old.ObjectMeta, pod.ObjectMeta
	before.ResourceVersion, before.ManagedFields = after.ResourceVersion, after.ManagedFields
	if !equality.Semantic.DeepEqual(&before, &after) || !equality.Semantic.DeepEqual(&old.Spec, &pod.Spec) {
		e.edited, e.likeness = true, nil
	}
}
