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

// A gangPod is what a [gangCounter] remembers of a pod. The pods of one task and controller have the same value.
type gangPod struct {
	gang.Membership
	controller controllerID
}

// gangPodOf returns nil for a pod that is in no gang.
func gangPodOf(pod *v1.Pod) *gangPod {
	if membership := gang.Of(pod); membership != nil {
		return &gangPod{*membership, controllerOf(pod)}
	}
	return nil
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

// A gangCounter counts the pending pods of each gang, or those that have succeeded.
type gangCounter struct {
	byID   map[PodID]*gangPod
	counts map[gang.ID]map[gangPod]int64
}

func newGangCounter() gangCounter {
	return gangCounter{byID: map[PodID]*gangPod{}, counts: map[gang.ID]map[gangPod]int64{}}
}

func (s gangCounter) total(id gang.ID) (pods int) {
	for _, count := range s.counts[id] {
		pods += int(count)
	}
	return pods
}

// SetSucceeded remembers a pod if it is in a gang and has succeeded, and reports whether it is. This is apart from
// [Cluster.Set] because such pods come from another watch, whose events must not be undone by a late [Cluster.Delete].
func (c *Cluster) SetSucceeded(pod *v1.Pod) bool {
	if pod.Status.Phase != v1.PodSucceeded || gang.Of(pod) == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setGangPod(c.succeededInGangs, IDOf(pod), gangPodOf(pod))
	return true
}

// DeleteSucceeded undoes [Cluster.SetSucceeded].
func (c *Cluster) DeleteSucceeded(id PodID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setGangPod(c.succeededInGangs, id, nil)
}

// setGangPod takes nil for a pod that is no longer to be counted.
func (c *Cluster) setGangPod(s gangCounter, id PodID, p *gangPod) {
	old := s.byID[id]
	if old == p {
		return
	}
	c.onRollback(func() { c.setGangPod(s, id, old) })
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
			s.counts[p.ID] = map[gangPod]int64{}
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
