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
	// effort is how many moves the search may try before it settles for the best set that it has.
	effort = 60_000
	// aboutEqual is the share by which the costs of two plans can differ for the one with fewer moves to be taken.
	aboutEqual = 0.01
	// moveCost is what a move is first taken to cost, as a share of the cost of an average pod's room.
	moveCost = 0.6
)

// A trial is the outcome of emptying a set of nodes.
type trial struct {
	// free are the nodes that were emptied. If others had to stay, the moves were made under cordons that have since changed.
	free    []*node
	isClean bool
	moves   []Move
	left    map[*pool]*leftover
}

// candidates returns the nodes that could be freed, best first: those that save the most for the room that goes with them.
func (s *search) candidates() []*node {
	nodes := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.isFreed || n.whyHeld() != "" })
	merit := map[*node]float64{}
	isLimited := s.MaxMoves < len(s.pods)/4
	for _, n := range nodes {
		moves := float64(len(n.pods))
		merit[n] = (n.cost - s.perMove*moves) / max(n.worth(), math.SmallestNonzeroFloat32)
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

// consolidate returns the nodes to free. It searches briefly under each of a few estimates, and goes on from the best for each pool.
func (s *search) consolidate(ctx context.Context) []*node {
	s.meter.Begin("Trying moves", 0)
	unfinished := slices.DeleteFunc(s.candidates(), isNotBeingFreed)
	if len(unfinished) > 0 { // a new plan could move a pod that has just moved
		return s.keepRoomToSurvive(ctx, s.descend(ctx, s.withinMaxMoves(unfinished), 0).free)
	}
	const briefly, patiently = 1, 10
	s.perMove, s.movesTried = s.costOfMove(), 0
	nothing, order := s.try(ctx, nil), s.candidates()
	first := s.climb(ctx, nothing, order, briefly)
	free := first.free
	s.perMove = 0
	for _, stretch := range []float64{1.1, 1.2, 1.35} {
		for pl, left := range first.left {
			pl.scarce, pl.stretch = pl.scarcest(left.total), stretch
		}
		if s.movesTried+len(first.moves) < effort && s.mayGain(free) {
			free = s.betterOf(free, s.climb(ctx, nothing, s.candidates(), briefly).free)
		}
	}
	best := first
	if !slices.Equal(free, first.free) {
		best, order = s.descend(ctx, free, 0), s.candidates()
	}
	if costOf(best.free) < costOf(first.free) || len(best.moves) > s.MaxMoves-s.movesMade { // the pools were not independent
		best = first
	}
	untried := slices.DeleteFunc(order, sets.New(best.free...).Has)
	return s.keepRoomToSurvive(ctx, s.climb(ctx, best, untried, patiently).free)
}

// withinMaxMoves returns the first nodes that there are enough moves left to empty.
func (s *search) withinMaxMoves(nodes []*node) (within []*node) {
	movesLeft := s.MaxMoves - s.movesMade - len(s.repairs)
	for _, n := range nodes {
		if len(n.pods) <= movesLeft {
			within, movesLeft = append(within, n), movesLeft-len(n.pods)
		}
	}
	return within
}

// mayGain reports whether the lower bound leaves room for a plan that is clearly cheaper.
func (s *search) mayGain(free []*node) bool {
	return (1-aboutEqual)*(costOf(s.nodes)-costOf(free)) > s.lowerBound()
}

// betterOf takes, for each pool, the nodes of the cheaper of two sets or, if they are about equal, of the one with fewer pods.
func (s *search) betterOf(old, other []*node) []*node {
	type difference struct{ kept, saving, moves float64 }
	byPool := map[*pool]difference{}
	add := func(nodes []*node, kept, saving float64) {
		for _, n := range nodes {
			d := byPool[n.pool]
			byPool[n.pool] = difference{d.kept + kept*n.cost, d.saving + saving*n.cost, d.moves + saving*float64(len(n.pods))}
		}
	}
	add(s.nodes, 1, 0)
	add(old, -1, -1)
	add(other, 0, 1)
	switches := func(n *node) bool {
		d := byPool[n.pool]
		if math.Abs(d.saving) > aboutEqual*d.kept {
			return d.saving > 0
		}
		return d.moves < 0
	}
	stays := func(n *node) bool { return !switches(n) }
	return slices.Concat(slices.DeleteFunc(slices.Clone(old), switches), slices.DeleteFunc(other, stays))
}

// climb adds, in each round, as many nodes as the room that is left seems to allow. It stops after so many rounds without a gain.
func (s *search) climb(ctx context.Context, best trial, untried []*node, patience int) trial {
	for idle := 0; idle < patience && s.movesTried+len(best.moves) < effort && ctx.Err() == nil; idle++ {
		var more []*node
		more, untried = s.nextToFree(best, untried)
		if len(more) == 0 {
			break
		}
		if t := s.descend(ctx, slices.Concat(best.free, more), costOf(best.free)); t.isClean && costOf(t.free) > costOf(best.free) {
			best, idle = t, -1
		}
	}
	return best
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
		if served.Has(n.pool) && taken[n.pool]+worth > best.left[n.pool].room {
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

// descend drops nodes from a set until all the others can be emptied. It gives up if those save less than a minimum above 0.
func (s *search) descend(ctx context.Context, free []*node, minimum float64) trial {
	for round := 0; ; round++ {
		t := s.try(ctx, free)
		if t.isClean || minimum > 0 && costOf(t.free) < minimum {
			return t
		}
		// If the nodes keep failing by a little, a margin ends that sooner than one more try for each.
		margin := min(len(t.free), len(t.free)*max(0, round-1)*round/1000)
		free = t.free[:len(t.free)-margin]
	}
}

// try leaves its moves standing until the next [search.begin], since the last trial is often the one that is chosen.
func (s *search) try(ctx context.Context, free []*node) trial {
	rollback := s.begin()
	t := s.empty(ctx, free)
	t.left = s.leftovers()
	s.lastTrial, s.undoTrial = t, rollback
	return t
}

func (s *search) endTrial() {
	if s.undoTrial != nil {
		s.undoTrial()
	}
	s.lastTrial, s.undoTrial = trial{}, nil
}

// lastStage makes the repairs and empties the nodes, which a trial has shown to be possible.
func (s *search) lastStage(ctx context.Context, free []*node) Stage {
	if !s.lastTrial.isClean || !slices.Equal(s.lastTrial.free, free) {
		s.try(ctx, free)
	}
	t := s.lastTrial
	s.undoTrial = nil // its transaction ends with that of the caller
	return Stage{Cordons: s.cordons(Consolidate, t.free...), Moves: t.moves}
}

// empty cordons the nodes, makes the repairs, and moves the nodes' pods. If a pod cannot move, a node is uncordoned.
func (s *search) empty(ctx context.Context, free []*node) trial {
	cordoned := sets.New(free...)
	s.emptying = sets.New[string]()
	defer s.emptying.Clear()
	for _, n := range free {
		s.emptying.Insert(n.Name)
		s.mover.SetCordon(n.Name, true)
	}
	keep := func(n *node, why string) {
		cordoned.Delete(n)
		s.emptying.Delete(n.Name)
		n.failure = why
		s.mover.SetCordon(n.Name, false)
	}
	s.keepReserves(free, cordoned, keep)
	moves := s.makeRepairs(ctx, cordoned, keep)
	for p, wave := range s.inOrderOfMoving(ctx, free) {
		if !cordoned.Has(p.from) || s.hasMoved(p) {
			continue
		}
		to, why := s.move(ctx, p)
		if why != "" {
			keep(cmp.Or(s.moveToCheaper(ctx, p, free, cordoned), p.from), why)
			continue // the trial has failed, so its moves no longer matter
		}
		m := p.moveTo(to, Consolidate, "")
		m.Wave = wave
		moves = append(moves, m)
	}
	emptied := slices.DeleteFunc(slices.Clone(free), func(n *node) bool { return !cordoned.Has(n) })
	return trial{free: emptied, isClean: len(emptied) == len(free), moves: moves}
}

// moveToCheaper is for a pod that has no place: rather than keep its node, it tries a cheaper one of those being freed.
// It takes the last of the pod's own pool, or else the last of another. It returns nil if the pod can go to neither.
func (s *search) moveToCheaper(ctx context.Context, p *pod, free []*node, cordoned sets.Set[*node]) (opened *node) {
	for _, inOwnPool := range []bool{true, false} {
		for _, n := range slices.Backward(free[slices.Index(free, p.from):]) {
			if !cordoned.Has(n) || n.cost >= p.from.cost || (n.pool == p.from.pool) != inOwnPool {
				continue
			}
			s.mover.SetCordon(n.Name, false)
			if to, _ := s.move(ctx, p); to != "" {
				return n
			}
			s.mover.SetCordon(n.Name, true)
			break
		}
	}
	return nil
}
