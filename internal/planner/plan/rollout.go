package plan

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A rollout simulates one controller's work on an edit. It tracks pods by name, because an evicted pod's replacement has the same name.
type rollout struct {
	*run
	*edit
	maker       *workload.Maker
	old         []string                 // the pods that are yet to be replaced
	updated     []string                 // the pods of the new template
	unavailable []string                 // the updated pods that are not available
	replaces    bool                     // there were old pods at the start
	waited      bool                     // an old pod was deleted while an updated one was still unavailable
	unready     map[algorithm.PodID]bool // the pods that are bound but not ready in the input
	// step does what the controller can do until more pods are placed. It reports whether it did anything.
	step func() bool
}

// startRollouts scales the workloads, and takes the first step of each.
func (r *run) startRollouts(edits []*edit) (rollouts []*rollout) {
	for _, e := range edits {
		ro := &rollout{run: r, edit: e, unready: map[algorithm.PodID]bool{}, step: func() bool { return false }}
		if ds, ok := e.after.(*appsv1.DaemonSet); ok {
			ro.startDaemonSet(ds)
		} else {
			ro.maker = workload.NewMaker(r.inv, e.after, e.before)
			pods := ro.inDeletionOrder(workload.Active(r.inv, e.after))
			ro.start(pods, workload.Replicas(e.after))
		}
		ro.replaces = len(ro.old) > 0
		ro.step()
		rollouts = append(rollouts, ro)
	}
	return rollouts
}

// start scales any workload but a DaemonSet to the wanted number of replicas, or sets up its rolling update.
func (ro *rollout) start(pods []string, want int) {
	switch obj := ro.after.(type) {
	case *appsv1.StatefulSet:
		ro.startStatefulSet(obj, pods, want)
		return
	case *appsv1.Deployment:
		if obj.Spec.Paused {
			ro.maker = ro.formerMaker()
			break
		}
		isCurrent := workload.CurrentTest(ro.inv, obj, ro.before)
		if slices.ContainsFunc(pods, func(name string) bool { return !isCurrent(ro.pod(name)) }) {
			ro.startDeployment(obj, pods, want, isCurrent)
			return
		}
	case *batchv1.CronJob: // a changed CronJob runs once, in addition to any Job that is running
		if ro.templateChanged || want != workload.Replicas(ro.before) {
			ro.create(want)
		}
		return
	}
	ro.delete(pods[:max(0, len(pods)-want)])
	ro.create(want - len(pods))
}

// formerMaker makes pods from the previous template, for a paused Deployment or the ordinals below a StatefulSet's partition.
func (ro *rollout) formerMaker() *workload.Maker {
	if ro.before == nil || !ro.templateChanged {
		return ro.maker
	}
	return workload.NewMaker(ro.inv, ro.before, ro.before)
}

func (ro *rollout) pod(name string) *inventory.Pod { return ro.inv.Pod(ro.after.GetNamespace(), name) }

func (ro *rollout) create(n int) {
	for range n {
		ro.add(ro.maker.Next())
	}
}

func (ro *rollout) add(pod *v1.Pod) {
	ro.inv.Set(pod)
	ro.updated = append(ro.updated, pod.Name)
	ro.unavailable = append(ro.unavailable, pod.Name)
}

func (ro *rollout) delete(names []string) {
	for _, name := range names {
		if p := ro.pod(name); p != nil {
			ro.scaleDown(p)
		}
	}
}

func (ro *rollout) isAvailable(name string) bool {
	p := ro.pod(name)
	return p != nil && p.Node != "" && !ro.unready[p.PodID]
}

// advance takes the next step after a turn of the scheduler, and reports whether it did anything.
func (ro *rollout) advance() bool {
	ro.unavailable = slices.DeleteFunc(ro.unavailable, ro.isAvailable)
	isWaiting, old := len(ro.unavailable) > 0, len(ro.old)
	progressed := ro.step()
	if isWaiting && len(ro.old) < old {
		ro.waited = true
	}
	return progressed
}

// inDeletionOrder returns the pods' names in the order in which a ReplicaSet scales down: unbound pods first, then
// unready ones, then by lowest deletion cost, most replicas on the node, and youngest. It also fills ro.unready.
func (ro *rollout) inDeletionOrder(pods []*inventory.Pod) (names []string) {
	objects := inventory.Objects(pods)
	perNode := map[string]int{}
	for _, pod := range objects {
		perNode[pod.Spec.NodeName]++
		ro.unready[algorithm.IDOf(pod)] = pod.Spec.NodeName != "" && !workload.Available(pod)
	}
	rank := func(pod *v1.Pod) []int {
		cost, _ := strconv.Atoi(pod.Annotations[v1.PodDeletionCost]) // 0 without one
		isBound := pod.Spec.NodeName != ""
		created := int(pod.CreationTimestamp.Unix())
		return []int{oneIf(isBound), oneIf(workload.Available(pod)), cost, -perNode[pod.Spec.NodeName], -created}
	}
	slices.SortStableFunc(objects, func(a, b *v1.Pod) int { return slices.Compare(rank(a), rank(b)) })
	for _, pod := range objects {
		names = append(names, pod.Name)
	}
	return names
}

func oneIf(ok bool) int {
	if ok {
		return 1
	}
	return 0
}

func (ro *rollout) startDeployment(d *appsv1.Deployment, pods []string, want int, isCurrent func(*inventory.Pod) bool) {
	limits := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	quarter := intstr.FromString("25%")
	// A limit that no server would accept counts as 0.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxSurge, &quarter), want, true)
	maxUnavailable, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxUnavailable, &quarter), want, false)
	if surge <= 0 {
		maxUnavailable = max(1, maxUnavailable)
	}
	recreates := d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType

	for _, name := range pods { // a rollout may be under way, or this may be a rollback
		if isCurrent(ro.pod(name)) {
			ro.updated = append(ro.updated, name)
		} else {
			ro.old = append(ro.old, name)
		}
	}
	surplus := max(0, len(ro.updated)-want)
	ro.delete(ro.updated[:surplus])
	ro.updated = ro.updated[surplus:]
	ro.unavailable = slices.DeleteFunc(slices.Clone(ro.updated), ro.isAvailable)
	ro.step = func() bool {
		toCreate := min(want+max(0, surge)-len(ro.old), want) - len(ro.updated)
		available := len(ro.old) + len(ro.updated) - len(ro.unavailable)
		toDelete := min(len(ro.old), available-(want-maxUnavailable))
		if recreates && len(ro.old) > 0 {
			toCreate, toDelete = 0, len(ro.old)
		}
		if toCreate > 0 {
			ro.create(toCreate)
		} else if toDelete > 0 {
			ro.delete(ro.old[:toDelete])
			ro.old = ro.old[toDelete:]
		}
		return toCreate > 0 || toDelete > 0
	}
}

// startStatefulSet creates all missing pods at once, so that the whole shortfall shows, and replaces the others one by one.
func (ro *rollout) startStatefulSet(set *appsv1.StatefulSet, pods []string, want int) {
	former := ro.formerMaker()
	rolls := ro.templateChanged && set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	ordinals := map[string]int{}
	for n := range want {
		name := workload.PodName(set, n)
		ordinals[name] = n
		isHeldBack := n < partitionOf(set)
		if p := ro.pod(name); p != nil && p.Active() {
			if rolls && !isHeldBack {
				ro.old = append(ro.old, name)
			}
			continue
		}
		ro.delete([]string{name})
		if isHeldBack {
			ro.add(former.Nth(n))
		} else {
			ro.add(ro.maker.Nth(n))
		}
	}
	surplus := slices.DeleteFunc(pods, func(name string) bool {
		_, wanted := ordinals[name]
		return wanted
	})
	ro.delete(surplus)
	ro.step = func() bool {
		last := len(ro.old) - 1
		if last < 0 || len(ro.unavailable) > 0 {
			return false
		}
		ro.delete(ro.old[last:])
		ro.add(ro.maker.Nth(ordinals[ro.old[last]]))
		ro.old = ro.old[:last]
		return true
	}
}

func partitionOf(set *appsv1.StatefulSet) int {
	update := cmp.Or(set.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
	return int(ptr.Deref(update.Partition, 0))
}

// report adds the rollout to the result, unless it had no pods to replace.
func (ro *rollout) report() {
	if !ro.replaces {
		return
	}
	unavailable := len(slices.DeleteFunc(slices.Clone(ro.updated), ro.isAvailable))
	ro.out.Rollouts = append(ro.out.Rollouts, Rollout{
		Workload: workload.Name(ro.after),
		Updated:  len(ro.updated) - unavailable,
		Outdated: len(ro.old),
		Stalls:   unavailable > 0,
		Waits:    ro.waited && unavailable == 0,
	})
}
