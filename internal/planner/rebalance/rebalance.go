// Package rebalance plans moves of running pods, each to where the scheduler would put its replacement.
//
// Start at [Options.Plan]. holds.go says what must not move, and each goal has a file. Package execute carries a plan out.
package rebalance

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// A Goal is what pods are moved for.
type Goal string

// The goals.
const (
	Consolidate Goal = "consolidate"
	Repair      Goal = "repair"
	MakeRoom    Goal = "make-room"
)

// Options say what to plan for. The Planner's Scope narrows the pods that may move.
type Options struct {
	plan.Planner
	Goals []Goal
	// Nodes, if there are any, are the only ones that pods may leave. They are given as in [plan.Changes.Drain].
	Nodes []string
	// Survive lists node labels. Consolidating must not make the loss of the nodes with any one value worse.
	Survive             []string
	MaxMoves            int
	EvictSingleReplicas bool
	// Types give prices to nodes.
	Types []nodetypes.Type
	// KnowsScheduler reports whether the Planner has the rules that will place a pod's replacement.
	KnowsScheduler func(*v1.Pod) bool
}

// A Stage is a part of a plan during which the same nodes are cordoned.
type Stage struct {
	// For is the pending pod that the stage makes room for. It is zero in the last stage, which repairs and consolidates.
	For algorithm.PodID
	// Cordons are all the nodes that berth has cordoned during the stage, each with the goal that it is cordoned for.
	Cordons map[string]Goal
	Moves   []Move
}

// A Move is an eviction, with the node that the replacement goes to.
type Move struct {
	Pod  string `json:"pod"`
	From string `json:"from"`
	To   string `json:"to"`
	Goal Goal   `json:"goal"`
	// Why is the rule that the pod breaks, or the pod that it makes room for.
	Why string `json:"why,omitempty"`

	ID algorithm.PodID `json:"-"`
	// Wave is the same for neighbouring moves that are alike enough to be made in any order.
	Wave int `json:"-"`
	// wereOnOneNode says that the pod's workload had all its replicas on one node before any move, and so may have again.
	wereOnOneNode bool
}

// Plan finds the moves, and leaves the inventory as they would leave the cluster. No pod moves twice.
func (o Options) Plan(ctx context.Context, inv *inventory.Inventory) (*Plan, error) {
	s := o.newSearch(inv, nil)
	chosen, err := o.SelectNodes(inv, o.Nodes...)
	if err != nil {
		return nil, err
	}
	if len(o.Nodes) > 0 {
		s.onlyNodes = sets.New[string]()
		for _, node := range chosen {
			s.onlyNodes.Insert(node.Name)
		}
	}
	if err := s.checkLabels(); err != nil {
		return nil, err
	}
	before := plan.Measure(inv)
	defer inv.Begin().Commit()
	s.prepare(ctx)
	out := &Plan{Goals: o.Goals}
	if s.wants(MakeRoom) {
		out.Stages, out.Placed = s.makeRoom(ctx)
		out.Placed = slices.Concat(s.reopened, out.Placed)
	}
	if s.wants(Repair) {
		s.findRepairs(ctx)
	}
	var free []*node
	if s.wants(Consolidate) {
		free = s.consolidate(ctx)
	}
	out.Stages = append(out.Stages, s.lastStage(ctx, free))
	s.describe(ctx, out, before)
	return out, ctx.Err()
}

// Revise plans what is left of a stage again, for the cluster as it is now. It may drop moves and cordons, but adds none.
func (o Options) Revise(ctx context.Context, inv *inventory.Inventory, stage Stage) Stage {
	defer inv.Begin().Rollback()
	s := o.newSearch(inv, &stage)
	s.onlyPods = sets.New[algorithm.PodID]()
	for _, m := range stage.Moves {
		s.onlyPods.Insert(m.ID)
	}
	s.prepare(ctx)
	for _, m := range stage.Moves {
		if p := s.pods[m.ID]; p != nil {
			p.replicas.areOnOneNode = m.wereOnOneNode
		}
	}
	if stage.For != (algorithm.PodID{}) {
		revised, _ := s.makeRoomFor(ctx, stage.For)
		return revised
	}
	for _, m := range stage.Moves {
		if p := s.pods[m.ID]; m.Goal == Repair && p != nil && p.hold == "" {
			s.repairs = append(s.repairs, repair{p, m.To})
		}
	}
	isDropped := func(n *node) bool { return stage.Cordons[n.Name] != Consolidate }
	free := s.descend(ctx, slices.DeleteFunc(s.candidates(), isDropped), 0).free
	return s.lastStage(ctx, s.keepRoomToSurvive(ctx, free))
}

// Check says where a move's replacement would go now, or else why the move must not be made. The pods that are
// leaving have been evicted, and their replacements, which are yet to be created, must still have a place too.
func (o Options) Check(ctx context.Context, inv *inventory.Inventory, m Move, leaving []*inventory.Pod) (to, why string) {
	defer inv.Begin().Rollback()
	s := o.newSearch(inv, &Stage{Moves: []Move{m}})
	current := inv.Current(m.ID)
	if current == nil || !current.Active() || !inv.Cluster.HasNode(current.Node) {
		return "", m.Pod + " has gone"
	}
	from := inventory.Get[*v1.Node](inv, "", current.Node)
	if hold := s.holdOfNode(from); hold != "" {
		return "", from.Name + " has to stay as it is: " + hold
	}
	s.emptying = sets.New[string]()
	for _, n := range inventory.List[*v1.Node](inv, "") {
		if !isNotBeingFreed(&node{Node: n}) {
			s.emptying.Insert(n.Name)
		}
	}
	obj := current.Object()
	p := s.newPod(current, obj, &node{Node: from})
	p.replicas.areOnOneNode = m.wereOnOneNode
	if hold := s.holdOfPod(p, obj); hold != "" {
		return "", m.Pod + " " + hold
	}
	s.mover.Place(ctx, slices.DeleteFunc(inv.Pending(), hasBeenTried)...)
	to, why = s.move(ctx, p)
	for _, other := range leaving {
		_, refusal := s.replace(ctx, other.PodID, s.hardestToPlace(other, other.Object()))
		if why == "" && refusal != "" {
			return "", other.String() + " " + refusal
		}
	}
	return to, why
}
