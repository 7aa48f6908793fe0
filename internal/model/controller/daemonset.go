package controller

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/daemonset"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// lacksDaemonPod reports whether a DaemonSet would create a pod on a node.
func (m *Manager) lacksDaemonPod(set *daemon.Set, node *v1.Node) bool {
	return set.DeletionTimestamp == nil && set.On(node).Start && m.daemonPodsOn(set, node.Name) == nil
}

func (m *Manager) daemonPodsOn(set *daemon.Set, node string) (pods []*inventory.Pod) {
	self := inventory.Owner{Kind: kinds.DaemonSet, Name: set.Name}
	for _, p := range slices.Concat(m.inv.PodsOn(node), m.inv.PodsOn("")) {
		if p.Namespace == set.Namespace && p.Owner == self && p.Active() && cmp.Or(p.Node, daemon.NodeOf(p.Object())) == node {
			pods = append(pods, p)
		}
	}
	return pods
}

// CreateDaemonPods creates the pods that the DaemonSets would start on new nodes.
func (m *Manager) CreateDaemonPods(nodes []string) {
	for _, ds := range inventory.List[*appsv1.DaemonSet](m.inv, "") {
		set := daemon.NewSet(ds)
		for _, name := range nodes {
			if ds.DeletionTimestamp == nil && set.On(inventory.Get[*v1.Node](m.inv, "", name)).Start {
				m.createDaemonPod(m.daemonMaker(ds, ds), name)
			}
		}
	}
}

// daemonMaker returns a Set whose pods have what admission adds. It works that out once, since a DaemonSet can have a
// pod on every node. The version that those pods were made from is before, which may be nil.
func (m *Manager) daemonMaker(ds *appsv1.DaemonSet, before kinds.Object) *daemon.Set {
	if m.daemonMakers[ds] == nil {
		m.daemonMakers[ds] = daemon.NewSet(ds)
		workload.Inject(m.inv, m.daemonMakers[ds].Prototype(), workload.Active(m.inv, ds), ds, before)
	}
	return m.daemonMakers[ds]
}

func (m *Manager) createDaemonPod(set *daemon.Set, node string) (name string) {
	pod := set.NewPod(node)
	for m.inv.Pod(pod.Namespace, pod.Name) != nil {
		pod.Name += "-new"
	}
	admission.Admit(m.inv, pod)
	m.createPod(workload.Name(set.DaemonSet), pod)
	return pod.Name
}

// syncDaemonPods creates or deletes a DaemonSet's pod on a node, if the change to the node calls for that.
func (m *Manager) syncDaemonPods(set *daemon.Set, before, after *v1.Node) {
	was, is := set.On(before), set.On(after)
	if was.Start != is.Start && m.lacksDaemonPod(set, after) {
		m.createDaemonPod(m.daemonMaker(set.DaemonSet, set.DaemonSet), after.Name)
	}
	if was.Stay && !is.Stay {
		for _, p := range m.daemonPodsOn(set, after.Name) {
			m.scaleDown(p)
		}
	}
}

// A daemonRollout looks at every node in its first step. After that it looks only at the nodes that are being
// updated, and at as many others as could be next, so that the whole rollout costs no more than the nodes do.
type daemonRollout struct {
	*rollout
	set, admitted *daemon.Set
	atOnce        int

	busy, waiting []string            // nodes
	pods          map[string][]string // by node
	createdOn     sets.Set[string]    // a node gets one pod at most, so that a pod that keeps being evicted causes no endless loop
}

func (ro *rollout) startDaemonSet(ds *appsv1.DaemonSet) {
	d := &daemonRollout{
		rollout: ro, set: daemon.NewSet(ds.DeepCopy()), admitted: ro.daemonMaker(ds, ro.Before),
		pods: map[string][]string{}, createdOn: sets.New[string](),
	}
	desired := 0
	for _, node := range inventory.List[*v1.Node](ro.inv, "") {
		d.busy = append(d.busy, node.Name)
		desired += oneIf(d.set.On(node).Start)
	}
	d.resolveLimits(desired)
	if ro.templateChanged {
		d.set.Status.UpdatedNumberScheduled = 0 // it counted the pods of the previous template
	}
	rolls := ro.templateChanged && ds.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
	for _, p := range workload.Active(ro.inv, ds) {
		node := daemon.NodeOf(p.Object())
		d.pods[node] = append(d.pods[node], p.Name)
		if rolls && p.Labels[daemon.GenerationLabel] != ds.Annotations[appsv1.DeprecatedTemplateGeneration] {
			ro.old = append(ro.old, p)
		}
	}
	ro.step = d.step
}

// resolveLimits turns percentages into numbers, which then hold for any part of the nodes.
func (d *daemonRollout) resolveLimits(desired int) {
	spec := &d.set.Spec
	limits := cmp.Or(spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
	surge, _ := intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, desired, true) // 0 if it is not set
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(limits.MaxUnavailable, desired, true)
	spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
		MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable)),
	}
	spec.MinReadySeconds = 0
	d.atOnce = max(1, surge, unavailable)
}

func (d *daemonRollout) step() (progressed bool) {
	next := min(d.atOnce, len(d.waiting))
	nodes, pods := d.lookUp(slices.Concat(d.busy, d.waiting[:next]))
	d.busy, d.waiting = nil, d.waiting[next:]
	for _, step := range daemonset.Decide(d.set, nodes, pods, d.inv.Clock().Now()) {
		for _, deletion := range step.Delete {
			d.delete(deletion.Pod.Name)
			progressed = true
		}
		if step.Create && !d.createdOn.Has(step.Node) {
			name := d.createDaemonPod(d.admitted, step.Node)
			d.noteUpdated(name)
			d.pods[step.Node] = slices.Compact(append(d.pods[step.Node], name))
			d.createdOn.Insert(step.Node)
			progressed = true
		}
		if step.IsWaiting() {
			d.waiting = append(d.waiting, step.Node)
		} else if !step.IsDone() {
			d.busy = append(d.busy, step.Node)
		}
	}
	d.set.Status.UpdatedNumberScheduled = 0 // it is a count of all the nodes
	return progressed
}

// lookUp returns the nodes that still exist, and their pods. A pod that is assumed to be ready gets the condition that says so.
func (d *daemonRollout) lookUp(names []string) (nodes []*v1.Node, pods []*v1.Pod) {
	for _, name := range names {
		node := inventory.Get[*v1.Node](d.inv, "", name)
		if node == nil {
			continue
		}
		nodes = append(nodes, node)
		for _, name := range d.pods[name] {
			p := d.pod(name)
			if p == nil {
				continue
			}
			pod := *p.Object()
			if p.Ready {
				pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
			}
			pods = append(pods, &pod)
		}
	}
	return nodes, pods
}
