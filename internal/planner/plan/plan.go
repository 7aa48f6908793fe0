// Package plan works out what changes to a cluster would come to, with the controllers'
// parts played in memory. Start at [Planner.Simulate]; [Planner.Capacity] asks the reverse.
package plan

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// The most that one plan can ask for.
const (
	MaxPods  = 150_000
	MaxNodes = 50_000
)

// A Planner changes the inventories that it is given, which must have kept all their pods.
type Planner struct {
	ProfileOf func(*v1.Pod) *algorithm.Profile
	Seed      uint64
	Now       time.Time
	// Scope finds workloads, and narrows the report on the pods that are pending in the input.
	Scope subject.Scope
	// Meter may be nil.
	Meter Meter
}

// A Meter is told how far a plan has got.
type Meter interface {
	// Begin names a task of so many steps, or of 0 if that is not known.
	Begin(task string, steps int)
	Step()
}

type noMeter struct{}

func (noMeter) Begin(string, int) {}
func (noMeter) Step()             {}

// Changes are all made together. Nodes are chosen by names, with commas between, or by a selector.
type Changes struct {
	Apply         []kinds.Object
	Scale         []Scaling
	Add           []Addition
	Drain, Remove []string
	Repack        bool
	// Survive has labels. After the rest, the nodes with each value of each are lost in turn.
	Survive []string
}

// A Scaling sets a workload's replicas.
type Scaling struct {
	subject.Ref
	Replicas int32
}

// An Addition is copies of a node.
type Addition struct {
	Like  string
	Count int
}

func (c Changes) isEmpty() bool {
	return len(c.Apply)+len(c.Scale)+len(c.Add)+len(c.Drain)+len(c.Remove)+len(c.Survive) == 0 && !c.Repack
}

// Simulate makes the changes, and places every pod that can be placed. If a rule
// fails on some pods, it returns both a result and an error.
func (p Planner) Simulate(ctx context.Context, inv *inventory.Inventory, changes Changes) (*Result, error) {
	before, anyway := measure(inv), p.pendingAnyway(ctx, inv, changes)
	r := p.newRun(inv)
	if err := r.play(ctx, changes); err != nil {
		return nil, err
	}
	result := r.result(anyway)
	result.Usage, result.Nodes = compareUsage(before, measure(inv))
	faults := r.faults()
	for _, label := range changes.Survive {
		faults = append(faults, r.survive(ctx, label, result))
	}
	return result, errors.Join(faults...)
}

// pendingAnyway returns the pods that the changes are not to blame for. With no changes,
// those are the ones that a scheduler has turned down or never would take, and those not asked about.
func (p Planner) pendingAnyway(ctx context.Context, inv *inventory.Inventory, changes Changes) sets.Set[role] {
	pods := inv.Pending()
	if changes.isEmpty() {
		pods = slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
			return pod.DeletionTimestamp == nil && kube.Unscheduled(pod) == nil && p.Scope.Admits(pod)
		})
	} else if len(pods) > 0 {
		defer inv.Begin().Rollback()
		baseline := p.newRun(inv)
		baseline.expire()
		baseline.finish(ctx, nil)
		pods = inv.Pending()
	}
	return rolesOf(pods)
}

// A role is a pod's identity, but that a StatefulSet's or a DaemonSet's shares it with its successors.
type role algorithm.PodID

func roleOf(pod *v1.Pod) role {
	switch owner := inventory.OwnerOf(pod); owner.Kind {
	case kinds.StatefulSet:
		return role{Namespace: pod.Namespace, Name: pod.Name}
	case kinds.DaemonSet:
		return role{Namespace: pod.Namespace, Name: owner.Name + "/" + daemon.NodeOf(pod)}
	}
	return role(algorithm.IDOf(pod))
}

func rolesOf(pods []*v1.Pod) sets.Set[role] {
	roles := sets.New[role]()
	for _, pod := range pods {
		roles.Insert(roleOf(pod))
	}
	return roles
}

// finish lets the scheduler and the controllers take turns. When neither has more to do, it
// lets time pass until a predicate relaxes for some pending pod, and goes on from there.
func (r *run) finish(ctx context.Context, rollouts []*rollout) {
	for moved := true; moved || r.waitForRelaxing(); {
		r.settle(ctx)
		moved = false
		for _, o := range rollouts {
			moved = o.advance() || moved
		}
	}
}

// play makes the changes, and sees them through.
func (r *run) play(ctx context.Context, changes Changes) error {
	if !changes.isEmpty() {
		r.expire()
	}
	applied, err := r.store(changes.Apply, changes.Scale)
	if err != nil {
		return err
	}
	drained, drainErr := r.choose(changes.Drain...)
	removed, removeErr := r.choose(changes.Remove...) // before any copies are there to match
	if err := errors.Join(drainErr, removeErr, r.addNodes(ctx, changes.Add...)); err != nil {
		return err
	}
	r.weighBudgets(slices.Concat(drained, removed))
	r.drain(drained)
	r.removeNodes(removed)
	if changes.Repack {
		r.repack()
	}
	rollouts := r.startRollouts(r.runEarlyHooks(ctx, applied))
	r.finish(ctx, rollouts)
	for _, o := range rollouts {
		o.report()
	}
	return nil
}

// runEarlyHooks lets the Jobs that Helm waits for finish, and returns the other edits.
func (r *run) runEarlyHooks(ctx context.Context, edits []*edit) []*edit {
	return slices.DeleteFunc(edits, func(e *edit) bool {
		if kinds.Of(e.after) != kinds.Job || !strings.Contains(e.after.GetAnnotations()[kinds.HelmHook], "pre-") {
			return false
		}
		r.startRollouts([]*edit{e})
		r.finish(ctx, nil)
		for _, pod := range inventory.Objects(workload.Active(r.inv, e.after)) {
			if pod = pod.DeepCopy(); pod.Spec.NodeName != "" {
				pod.Status.Phase = v1.PodSucceeded
				r.inv.Set(pod)
			}
		}
		return true
	})
}

// Overlay applies manifests, and takes their controllers as far as their first new pods. It places none.
func (p Planner) Overlay(inv *inventory.Inventory, objects []kinds.Object) error {
	r := p.newRun(inv)
	applied, err := r.store(objects, nil)
	for _, o := range r.startRollouts(applied) {
		for moved := true; moved && len(o.down) == 0; {
			moved = o.advance()
		}
	}
	return err
}
