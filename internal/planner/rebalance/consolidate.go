package rebalance

import (
	"cmp"
	"context"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// The nodes to be freed are all cordoned before the first move, so that no pod moves twice. Where a pod lands thus
// depends on the whole set, and each set has to be tried from the start. Estimates keep the number of tries low.

const (
	// moveCost is what a move counts as, in shares of the cost of the room that an average pod takes.
	moveCost = 0.1
	// The search ends after this many rounds in a row without a gain.
	patience = 8
	// It also ends once it has tried this many moves, or as many as the cluster has pods.
	minEffort = 40_000
)

// A trial is the outcome of emptying a set of nodes.
type trial struct {
	// free are the nodes that were emptied. If others had to stay, the moves were made under cordons that have since changed.
	free    []*node
	isClean bool
	moves   []Move
	room    map[*pool]float64 // what is left
}

// candidates returns the nodes that could be freed, best first: those that save the most for the room that goes with them.
func (s *search) candidates() []*node {
	nodes := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.isFreed || n.whyHeld() != "" })
	merit, perMove := map[*node]float64{}, s.costOfMove()
	isLimited := s.MaxMoves < len(s.pods)/4
	for _, n := range nodes {
		moves := float64(len(n.pods))
		merit[n] = (n.cost - perMove*moves) / max(n.worth(), math.SmallestNonzeroFloat32)
		if isLimited { // moves run out before room does
			merit[n] = n.cost / (moves + math.SmallestNonzeroFloat32)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(merit[b], merit[a]) })
	return nodes
}

func (s *search) costOfMove() float64 {
	var worth float64
	for _, n := range s.nodes {
		worth += n.worth()
	}
	return moveCost * costOf(s.nodes) / max(1, worth)
}

// consolidate returns the nodes to free. Each round adds as many as the room that is left seems to allow.
func (s *search) consolidate(ctx context.Context) []*node {
	s.meter.Begin("Trying moves", 0)
	untried := s.candidates()
	if unfinished := slices.DeleteFunc(slices.Clone(untried), isNotBeingFreed); len(unfinished) > 0 {
		return s.keepRoomToSurvive(ctx, s.descend(ctx, unfinished, 0).free) // a new plan could move a pod that has just moved
	}
	perMove := s.costOfMove()
	gainOf := func(t trial) float64 { return costOf(t.free) - perMove*float64(len(t.moves)) }
	best := s.try(ctx, nil)
	effort := s.movesTried + max(minEffort, len(s.pods))
	for idle := 0; idle < patience && s.movesTried < effort && ctx.Err() == nil; idle++ {
		var more []*node
		more, untried = s.nextToFree(best, untried)
		if len(more) == 0 {
			break
		}
		if t := s.descend(ctx, slices.Concat(best.free, more), gainOf(best)); t.isClean && gainOf(t) > gainOf(best) {
			best, idle = t, -1
		}
	}
	return s.keepRoomToSurvive(ctx, best.free)
}

func isNotBeingFreed(n *node) bool {
	return !IsOwnCordon(n.Node) || Goal(n.Annotations[kinds.CordonedFor]) != Consolidate
}

// nextToFree takes from each pool the best nodes that its room allows, and at least one.
func (s *search) nextToFree(best trial, untried []*node) (more, rest []*node) {
	taken, movesLeft := map[*pool]float64{}, s.MaxMoves-s.movesMade-len(best.moves)
	served, full := sets.New[*pool](), sets.New[*pool]()
	for _, n := range untried {
		worth := n.worth()
		if served.Has(n.pool) && taken[n.pool]+worth > best.room[n.pool] {
			full.Insert(n.pool)
		}
		if full.Has(n.pool) && len(n.pods) > 0 || len(n.pods) > movesLeft {
			rest = append(rest, n)
			continue
		}
		served.Insert(n.pool)
		taken[n.pool] += worth
		movesLeft -= len(n.pods)
		more = append(more, n)
	}
	return more, rest
}

// descend drops nodes from a set until all the others can be emptied. It gives up if those cost less than the minimum.
func (s *search) descend(ctx context.Context, free []*node, minimum float64) trial {
	for round := 0; ; round++ {
		t := s.try(ctx, free)
		if t.isClean || costOf(t.free) < minimum {
			return t
		}
		// If the nodes keep failing by a little, a margin ends that sooner than one more try for each.
		margin := min(len(t.free), len(t.free)*max(0, round-1)*round/1000)
		free = t.free[:len(t.free)-margin]
	}
}

func (s *search) try(ctx context.Context, free []*node) trial {
	defer s.begin()()
	t := s.empty(ctx, free)
	t.room = s.roomByPool()
	return t
}

// lastStage makes the repairs and empties the nodes, which a trial has shown to be possible.
func (s *search) lastStage(ctx context.Context, free []*node) Stage {
	t := s.empty(ctx, free)
	return Stage{Cordons: s.cordons(Consolidate, t.free...), Moves: t.moves}
}

// empty cordons the nodes, makes the repairs, and moves the nodes' pods. If a pod cannot move, its node is uncordoned.
func (s *search) empty(ctx context.Context, free []*node) trial {
	cordoned := sets.New(free...)
	for _, n := range free {
		s.mover.SetCordon(n.Name, true)
	}
	keep := func(n *node, why string) {
		cordoned.Delete(n)
		n.failure = why
		s.mover.SetCordon(n.Name, false)
	}
	moves := s.makeRepairs(ctx, cordoned, keep)
	for _, p := range inOrderOfMoving(free) {
		if !cordoned.Has(p.from) || s.hasMoved(p) {
			continue
		}
		to, why := s.move(ctx, p)
		if why != "" {
			keep(p.from, why)
			continue
		}
		m := p.moveTo(to, Consolidate, "")
		m.Wave = math.Ilogb(p.size)
		moves = append(moves, m)
	}
	emptied := slices.DeleteFunc(slices.Clone(free), func(n *node) bool { return !cordoned.Has(n) })
	return trial{free: emptied, isClean: len(emptied) == len(free), moves: moves}
}

// inOrderOfMoving returns the nodes' pods, largest first, since small pods fit in what is left.
func inOrderOfMoving(nodes []*node) (pods []*pod) {
	for _, n := range nodes {
		pods = append(pods, n.pods...)
	}
	slices.SortFunc(pods, func(a, b *pod) int {
		return cmp.Or(largestFirst(a, b), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}
