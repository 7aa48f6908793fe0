package controller

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// startStandIn acts as an operator whose pods keep their names and claims, like a StatefulSet's, but are named as the
// operator likes. It scales, and then replaces the pods one at a time, each when the last one is ready.
func (ro *rollout) startStandIn(set *appsv1.StatefulSet, pods []*inventory.Pod, want int) {
	surplus := max(0, len(pods)-want)
	ro.deleteAll(pods[:surplus])
	ro.create(want - len(pods))
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return
	}
	ro.old = slices.Clone(pods[surplus:])
	ro.step = func() bool {
		if len(ro.unavailable) > 0 || len(ro.old) == 0 {
			return false
		}
		old := ro.old[0].Object()
		ro.old = ro.old[1:]
		ro.delete(old.Name)
		ro.createPod(workload.Name(set), ro.maker.InPlaceOf(old))
		ro.noteUpdated(old.Name)
		return true
	}
}
