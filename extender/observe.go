package extender

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// observe untracks a pod once the watch shows what became of its attempt.
func (t *podTracker) observe(pod *v1.Pod) {
	bound := pod.Spec.NodeName != ""
	if engine.Finished(pod) || (!bound && pod.DeletionTimestamp != nil) {
		t.observeEnd(pod)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	id := algorithm.IDOf(pod)
	p := t.inFlight[id]
	t.cluster.Set(pod)
	if bound {
		if p != nil {
			t.noteBound(p)
		}
		delete(t.assumed, id)
		if p != nil && !t.cluster.HasNode(pod.Spec.NodeName) {
			p.boundTo = pod.Spec.NodeName
		} else {
			t.untrack(id)
		}
		return
	}
	if pod.Status.NominatedNodeName != "" || kube.Unscheduled(pod) != nil {
		t.cluster.Nominate(pod, pod.Status.NominatedNodeName)
		t.refused.Remove(id)
	}
	switch {
	case p == nil || !p.isNewlyUnscheduled(pod):
	case p.conditionDue:
		p.conditionDue = false
		p.version = pod.ResourceVersion
		p.condition = kube.Unscheduled(pod).DeepCopy()
	default:
		t.untrack(id)
	}
}

// observeNode untracks the pods that were bound to a node before the cluster had it.
func (t *podTracker) observeNode(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, p := range t.inFlight {
		if p.boundTo == name {
			t.untrack(id)
		}
	}
}

// observeEnd takes a pod that will never hold room again.
func (t *podTracker) observeEnd(pod *v1.Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := algorithm.IDOf(pod)
	t.cluster.Delete(pod)
	delete(t.assumed, id)
	t.untrack(id)
	if id.UID != "" { // without one, a new pod of the same name would be taken for it
		t.ended.Add(id, nil)
	}
}

// isNewlyUnscheduled reports whether the pod's condition is from the attempt in flight, and not from an earlier one.
func (p *inFlightPod) isNewlyUnscheduled(pod *v1.Pod) bool {
	if order, err := resourceversion.CompareResourceVersion(pod.ResourceVersion, p.version); err == nil && order <= 0 {
		return false
	}
	condition := kube.Unscheduled(pod)
	return condition != nil && !equality.Semantic.DeepEqual(condition, p.condition)
}
