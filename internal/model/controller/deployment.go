package controller

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

func (ro *rollout) startDeployment(d *appsv1.Deployment, pods []*inventory.Pod, want int, isCurrent func(*inventory.Pod) bool) {
	limits := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	quarter := intstr.FromString("25%")
	// A limit that no server would accept counts as 0.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxSurge, &quarter), want, true)
	maxUnavailable, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxUnavailable, &quarter), want, false)
	if surge <= 0 {
		maxUnavailable = max(1, maxUnavailable)
	}
	recreates := d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
	keepsOld := d.Annotations[kinds.KeepsOldPods] != ""

	// A rollout may be under way, or this may be a rollback.
	ro.old = slices.DeleteFunc(slices.Clone(pods), isCurrent)
	current := slices.DeleteFunc(pods, func(p *inventory.Pod) bool { return !isCurrent(p) })
	surplus := max(0, len(current)-want)
	ro.deleteAll(current[:surplus])
	for _, p := range current[surplus:] {
		ro.noteUpdated(p.Name)
	}
	ro.unavailable = slices.DeleteFunc(ro.unavailable, ro.isAvailable)
	unready := len(slices.DeleteFunc(slices.Clone(ro.old), func(p *inventory.Pod) bool { return p.Ready }))
	if len(current) == 0 && !recreates {
		ro.old = slices.Insert(ro.old, unready, ro.scaleUpOld(want)...)
	}
	if ro.Random != nil { // a ReplicaSet chooses among its ready pods by their ages, and by where other pods are at the time
		ready := ro.old[unready:]
		ro.Random.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
	}

	ro.step = func() bool {
		toCreate := min(want+max(0, surge)-len(ro.old), want) - len(ro.updated)
		available := len(ro.old) + len(ro.updated) - len(ro.unavailable)
		toDelete := min(len(ro.old), available-(want-maxUnavailable))
		if recreates && len(ro.old) > 0 {
			toCreate, toDelete = 0, len(ro.old)
		}
		if keepsOld && len(ro.updated)-len(ro.unavailable) < want {
			toDelete = 0
		}
		if toCreate > 0 {
			ro.create(toCreate)
		} else if toDelete > 0 {
			ro.deleteAll(ro.old[:toDelete])
			ro.old = ro.old[toDelete:]
		}
		return toCreate > 0 || toDelete > 0
	}
}

// scaleUpOld returns new pods of the old template. If the replicas change along with
// the template, the controller scales the old ReplicaSet first, and only then starts to roll.
func (ro *rollout) scaleUpOld(want int) (created []*inventory.Pod) {
	if ro.Before == nil || !ro.templateChanged || want <= workload.Replicas(ro.Before) {
		return nil
	}
	former := ro.formerMaker()
	for range want - len(ro.old) {
		pod := former.Next()
		if ro.Accept(nil, pod) != "" {
			break
		}
		ro.inv.Set(pod)
		created = append(created, ro.pod(pod.Name))
	}
	ro.maker.ContinueAfter(former)
	return created
}
