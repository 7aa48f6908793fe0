package controller

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// Bind records that the scheduler has given a pod a node. The pod is ready at once, unless something keeps it from starting.
func (m *Manager) Bind(pod *v1.Pod, node string) {
	p := *m.inv.Pod(pod.Namespace, pod.Name)
	p.Node = node
	if !m.start(&p) {
		m.inv.SetStatus(algorithm.IDOf(pod), node, v1.PodPending, false)
		m.starting = append(m.starting, pod)
	}
}

func (m *Manager) start(p *inventory.Pod) (started bool) {
	if m.whyNotStarted(p) != "" {
		return false
	}
	m.inv.SetStatus(p.PodID, p.Node, v1.PodRunning, !m.crashing.Has(p.PodID))
	return true
}

// startPods tries again to start the pods that could not, and reports whether any has.
func (m *Manager) startPods() (started bool) {
	var waiting []*v1.Pod
	for _, pod := range m.starting {
		p := m.inv.Current(algorithm.IDOf(pod))
		switch {
		case p == nil:
		case m.start(p):
			started = true
		default:
			waiting = append(waiting, pod)
		}
	}
	m.starting = waiting
	return started
}

func (m *Manager) whyNotStarted(p *inventory.Pod) string {
	if !m.isHealthy(p.Node) {
		return "its node is unreachable"
	}
	for _, claim := range p.Claims {
		if m.storage.unprovisioned.Has(types.NamespacedName{Namespace: p.Namespace, Name: claim}) {
			return fmt.Sprintf("there is no storage left for its claim %s, once its other claims have volumes", claim)
		}
		if node := m.attachedElsewhere(p, claim); node != "" {
			return fmt.Sprintf("the volume of its claim %s attaches to one node at a time, and is in use on %s", claim, node)
		}
	}
	return ""
}

func (m *Manager) isHealthy(name string) bool {
	node := inventory.Get[*v1.Node](m.inv, "", name)
	return node == nil || !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnreachable })
}
