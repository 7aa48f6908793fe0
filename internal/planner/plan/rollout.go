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

// A rollout is one controller's work on an edit. It knows pods by name, which a displaced pod keeps.
type rollout struct {
	*run
	*edit
	maker      *workload.Maker
	old, fresh []string // the pods that are yet to be replaced, and those of the new template
	down       []string // the fresh ones that are not up
	replaces   bool
	waited     bool
	unready    map[algorithm.PodID]bool
	// step does what can be done before more pods have been placed, and reports whether that was anything.
	step func() bool
}

// startRollouts scales the workloads, and takes the first step of each.
func (r *run) startRollouts(edits []*edit) (rollouts []*rollout) {
	for _, e := range edits {
		o := &rollout{run: r, edit: e, unready: map[algorithm.PodID]bool{}, step: func() bool { return false }}
		if ds, ok := e.after.(*appsv1.DaemonSet); ok {
			o.startDaemonSet(ds)
		} else {
			o.maker = workload.NewMaker(r.inv, e.after, e.before)
			o.start(o.byDispensability(workload.Active(r.inv, e.after)), workload.Replicas(e.after))
		}
		o.replaces = len(o.old) > 0
		o.step()
		rollouts = append(rollouts, o)
	}
	return rollouts
}

func (o *rollout) start(pods []string, want int) {
	switch obj := o.after.(type) {
	case *appsv1.StatefulSet:
		o.startStatefulSet(obj, pods, want)
		return
	case *appsv1.Deployment:
		if obj.Spec.Paused {
			o.maker = o.formerMaker()
		} else if isCurrent := workload.CurrentTest(o.inv, obj, o.before); slices.ContainsFunc(pods, func(name string) bool { return !isCurrent(o.pod(name)) }) {
			o.startDeployment(obj, pods, want, isCurrent)
			return
		}
	case *batchv1.CronJob: // a changed one runs once, beside any run under way
		if o.changed || want != workload.Replicas(o.before) {
			o.create(want)
		}
		return
	}
	o.delete(pods[:max(0, len(pods)-want)])
	o.create(want - len(pods))
}

// formerMaker is for the pods that a pause or a partition holds back.
func (o *rollout) formerMaker() *workload.Maker {
	if o.before == nil || !o.changed {
		return o.maker
	}
	return workload.NewMaker(o.inv, o.before, o.before)
}

func (o *rollout) pod(name string) *inventory.Pod { return o.inv.Pod(o.after.GetNamespace(), name) }

func (o *rollout) create(n int) {
	for range n {
		o.add(o.maker.Next())
	}
}

func (o *rollout) add(pod *v1.Pod) {
	o.inv.Set(pod)
	o.fresh, o.down = append(o.fresh, pod.Name), append(o.down, pod.Name)
}

func (o *rollout) delete(names []string) {
	for _, name := range names {
		if p := o.pod(name); p != nil {
			o.retire(p)
		}
	}
}

func (o *rollout) isUp(name string) bool {
	p := o.pod(name)
	return p != nil && p.Node != "" && !o.unready[p.PodID]
}

func (o *rollout) advance() bool {
	o.down = slices.DeleteFunc(o.down, o.isUp)
	o.waited = o.waited || len(o.down) > 0
	return o.step()
}

// byDispensability orders pods as a ReplicaSet gives them up: unbound, unready, cheap to delete, crowded, young.
func (o *rollout) byDispensability(pods []*inventory.Pod) (names []string) {
	objects, crowd := inventory.Objects(pods), map[string]int{}
	for _, pod := range objects {
		crowd[pod.Spec.NodeName]++
		o.unready[algorithm.IDOf(pod)] = pod.Spec.NodeName != "" && !workload.Available(pod)
	}
	worth := func(pod *v1.Pod) []int {
		cost, _ := strconv.Atoi(pod.Annotations[v1.PodDeletionCost]) // 0 without one
		return []int{min(1, len(pod.Spec.NodeName)), oneIf(workload.Available(pod)), cost, -crowd[pod.Spec.NodeName], -int(pod.CreationTimestamp.Unix())}
	}
	slices.SortStableFunc(objects, func(a, b *v1.Pod) int { return slices.Compare(worth(a), worth(b)) })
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

func (o *rollout) startDeployment(d *appsv1.Deployment, pods []string, want int, isCurrent func(*inventory.Pod) bool) {
	limits, quarter := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{}), intstr.FromString("25%")
	// A limit that no server would accept counts as 0.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxSurge, &quarter), want, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxUnavailable, &quarter), want, false)
	if surge <= 0 {
		unavailable = max(1, unavailable)
	}
	recreates := d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType

	for _, name := range pods { // a rollout may be under way, or this may be a rollback
		if isCurrent(o.pod(name)) {
			o.fresh = append(o.fresh, name)
		} else {
			o.old = append(o.old, name)
		}
	}
	surplus := max(0, len(o.fresh)-want)
	o.delete(o.fresh[:surplus])
	o.fresh = o.fresh[surplus:]
	o.down = slices.DeleteFunc(slices.Clone(o.fresh), o.isUp)
	o.step = func() bool {
		room := min(want+max(0, surge)-len(o.old), want) - len(o.fresh)
		spare := min(len(o.old), len(o.old)+len(o.fresh)-len(o.down)-(want-unavailable))
		if recreates && len(o.old) > 0 {
			room, spare = 0, len(o.old)
		}
		if room > 0 {
			o.create(room)
		} else if spare > 0 {
			o.delete(o.old[:spare])
			o.old = o.old[spare:]
		}
		return room > 0 || spare > 0
	}
}

// startStatefulSet creates all missing pods at once, so that the whole shortfall shows, and replaces the others one by one.
func (o *rollout) startStatefulSet(set *appsv1.StatefulSet, pods []string, want int) {
	former, ordinals := o.formerMaker(), map[string]int{}
	for n := range want {
		name, isHeldBack := workload.PodName(set, n), n < partitionOf(set)
		if ordinals[name] = n; o.pod(name) == nil || !o.pod(name).Active() {
			o.delete([]string{name})
			o.add(map[bool]*workload.Maker{true: former, false: o.maker}[isHeldBack].Nth(n))
		} else if o.changed && set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType && !isHeldBack {
			o.old = append(o.old, name)
		}
	}
	o.delete(slices.DeleteFunc(pods, func(name string) bool { _, wanted := ordinals[name]; return wanted }))
	o.step = func() bool {
		last := len(o.old) - 1
		if last < 0 || len(o.down) > 0 {
			return false
		}
		o.delete(o.old[last:])
		o.add(o.maker.Nth(ordinals[o.old[last]]))
		o.old = o.old[:last]
		return true
	}
}

func partitionOf(set *appsv1.StatefulSet) int {
	return int(ptr.Deref(cmp.Or(set.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0))
}

func (o *rollout) report() {
	if down := len(slices.DeleteFunc(slices.Clone(o.fresh), o.isUp)); o.replaces {
		o.out.Rollouts = append(o.out.Rollouts, Rollout{
			Workload: workload.Name(o.after), Updated: len(o.fresh) - down, Outdated: len(o.old), Stalls: down > 0, Waits: o.waited && down == 0,
		})
	}
}
