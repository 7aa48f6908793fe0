package engine

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A pod that has succeeded is not replaced. So if a Job's last worker has to be
// run again, its gang will never have its minimum of pods, and must not wait for that.

// LastPodsWait is how long such a gang waits all the same, since its controller may be creating a whole new set of pods.
const LastPodsWait = 10 * time.Second

// A succeededPod is what matters of a gang's pod that has succeeded. Replicas have equal ones.
type succeededPod struct {
	gang.Membership
	controller controllerID
	scheduler  string
}

// A controllerID has a name too, because objects in files may have no UID. It is zero for a pod without a controller.
type controllerID struct {
	name string
	uid  types.UID
}

func controllerOf(pod *v1.Pod) controllerID {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return controllerID{ref.Name, ref.UID}
	}
	return controllerID{}
}

type succeededPods struct {
	byID   map[PodID]*succeededPod
	counts map[gang.ID]map[succeededPod]int64
}

// SetSucceeded remembers a pod if it is in a gang and has succeeded, and reports whether it is. This is apart from
// [Cluster.Set] because such pods come from another watch, whose events must not be undone by a late [Cluster.Delete].
func (c *Cluster) SetSucceeded(pod *v1.Pod) bool {
	if pod.Status.Phase != v1.PodSucceeded || gang.Of(pod) == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setSucceeded(IDOf(pod), &succeededPod{*gang.Of(pod), controllerOf(pod), pod.Spec.SchedulerName})
	return true
}

// DeleteSucceeded undoes [Cluster.SetSucceeded].
func (c *Cluster) DeleteSucceeded(id PodID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setSucceeded(id, nil)
}

func (c *Cluster) setSucceeded(id PodID, p *succeededPod) {
	s := &c.succeeded
	old := s.byID[id]
	if old == p {
		return
	}
	c.onRollback(func() { c.setSucceeded(id, old) })
	if old != nil {
		delete(s.byID, id)
		addTo(s.counts[old.ID], *old, -1)
		if len(s.counts[old.ID]) == 0 {
			delete(s.counts, old.ID)
		}
	}
	if p != nil {
		s.byID[id] = p
		if s.counts[p.ID] == nil {
			s.counts[p.ID] = map[succeededPod]int64{}
		}
		addTo(s.counts[p.ID], *p, +1)
	}
}

// HaveOthersSucceeded reports whether the pods that are present would be enough with those that have succeeded. Only the
// siblings of the given pods count, since any others are from an earlier job that used the same PodGroup.
func (s GangState) HaveOthersSucceeded(present gang.Census, pods []*v1.Pod) bool {
	all := maps.Clone(present)
	for p, count := range s.succeeded {
		isSibling := func(pod *v1.Pod) bool { return controllerOf(pod) == p.controller }
		if p.controller != (controllerID{}) && slices.ContainsFunc(pods, isSibling) {
			all[p.Task] += int(count)
		}
	}
	return s.Lacking(all) == 0
}
