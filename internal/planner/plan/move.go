package plan

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// WithoutPreemption returns a planner whose scheduler evicts no pod, and that reports no progress.
func (p Planner) WithoutPreemption() Planner {
	profileOf, copies := p.ProfileOf, map[*algorithm.Profile]*algorithm.Profile{}
	p.Meter = nil
	p.ProfileOf = func(pod *v1.Pod) *algorithm.Profile {
		profile := profileOf(pod)
		if copies[profile] == nil {
			copies[profile] = new(*profile)
			copies[profile].Preemption.Disabled = true
		}
		return copies[profile]
	}
	return p
}

// SelectNodes returns the nodes that the choices name or select, which are as in [Changes.Drain].
func (p Planner) SelectNodes(inv *inventory.Inventory, choices ...string) ([]*v1.Node, error) {
	return p.newRun(inv).selectNodes(choices...)
}

// A Mover makes changes one at a time, for a caller that decides each by the outcome of the last.
type Mover struct{ r *run }

// NewMover returns a Mover. Give it up when you roll back a transaction in which it has moved a pod.
func (p Planner) NewMover(inv *inventory.Inventory) Mover { return Mover{p.newRun(inv)} }

// SetCordon cordons or uncordons a node.
func (m Mover) SetCordon(node string, cordoned bool) { m.r.controllers.SetCordon(node, cordoned) }

// FinishTerminating lets the pods that are being deleted go.
func (m Mover) FinishTerminating() { m.r.controllers.FinishTerminating() }

// Remove deletes a pod, and does not replace it.
func (m Mover) Remove(p *inventory.Pod) { m.r.controllers.DeletePod(p.Object()) }

// Place schedules pending pods, and returns those that get no node.
func (m Mover) Place(ctx context.Context, pods ...*v1.Pod) []scheduler.Pending {
	m.r.schedule(ctx, pods)
	return m.r.pending
}

// Move evicts a pod, and schedules its replacement, which has the same name. It returns the replacement's node,
// or else says why the replacement would not run at once. The eviction stands either way.
func (m Mover) Move(ctx context.Context, p *inventory.Pod) (node, why string) {
	inv := m.r.inv
	m.r.controllers.DeleteAndReplace(p)
	replacement := inv.Pod(p.Namespace, p.Name)
	if replacement == nil {
		return "", "would not be replaced: " + m.r.controllers.WhyNotCreated(p)
	}
	if p.Owner.Kind != kinds.StatefulSet && p.Active() { // the replacement is scheduled while the old pod is still ending
		ending := *p.Object()
		ending.Name += ".terminating"
		ending.DeletionTimestamp = new(metav1.Unix(1, 0))
		inv.Cluster.Set(&ending)
		defer inv.Cluster.Delete(&ending)
	}
	if pending := m.Place(ctx, replacement.Object()); len(pending) > 0 {
		return "", "has no other place: " + pending[0].Message
	}
	replacement = inv.Pod(p.Namespace, p.Name)
	if !replacement.Ready {
		return "", "would not become ready on " + replacement.Node
	}
	return replacement.Node, ""
}
