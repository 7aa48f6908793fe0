// Package controller does to an inventory what kube-controller-manager and the kubelets would do to a cluster.
//
// Start at [Manager]. It acts only on the workloads that are edited or that lose a pod, so a dump need not be at rest.
// rollout.go is about edits, evict.go about lost pods, and both create pods through create.go.
package controller

import (
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// A Manager runs the controllers of one simulation. Let it and the scheduler take turns, until [Manager.Sync] returns false.
type Manager struct {
	// Random, if it is set, makes the choices that differ from one real rollout to the next.
	Random *rand.Rand

	inv     *inventory.Inventory
	log     Log
	earlier *Manager // or nil

	rollouts []*rollout
	backlogs []*backlog
	byOwner  map[ownerKey]*backlog

	makers       map[kinds.Object]*workload.Maker
	daemonMakers map[*appsv1.DaemonSet]*daemon.Set
	standIns     map[types.NamespacedName]*workload.Maker // for each pod of an edited stand-in, the maker of its replacement

	origins  map[types.NamespacedName]string // for each replacement, the node of the pod that it replaces
	crashing sets.Set[algorithm.PodID]       // the copies of pods that were running but not ready
	starting []*v1.Pod                       // the pods that are bound, but that the kubelet cannot start yet
	storage  storage
}

// New returns a Manager, which changes the inventory in place.
func New(inv *inventory.Inventory) *Manager {
	return &Manager{
		inv:          inv,
		byOwner:      map[ownerKey]*backlog{},
		makers:       map[kinds.Object]*workload.Maker{},
		daemonMakers: map[*appsv1.DaemonSet]*daemon.Set{},
		standIns:     map[types.NamespacedName]*workload.Maker{},
		origins:      map[types.NamespacedName]string{},
		crashing:     sets.New[algorithm.PodID](),
		storage:      storage{unprovisioned: sets.New[types.NamespacedName]()},
	}
}

// Inherit has the Manager make pods as the one of an earlier simulation did.
func (m *Manager) Inherit(earlier *Manager) { m.earlier = earlier }

// Sync has each controller take its next step, and reports whether any of them did something.
func (m *Manager) Sync() (progressed bool) {
	progressed = m.startPods()
	for _, b := range m.backlogs {
		if m.workOff(b) {
			progressed = true
		}
	}
	for _, ro := range m.rollouts {
		if ro.advance() {
			progressed = true
		}
	}
	return progressed
}

// Origin returns the node of the evicted pod that this one replaces, or "".
func (m *Manager) Origin(p *inventory.Pod) string {
	return m.origins[types.NamespacedName{Namespace: p.Namespace, Name: p.Name}]
}
