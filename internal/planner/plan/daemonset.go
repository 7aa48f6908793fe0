package plan

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/daemonset"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// startDaemonSet updates all nodes at once, since the pods on one have no bearing on another's room.
func (o *rollout) startDaemonSet(ds *appsv1.DaemonSet) {
	ds = ds.DeepCopy()
	limits, all := cmp.Or(ds.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{}), intstr.FromInt32(MaxPods)
	if surge, _ := intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, 1, true); surge > 0 { // 0 without one
		limits.MaxSurge = &all
	}
	limits.MaxUnavailable, ds.Spec.UpdateStrategy.RollingUpdate, ds.Spec.MinReadySeconds = &all, limits, 0
	if o.changed {
		ds.Status.UpdatedNumberScheduled = 0 // which is of the template before
	}
	set := daemon.NewSet(ds)

	if o.changed && ds.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		for _, p := range workload.Active(o.inv, ds) {
			if !slices.Contains(o.out.AddedNodes, daemon.NodeOf(p.Object())) {
				o.old = append(o.old, p.Name)
			}
		}
	}
	made := map[string]bool{} // by node, so that a pod that something evicts is not made for ever
	o.step = func() (moved bool) {
		for _, step := range daemonset.Decide(set, inventory.List[*v1.Node](o.inv, ""), readyAsAssumed(workload.Active(o.inv, ds)), o.Now) {
			for _, d := range step.Delete {
				o.delete([]string{d.Pod.Name})
				moved = true
			}
			if step.Create && !made[step.Node] {
				pod := set.NewPod(step.Node)
				for o.pod(pod.Name) != nil || slices.Contains(o.old, pod.Name) {
					pod.Name += "-new"
				}
				admission.Admit(o.inv, pod)
				o.add(pod)
				made[step.Node], moved = true, true
			}
		}
		o.old = slices.DeleteFunc(o.old, func(name string) bool { return o.pod(name) == nil })
		return moved
	}
}

// readyAsAssumed states the readiness that [workload.Available] assumes.
func readyAsAssumed(pods []*inventory.Pod) []*v1.Pod {
	objects := inventory.Objects(pods)
	for i, pod := range objects {
		if pod.Status.Conditions == nil && workload.Available(pod) {
			objects[i] = pod.DeepCopy()
			objects[i].Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		}
	}
	return objects
}
