package extender

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// observe ends a pod's hold once the watch shows what became of its attempt.
func (g *gate) observe(pod *v1.Pod) {
	bound := pod.Spec.NodeName != ""
	if engine.Finished(pod) || !bound && pod.DeletionTimestamp != nil {
		g.observeEnd(pod)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	id := algorithm.IDOf(pod)
	h := g.holds[id]
	if bound {
		g.cluster.Set(pod)
		if h != nil {
			g.noteBound(h)
		}
		if delete(g.assumed, id); h != nil && !g.cluster.HasNode(pod.Spec.NodeName) {
			h.boundTo = pod.Spec.NodeName
		} else {
			g.release(id)
		}
		return
	}
	if pod.Status.NominatedNodeName != "" || kube.Unscheduled(pod) != nil {
		g.cluster.Nominate(pod, pod.Status.NominatedNodeName)
		g.refused.Remove(id)
	}
	switch {
	case h == nil || !h.isNewlyUnscheduled(pod):
	case h.markDue:
		h.markDue, h.version, h.condition = false, pod.ResourceVersion, kube.Unscheduled(pod).DeepCopy()
	default:
		g.release(id)
	}
}

func (g *gate) observeNode(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, h := range g.holds {
		if h.boundTo == name {
			g.release(id)
		}
	}
}

// observeEnd takes a pod that will never hold room again.
func (g *gate) observeEnd(pod *v1.Pod) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := algorithm.IDOf(pod)
	g.cluster.Delete(pod)
	delete(g.assumed, id)
	g.release(id)
	if id.UID != "" { // without one, a namesake would be taken for it
		g.ended.Add(id, nil)
	}
}

// isNewlyUnscheduled tells the failure of the attempt that is held from that of an earlier one.
func (h *hold) isNewlyUnscheduled(pod *v1.Pod) bool {
	if order, err := resourceversion.CompareResourceVersion(pod.ResourceVersion, h.version); err == nil && order <= 0 {
		return false
	}
	condition := kube.Unscheduled(pod)
	return condition != nil && !equality.Semantic.DeepEqual(condition, h.condition)
}
