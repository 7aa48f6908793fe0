package controller

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// An Edit is a change to one workload, for its controller to act on.
type Edit struct {
	// Before is nil if the workload is new.
	Before, After kinds.Object
}

// A rollout is one controller's work on an edit.
type rollout struct {
	*Manager
	Edit
	templateChanged bool
	maker           *workload.Maker
	// step does what the controller can do until more pods are ready. It reports whether it did anything.
	step func() bool

	// The pods to be deleted are in old. The updated ones go by name, which an evicted pod's replacement keeps.
	old         []*inventory.Pod
	updated     []string
	unavailable []string // the updated pods that are not ready

	isReported bool          // there were old pods at the start
	waited     bool          // an old pod was deleted while an updated one was still unavailable
	obstacle   func() string // says what else holds the controller up, if it is set
}

// Learn works out what the new pods of an edited workload look like. That has to be done while its old pods
// are still there, since they show what admission adds.
func (m *Manager) Learn(e Edit) {
	if ds, ok := e.After.(*appsv1.DaemonSet); ok {
		m.daemonMaker(ds, e.Before)
	} else if m.makers[e.After] == nil {
		m.makers[e.After] = workload.NewMaker(m.inv, e.After, e.Before)
	}
}

// Start scales an edited workload, and takes the first step of its rollout.
func (m *Manager) Start(e Edit) {
	m.Learn(e)
	ro := &rollout{Manager: m, Edit: e, templateChanged: workload.Changed(e.Before, e.After), step: func() bool { return false }}
	if ds, ok := e.After.(*appsv1.DaemonSet); ok {
		ro.startDaemonSet(ds)
	} else {
		ro.maker = m.makers[e.After]
		ro.start(inDeletionOrder(workload.Active(m.inv, e.After)), workload.Replicas(e.After))
	}
	ro.isReported = ro.isReported || len(ro.old) > 0
	ro.step()
	m.rollouts = append(m.rollouts, ro)
}

// CreateFirstPods advances each rollout until it has a pod that waits for the scheduler.
func (m *Manager) CreateFirstPods() {
	for _, ro := range m.rollouts {
		for progressed := true; progressed && len(ro.unavailable) == 0; {
			progressed = ro.advance()
		}
	}
}

// start scales any workload but a DaemonSet to the wanted number of replicas, or sets up its rolling update.
func (ro *rollout) start(pods []*inventory.Pod, want int) {
	switch obj := ro.After.(type) {
	case *appsv1.StatefulSet:
		if kinds.IsStandIn(obj) {
			ro.startStandIn(obj, pods, want)
		} else {
			ro.startStatefulSet(obj, pods, want)
		}
		return
	case *appsv1.Deployment:
		if obj.Spec.Paused {
			ro.maker = ro.formerMaker()
			break
		}
		isCurrent := workload.CurrentTest(ro.inv, obj, ro.Before)
		if slices.ContainsFunc(pods, func(p *inventory.Pod) bool { return !isCurrent(p) }) {
			ro.startDeployment(obj, pods, want, isCurrent)
			return
		}
	case *batchv1.Job:
		if ro.templateChanged || admission.IsHook(obj) { // so it has been deleted, and created again
			ro.deleteAll(pods)
			pods = nil
		}
	case *batchv1.CronJob: // a changed CronJob runs once, in addition to any Job that is running
		if ro.templateChanged || want != workload.Replicas(ro.Before) {
			ro.create(want)
		}
		return
	}
	ro.deleteAll(pods[:max(0, len(pods)-want)])
	ro.create(want - len(pods))
}

// formerMaker makes pods from the previous template, for a paused Deployment or the ordinals below a StatefulSet's partition.
func (ro *rollout) formerMaker() *workload.Maker {
	if ro.Before == nil || !ro.templateChanged {
		return ro.maker
	}
	return workload.NewMaker(ro.inv, ro.Before, ro.Before)
}

func (ro *rollout) pod(name string) *inventory.Pod { return ro.inv.Pod(ro.After.GetNamespace(), name) }

func (ro *rollout) create(n int) {
	for range n {
		pod := ro.maker.Next()
		ro.createPod(workload.Name(ro.After), pod)
		ro.noteUpdated(pod.Name)
	}
}

func (ro *rollout) noteUpdated(name string) {
	ro.updated = append(ro.updated, name)
	ro.unavailable = append(ro.unavailable, name)
}

// delete deletes the pod that has a name, or stops wanting it if it has yet to be created.
func (ro *rollout) delete(name string) {
	if p := ro.pod(name); p != nil {
		ro.scaleDown(p)
	} else {
		ro.cancel(ro.After.GetNamespace(), name)
	}
}

func (ro *rollout) deleteAll(pods []*inventory.Pod) {
	for _, p := range pods {
		ro.delete(p.Name)
	}
}

func (ro *rollout) isAvailable(name string) bool {
	p := ro.pod(name)
	return p != nil && p.Ready && !p.Terminating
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

// inDeletionOrder sorts pods in the order in which a ReplicaSet scales down: unbound pods first, then
// unready ones, then by lowest deletion cost, most replicas on the node, and youngest.
func inDeletionOrder(pods []*inventory.Pod) []*inventory.Pod {
	perNode := map[string]int{}
	for _, p := range pods {
		perNode[p.Node]++
	}
	ranks := map[*inventory.Pod][]int{}
	for _, p := range pods {
		pod := p.Object()
		cost, _ := strconv.Atoi(pod.Annotations[v1.PodDeletionCost]) // 0 without one
		ranks[p] = []int{oneIf(p.Node != ""), oneIf(p.Ready), cost, -perNode[p.Node], -int(pod.CreationTimestamp.Unix())}
	}
	slices.SortStableFunc(pods, func(a, b *inventory.Pod) int { return slices.Compare(ranks[a], ranks[b]) })
	return pods
}

func (ro *rollout) outcome() Rollout {
	out := Rollout{Workload: workload.Name(ro.After), Outdated: len(ro.old)}
	if kinds.Of(ro.After) == kinds.DaemonSet || kinds.Of(ro.After) == kinds.StatefulSet { // whose steps leave the deleted pods in old
		out.Outdated = len(slices.DeleteFunc(slices.Clone(ro.old), ro.isGone))
	}
	for _, name := range ro.updated {
		out.Updated += oneIf(ro.isAvailable(name))
	}
	// An updated pod that is disrupted after it was ready is no fault of the rollout.
	switch {
	case len(ro.unavailable) > 0:
		out.Why = ro.whyUnavailable(ro.After.GetNamespace(), ro.unavailable[0])
	case ro.obstacle != nil:
		out.Why = ro.obstacle()
	}
	if out.Why == "" && out.Outdated > 0 {
		out.Why = "too many of its pods are not ready"
	}
	out.Stalls = out.Why != ""
	out.Waits = ro.waited && !out.Stalls
	return out
}

func (ro *rollout) isGone(old *inventory.Pod) bool {
	p := ro.pod(old.Name)
	return p == nil || p.UID != old.UID
}

// whyUnavailable returns a clause about a pod that is not ready, or that does not exist.
func (m *Manager) whyUnavailable(namespace, name string) string {
	p := m.inv.Pod(namespace, name)
	if p == nil {
		b := m.backlogWith(namespace, name)
		switch {
		case b == nil:
			return ""
		case b.isRefused:
			return name + " is refused: " + b.why
		}
		return b.why
	}
	switch {
	case p.Terminating:
		return name + " is still terminating"
	case p.Node == "":
		return name + " does not fit"
	case m.whyNotStarted(p) != "":
		return name + " cannot start: " + m.whyNotStarted(p)
	}
	return name + " is not ready"
}
