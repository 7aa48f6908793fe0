// Package plan works out what would happen if changes were made to a cluster. It simulates the
// API server, the workload controllers and the scheduler in memory.
//
// Start at [Planner.Simulate]. [Planner.Capacity] counts how many more replicas would fit,
// [Planner.NodesNeeded] how many more nodes the pending pods need, and [Planner.CheapestMix] which nodes to buy for them.
package plan

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// The most that one plan can ask for.
const (
	MaxPods  = 150_000
	MaxNodes = 50_000
)

// A Planner holds the settings of a simulation. Its methods modify the inventory
// that they are given, which must have been loaded with all its pods.
type Planner struct {
	ProfileOf func(*v1.Pod) *algorithm.Profile
	Seed      uint64
	// Shuffle has the pods that controllers create at the same time arrive in an order that the seed decides.
	Shuffle bool
	// Scope finds workloads, and narrows the report on the pods that are pending in the input.
	Scope subject.Scope
	// Meter receives progress. It may be nil.
	Meter Meter
}

// A Meter is told how far a plan has got.
type Meter interface {
	// Begin starts a task. The number of steps is 0 if it is not known.
	Begin(task string, steps int)
	Step()
}

// NoMeter is a [Meter] that shows nothing.
type NoMeter struct{}

// Begin implements [Meter].
func (NoMeter) Begin(string, int) {}

// Step implements [Meter].
func (NoMeter) Step() {}

// Changes are what a simulation does to the cluster. It drains nodes once the changes to workloads have settled, and upgrades after that.
// Each entry of Drain and Remove is a comma-separated list of node names, or a label selector.
type Changes struct {
	Apply         []kinds.Object
	Scale         []Scaling
	Add           []Addition
	Drain, Remove []string
	Upgrade       Upgrade
	Repack        bool
	// AtPeak scales the target of each HorizontalPodAutoscaler in scope to its maxReplicas.
	AtPeak bool
	// Survive lists node labels. After the other changes, the nodes that share a value of a label become unreachable, one value at a time.
	Survive []string
}

// A Scaling sets a workload's replicas.
type Scaling struct {
	subject.Ref
	Replicas int32
}

// An Addition adds Count copies of the nodes that Like names or selects, spread over their zones.
type Addition struct {
	Like  string
	Count int
}

func (c Changes) isEmpty() bool {
	return len(c.Apply)+len(c.Scale)+len(c.Add)+len(c.Drain)+len(c.Remove)+len(c.Survive)+len(c.Upgrade.Nodes) == 0 && !c.Repack && !c.AtPeak
}

// Simulate makes the changes, and places every pod that can be placed. If a rule
// fails on some pods, it returns both a result and an error.
func (p Planner) Simulate(ctx context.Context, inv *inventory.Inventory, changes Changes) (*Result, error) {
	before := Measure(inv)
	anyway := p.pendingAnyway(ctx, inv, changes)
	r := p.newRun(inv)
	if err := r.simulate(ctx, changes); err != nil {
		return nil, err
	}
	result := r.result(anyway)
	result.Usage, result.Nodes = CompareUsage(before, Measure(inv))
	result.Devices = devices.UseByClass(ctx, inv.Cluster)
	faults := r.faults()
	for _, label := range changes.Survive {
		faults = append(faults, r.survive(ctx, label, result))
	}
	return result, errors.Join(faults...)
}

// settle runs the scheduler and the controllers in turn. When neither can make progress, it
// advances the clock until a predicate relaxes for some pending pod, and continues from there.
func (r *run) settle(ctx context.Context) {
	for {
		r.schedule(ctx, r.inv.Pending())
		if r.controllers.Sync() {
			continue
		}
		hasUntried := len(r.inv.Pending()) > len(r.pending) // which a controller created while the scheduler had its turn
		if !hasUntried && !r.waitForRelaxing() {
			return
		}
	}
}

// simulate makes the changes, and runs the scheduler and the controllers until they have nothing left to do.
func (r *run) simulate(ctx context.Context, changes Changes) error {
	if !changes.isEmpty() {
		r.controllers.FinishTerminating()
	}
	first, release := splitAtPreHooks(changes)
	edited, err := r.apply(first)
	if err != nil {
		return err
	}
	// Nodes are selected before any are added, so that no selector matches those.
	drained, drainErr := r.selectNodes(changes.Drain...)
	removed, removeErr := r.selectNodes(changes.Remove...)
	upgraded, upgradeErr := r.selectNodes(changes.Upgrade.Nodes...)
	addErr := r.addNodes(ctx, changes.Add...)
	if err := errors.Join(drainErr, removeErr, upgradeErr, addErr); err != nil {
		return err
	}
	r.cordon(slices.Concat(drained, removed))
	if changes.Repack {
		r.repack()
	}
	others := r.runPreHooks(ctx, edited)
	released, err := r.apply(release)
	if err != nil {
		return err
	}
	for _, e := range slices.Concat(others, released) {
		r.controllers.Start(*e)
	}
	isOnlyDrain := len(edited) == 0 && len(drained)+len(removed) > 0
	if !isOnlyDrain { // in a drain, the evicted pods compete with those that were pending
		r.settle(ctx)
	}
	r.empty(ctx, drained, removed)
	r.upgrade(ctx, slices.DeleteFunc(upgraded, func(node *v1.Node) bool { return slices.Contains(removed, node) }), changes.Upgrade)
	return nil
}

// Overlay applies manifests, and runs their controllers until they have created their first new pods. It schedules none of them.
func (p Planner) Overlay(inv *inventory.Inventory, objects []kinds.Object) error {
	r := p.newRun(inv)
	edited, err := r.apply(Changes{Apply: objects})
	for _, e := range edited {
		r.controllers.Start(*e)
	}
	r.controllers.CreateFirstPods()
	r.noteRefusals()
	return err
}
