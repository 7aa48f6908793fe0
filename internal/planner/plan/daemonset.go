package plan

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/daemonset"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// startDaemonSet updates all nodes at once. That gives the same result as a gradual
// rollout, since the pods on one node do not affect the room on another.
func (ro *rollout) startDaemonSet(ds *appsv1.DaemonSet) {
	ds = withoutRolloutLimits(ds)
	if ro.templateChanged {
		ds.Status.UpdatedNumberScheduled = 0 // it counted the pods of the previous template
	}
	if ro.templateChanged && ds.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		for _, p := range workload.Active(ro.inv, ds) {
			if !slices.Contains(ro.out.AddedNodes, daemon.NodeOf(p.Object())) {
				ro.old = append(ro.old, p.Name)
			}
		}
	}
	set := daemon.NewSet(ds)
	createdOn := sets.New[string]()
	ro.step = func() bool { return ro.stepDaemonSet(ds, set, createdOn) }
}

// withoutRolloutLimits returns a copy of a DaemonSet that may update every node at the same time.
func withoutRolloutLimits(ds *appsv1.DaemonSet) *appsv1.DaemonSet {
	ds = ds.DeepCopy()
	all := intstr.FromInt32(MaxPods)
	limits := cmp.Or(ds.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
	if surge, _ := intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, 1, true); surge > 0 { // 0 if it is not set
		limits.MaxSurge = &all
	}
	limits.MaxUnavailable = &all
	ds.Spec.UpdateStrategy.RollingUpdate = limits
	ds.Spec.MinReadySeconds = 0
	return ds
}

// stepDaemonSet does one sync of the controller. It creates at most one pod on each node in the whole
// rollout, and records the node in createdOn, so that a pod that keeps being evicted cannot cause an endless loop.
func (ro *rollout) stepDaemonSet(ds *appsv1.DaemonSet, set *daemon.Set, createdOn sets.Set[string]) (progressed bool) {
	nodes := inventory.List[*v1.Node](ro.inv, "")
	pods := readyAsAssumed(workload.Active(ro.inv, ds))
	for _, step := range daemonset.Decide(set, nodes, pods, ro.Now) {
		for _, d := range step.Delete {
			ro.delete([]string{d.Pod.Name})
			progressed = true
		}
		if step.Create && !createdOn.Has(step.Node) {
			pod := set.NewPod(step.Node)
			for ro.pod(pod.Name) != nil || slices.Contains(ro.old, pod.Name) {
				pod.Name += "-new"
			}
			admission.Admit(ro.inv, pod)
			ro.add(pod)
			createdOn.Insert(step.Node)
			progressed = true
		}
	}
	ro.old = slices.DeleteFunc(ro.old, func(name string) bool { return ro.pod(name) == nil })
	return progressed
}

// readyAsAssumed returns the pods, with a Ready condition added to those that [workload.Available] assumes to be ready.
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
