// Package execute carries out a plan of package rebalance on a live cluster.
//
// Start at [Executor.Run]. It evicts one pod at a time, and waits until the scheduler has bound the replacement, so
// each check is made against the cluster that the scheduler will see. Only the waits for readiness overlap.
package execute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/live"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

// Name is that of the Lease, the sender of the events, and the field manager.
const Name = "berth-rebalance"

// tick is the longest time between two looks at the deadlines.
const tick = 250 * time.Millisecond

// An Executor holds the settings of a run.
type Executor struct {
	Client kubernetes.Interface
	Source *live.Source
	// Coverage is that of the reading from which the plan was made.
	Coverage inventory.Coverage
	Options  rebalance.Options
	Clock    clock.Clock
	// Timeout is how long a replacement gets to become ready, and how long evictions may be refused.
	Timeout time.Duration
	// MaxConcurrent is how many replacements can be unready at once.
	MaxConcurrent int
	// Say is given a line for each step.
	Say func(string)
}

// An Outcome is what a run has done.
type Outcome struct {
	Moves int
	// Freed are the nodes that are empty and cordoned.
	Freed []string
}

type run struct {
	Executor
	feed   *live.Feed
	inv    *inventory.Inventory
	loader *admission.Loader
	events *events.Writer

	stage   rebalance.Stage  // what is left of it
	cordons sets.Set[string] // the nodes that may have a cordon of ours
	flights []*flight
	evicted int
	retries map[string]retry // by workload
	// refused are the pods whose last eviction the server has refused, and givenUp those that berth has stopped trying.
	refused sets.Set[algorithm.PodID]
	givenUp []string
	// isFruitless says that no pod has been evicted since berth last gave up on some.
	isFruitless bool

	// hasDiverged says that the cluster differs from the plan, and isStuck that the next move cannot be made because of that.
	hasDiverged, isStuck bool
	nextRevision         time.Time
	lastProgress         time.Time
	obstacle             string
}

// Run carries out the stages. If it fails, or ctx ends, it uncordons the nodes that it has not emptied.
func (e Executor) Run(ctx context.Context, stages []rebalance.Stage) (Outcome, error) {
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	r := &run{
		Executor: e, inv: inventory.New(e.Clock, func(*v1.Pod) bool { return true }), events: events.NewWriter(e.Client, Name),
		cordons: sets.New[string](), retries: map[string]retry{}, refused: sets.New[algorithm.PodID](),
	}
	r.Options.Meter = nil
	stopEarly := context.AfterFunc(ctx, stopWatching)
	err := r.start(watching)
	stopEarly()
	if err != nil {
		return Outcome{}, err
	}
	for _, stage := range stages {
		if err == nil {
			err = r.runStage(ctx, stage)
		}
	}
	if len(r.givenUp) > 0 {
		err = errors.Join(err, fmt.Errorf("the server kept refusing to evict %s", strings.Join(r.givenUp, ", ")))
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	freed, undoErr := r.uncordonUnlessEmptied(watching)
	return Outcome{Moves: r.evicted, Freed: freed}, errors.Join(err, undoErr)
}

func (r *run) start(ctx context.Context) (err error) {
	if err := r.findOwnCordons(ctx); err != nil {
		return err
	}
	r.feed, err = r.Source.Follow(ctx, r.Coverage)
	if err != nil {
		return err
	}
	r.loader = admission.NewLoader(r.inv)
	r.catchUp()
	r.loader.Close(r.Coverage)
	return nil
}

func (r *run) catchUp() { r.feed.Take(r.loader.Add, r.inv.Delete) }

// wait returns after the next change to the cluster, or after a tick.
func (r *run) wait(ctx context.Context) error {
	timer := r.Clock.NewTimer(tick)
	defer timer.Stop()
	select {
	case <-r.feed.Changed:
	case <-timer.C():
	case <-ctx.Done():
	}
	r.catchUp()
	return ctx.Err()
}

// waitUntil fails with the text if the condition does not come true in time.
func (r *run) waitUntil(ctx context.Context, failure string, condition func() bool) error {
	for began := r.Clock.Now(); !condition(); {
		if r.Clock.Since(began) > r.Timeout {
			return fmt.Errorf("%s within %v", failure, r.Timeout)
		}
		if err := r.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) runStage(ctx context.Context, stage rebalance.Stage) error {
	r.stage, r.lastProgress = stage, r.Clock.Now()
	if err := r.revise(ctx); err != nil {
		return err
	}
	for len(r.stage.Moves)+len(r.flights) > 0 {
		if err := r.step(ctx); err != nil {
			return err
		}
	}
	return r.handOverRoom(ctx)
}

// step revises the plan, or evicts a pod, or waits.
func (r *run) step(ctx context.Context) error {
	r.catchUp()
	if err := r.followFlights(); err != nil {
		return err
	}
	if len(r.flights) == 0 && len(r.stage.Moves) > 0 && r.Clock.Since(r.lastProgress) > r.Timeout {
		return r.giveUpOnRefused()
	}
	allBound := !slices.ContainsFunc(r.flights, func(f *flight) bool { return f.node() == "" })
	switch {
	case r.hasDiverged && allBound && !r.Clock.Now().Before(r.nextRevision):
		r.forgetLiftedCordons()
		return r.revise(ctx)
	case r.isStuck || len(r.flights) >= r.MaxConcurrent || slices.ContainsFunc(r.flights, (*flight).holdsUpOthers):
		return r.wait(ctx)
	}
	return r.evictNext(ctx)
}

// revise plans the rest of the stage again, as if the replacements were ready, and has the cordons follow.
func (r *run) revise(ctx context.Context) error {
	began, before := r.Clock.Now(), r.stage
	transaction := r.inv.Begin()
	for _, f := range r.flights {
		r.inv.SetStatus(f.replacement.PodID, f.node(), v1.PodRunning, true)
	}
	r.stage = r.Options.Revise(ctx, r.inv, r.stage)
	transaction.Rollback()
	if dropped := len(before.Moves) - len(r.stage.Moves); dropped > 0 {
		r.Say(fmt.Sprintf("The cluster differs from the plan, so %d move(s) are dropped.", dropped))
	}
	const planningShare = 5 // planning takes at most about one part in this many of the time
	pause := planningShare * r.Clock.Since(began)
	if r.isStuck {
		pause = max(pause, tick)
	}
	r.hasDiverged, r.isStuck, r.nextRevision = false, false, r.Clock.Now().Add(pause)
	return r.setCordons(ctx, r.stage.Cordons)
}

// handOverRoom ends a stage that has made room: it lifts the cordon, and waits for the pending pod to take the room.
func (r *run) handOverRoom(ctx context.Context) error {
	id := r.stage.For
	if id == (algorithm.PodID{}) {
		return nil
	}
	cordons := maps.Clone(r.stage.Cordons)
	maps.DeleteFunc(cordons, func(_ string, goal rebalance.Goal) bool { return goal == rebalance.MakeRoom })
	if err := r.setCordons(ctx, cordons); err != nil {
		return err
	}
	if !r.wouldFit(ctx, id) {
		r.Say(fmt.Sprintf("There is no longer a way to make room for %s.", id))
		return nil
	}
	return r.waitUntil(ctx, fmt.Sprintf("%s did not take the room that was made for it", id), func() bool {
		p := r.inv.Current(id)
		return p == nil || p.Node != ""
	})
}

// wouldFit reports whether a pod needs no more moves to get a node.
func (r *run) wouldFit(ctx context.Context, id algorithm.PodID) bool {
	p := r.inv.Current(id)
	if p == nil || p.Node != "" {
		return true
	}
	defer r.inv.Begin().Rollback()
	mover := r.Options.WithoutPreemption().NewMover(r.inv)
	mover.FinishTerminating()
	return len(mover.Place(ctx, p.Object())) == 0
}
