package rebalance

import (
	"cmp"
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	"github.com/berth-scheduler/berth/internal/planner/usage"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// A Plan is the moves, with what they achieve. Its JSON keys are a contract.
type Plan struct {
	Goals []Goal `json:"goals"`
	Moves []Move `json:"moves"`
	// Freed are the nodes that are left with only daemon and static pods, and that nothing else holds.
	Freed []string `json:"freed"`
	// Kept has the other nodes, and Cost what they cost, if the plan consolidates.
	Kept []Note `json:"kept,omitempty"`
	Cost *Cost  `json:"cost,omitempty"`
	// Unrepaired are the pods that still break a rule.
	Unrepaired []Note `json:"unrepaired,omitempty"`
	// Placed are the pending pods that the plan makes room for, and StillPending the others.
	Placed       []plan.Placed `json:"placed,omitempty"`
	StillPending []Note        `json:"stillPending,omitempty"`
	// Devices are as the moves leave them.
	Devices []devices.ClassUse `json:"devices,omitempty"`
	inventory.Basis

	Stages []Stage `json:"-"`
	// Nodes are those whose use changes. Only the HTML report shows them.
	Nodes []plan.NodeUsage `json:"-"`
}

// A Note says why a node or a pod stays as it is.
type Note struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// Cost is that of all the nodes before the plan, and of those that are kept.
type Cost struct {
	Before     float64 `json:"before"`
	After      float64 `json:"after"`
	LowerBound float64 `json:"lowerBound"`
}

// describe fills in a plan whose stages have been carried out on the inventory.
func (s *search) describe(ctx context.Context, out *Plan, before map[string]usage.ByResource) {
	var moved []*v1.Pod
	for _, stage := range out.Stages {
		out.Moves = append(out.Moves, stage.Moves...)
	}
	for _, m := range out.Moves {
		moved = append(moved, s.inv.Pod(m.ID.Namespace, m.ID.Name).Object())
	}
	cordons := out.Stages[len(out.Stages)-1].Cordons
	var kept []*node
	for _, n := range s.nodes {
		if cordons[n.Name] == Consolidate {
			out.Freed = append(out.Freed, n.Name)
		} else {
			kept = append(kept, n)
		}
	}
	_, out.Nodes = plan.CompareUsage(before, plan.Measure(s.inv))
	out.Devices = devices.UseByClass(ctx, s.inv.Cluster)
	out.Unrepaired = slices.DeleteFunc(s.unrepaired, func(note Note) bool {
		return slices.ContainsFunc(out.Moves, func(m Move) bool { return m.Pod == note.Name })
	})
	out.StillPending = s.stillPending(ctx)
	if s.wants(Consolidate) {
		s.describeKept(ctx, out, kept)
	}
	if len(out.Moves) > 0 && inventory.Lacks[*policyv1.PodDisruptionBudget](s.inv) {
		s.inv.AddGap("the input has no poddisruptionbudgets, so any that would hold a pod are left out")
	}
	out.Gaps = s.inv.Gaps(moved)
}

func (s *search) stillPending(ctx context.Context) (notes []Note) {
	defer s.begin()()
	for _, p := range s.mover.Place(ctx, s.inv.Pending()...) {
		if s.Scope.Admits(p.Pod) {
			notes = append(notes, Note{algorithm.IDOf(p.Pod).String(), p.Message})
		}
	}
	return notes
}

func (s *search) describeKept(ctx context.Context, out *Plan, kept []*node) {
	round := func(cost float64) float64 { return math.Round(cost*1e4) / 1e4 }
	out.Cost = &Cost{Before: round(costOf(s.nodes)), After: round(costOf(kept)), LowerBound: round(s.lowerBound())}

	// The nodes that are held come first, since the user can do something about those.
	var others []Note
	s.meter.Begin("Finding why nodes stay", 0)
	for _, n := range kept {
		if why := n.whyHeld(); why != "" {
			out.Kept = append(out.Kept, Note{n.Name, why})
		} else {
			others = append(others, Note{n.Name, s.whyKept(ctx, n, len(out.Moves))})
		}
	}
	out.Kept = append(out.Kept, others...)
}

// whyKept tries to empty one more node, after all the moves.
func (s *search) whyKept(ctx context.Context, n *node, movesMade int) string {
	defer s.begin()()
	s.mover.SetCordon(n.Name, true)
	s.emptying = sets.New(n.Name)
	defer s.emptying.Clear()
	for _, p := range n.pods {
		if s.hasMoved(p) {
			continue
		}
		if _, why := s.move(ctx, p); why != "" {
			return why
		}
	}
	switch {
	case len(n.pods) > s.MaxMoves-movesMade:
		return "emptying it would take more moves than --max-moves allows"
	case !IsEmpty(s.inv, n.Name):
		return cmp.Or(n.failure, "pods from the freed nodes need its room")
	}
	return cmp.Or(n.failure, "the search ended before it came to this node; another run may free it")
}
