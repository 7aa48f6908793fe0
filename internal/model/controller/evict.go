package controller

import (
	"cmp"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// Evict is [Manager.DeleteAndReplace] for a pod that has to leave its node, and logs that.
func (m *Manager) Evict(p *inventory.Pod) {
	if p.Active() {
		evicted := departure(p)
		evicted.EmptyDirs = EmptyDirs(p)
		m.log.Evicted = append(m.log.Evicted, evicted)
	}
	m.DeleteAndReplace(p)
}

// DeleteAndReplace deletes a pod. If its controller replaces it, the new pod has the same name.
func (m *Manager) DeleteAndReplace(p *inventory.Pod) {
	m.DeletePod(p.Object())
	switch {
	case p.Active() && p.Owner.Kind == "":
		m.log.Lost = append(m.log.Lost, departure(p))
	case p.Active() && p.Owner.Kind == kinds.Job:
		m.retryJob(p)
	case m.comesBack(p):
		m.replace(p, true)
	}
}

// Unschedule takes a pod off its node, as if it had never been placed. No Job counts that, and no StatefulSet waits.
func (m *Manager) Unschedule(p *inventory.Pod) {
	m.DeletePod(p.Object())
	m.replace(p, false)
}

// FinishTerminating removes the bound pods that are being deleted, except those that are overdue.
func (m *Manager) FinishTerminating() {
	for _, p := range m.inv.Pods("", func(p *inventory.Pod) bool { return p.Node != "" && p.Terminating }) {
		if !m.IsOverdue(p) {
			m.DeleteAndReplace(p)
		}
	}
}

// IsOverdue reports whether a pod should have gone over a minute ago, and so may never go.
func (m *Manager) IsOverdue(p *inventory.Pod) bool {
	return p.Terminating && m.inv.Clock().Since(p.Object().DeletionTimestamp.Time) >= time.Minute
}

// comesBack reports whether a pod is replaced now that it has gone. Most controllers replace a pod as soon as it starts
// to terminate, but a StatefulSet or a DaemonSet waits until it has gone.
func (m *Manager) comesBack(p *inventory.Pod) bool {
	switch owner := m.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name).(type) {
	case *appsv1.StatefulSet:
		n, ok := workload.Position(owner, p.Name)
		return owner.DeletionTimestamp == nil && (!ok || n < workload.Replicas(owner))
	case *appsv1.DaemonSet:
		node := inventory.Get[*v1.Node](m.inv, "", p.Node)
		return p.Active() || node != nil && m.lacksDaemonPod(daemon.NewSet(owner), node)
	}
	return p.Active()
}

func (m *Manager) replace(p *inventory.Pod, inOrder bool) {
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
	m.origins[name] = cmp.Or(m.origins[name], p.Node)
	w := &wantedPod{name: p.Name, make: func() *v1.Pod { return m.replacementFor(p) }}
	if set, ok := m.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name).(*appsv1.StatefulSet); ok {
		w.position, _ = workload.Position(set, p.Name)
		w.isOrdered = inOrder && isOrdered(set)
	}
	m.want(ownerKey{p.Namespace, p.Owner}, workload.Of(p), w)
}

// replacementFor returns the pod that a controller would create in place of p. That is a copy of the old pod, so that
// it keeps what webhooks added, unless it belongs to a StatefulSet whose template may have changed since.
func (m *Manager) replacementFor(p *inventory.Pod) *v1.Pod {
	if maker := cmp.Or(m.earlier, m).standIns[types.NamespacedName{Namespace: p.Namespace, Name: p.Name}]; maker != nil {
		return maker.InPlaceOf(p.Object())
	}
	owner := m.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name)
	if set, ok := owner.(*appsv1.StatefulSet); ok && set.Spec.Template.Spec.Containers != nil && !kinds.IsStandIn(set) {
		isStale := set.Status.UpdateRevision == "" || workload.IsOutdated(set, p)
		if n, ok := workload.Position(set, p.Name); ok && isStale && n >= partitionOf(set) {
			return m.makerOf(set).Nth(n)
		}
	}
	old := p.Object()
	pod := workload.Unbound(old)
	template := kinds.TemplateOf(owner)
	if p.IsDaemonOrStatic() || template != nil && template.Spec.NodeName != "" {
		daemon.Pin(pod, p.Node)
	}
	if m.inv.Server != nil && isOfTemplate(p, owner) {
		pod = m.makerOf(owner).InPlaceOf(old) // the server may admit it differently by now
	} else {
		workload.Renew(m.inv, pod)
	}
	if p.Active() && !p.Ready && old.Status.Phase == v1.PodRunning && m.isHealthy(p.Node) {
		m.crashing.Insert(algorithm.IDOf(pod))
	}
	return pod
}

// isOfTemplate reports whether a pod's replacement is made from the present template of its controller, which may be nil.
func isOfTemplate(p *inventory.Pod, owner kinds.Object) bool {
	if set, ok := owner.(*appsv1.StatefulSet); ok && workload.IsOutdated(set, p) {
		return false
	}
	template := kinds.TemplateOf(owner)
	return template != nil && template.Spec.Containers != nil && !p.IsDaemonOrStatic()
}

func (m *Manager) makerOf(obj kinds.Object) *workload.Maker {
	if m.earlier != nil && m.earlier.makers[obj] != nil {
		return m.earlier.makers[obj]
	}
	if m.makers[obj] == nil {
		m.makers[obj] = workload.NewMaker(m.inv, obj, obj)
	}
	return m.makers[obj]
}
