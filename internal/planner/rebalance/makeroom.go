package rebalance

import (
	"cmp"
	"context"
	"slices"
	"sort"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// maxClearings is how many nodes are examined for each pending pod.
const maxClearings = 50

// A clearing is the pods that have to leave a node for a pending pod to fit there.
type clearing struct {
	node *node
	pods []*pod
}

// makeRoom returns a stage for each pending pod that moves can make room for, in the order of the scheduler's queue.
func (s *search) makeRoom(ctx context.Context) (stages []Stage, placed []plan.Placed) {
	pending := s.mover.Place(ctx, s.inv.Pending()...)
	s.meter.Begin("Making room", 0)
	hopeless := sets.New[string]() // workloads
	for _, waiting := range pending {
		p := s.inv.Current(algorithm.IDOf(waiting.Pod))
		kin := cmp.Or(workload.Of(p), p.String())
		if !s.Scope.Admits(waiting.Pod) || !p.Active() || hopeless.Has(kin) || gang.Of(waiting.Pod) != nil {
			continue
		}
		stage, node := s.makeRoomFor(ctx, p.PodID)
		switch {
		case node != "":
			stages = append(stages, stage)
			placed = append(placed, plan.Placed{Pod: p.String(), Node: node, About: plan.About{Workload: workload.Of(p)}})
		case p.Owner.Kind == kinds.ReplicaSet:
			hopeless.Insert(kin)
		}
	}
	return stages, placed
}

// makeRoomFor settles the stage with the fewest moves that gets a pod a node. If there is none, the node is "".
func (s *search) makeRoomFor(ctx context.Context, id algorithm.PodID) (_ Stage, node string) {
	stage := Stage{For: id, Cordons: s.cordons(MakeRoom)}
	p := s.inv.Current(id)
	if p == nil || p.Node != "" {
		return stage, ""
	}
	if len(s.mover.Place(ctx, p.Object())) == 0 { // an earlier stage has made more room than its own pod needed
		return stage, s.noteReceived(id)
	}
	pending := s.inv.Current(id).Object()
	stuck := sets.New[*pod]()
	clearings := s.clearings(ctx, pending)
	for len(clearings) > 0 && ctx.Err() == nil {
		slices.SortStableFunc(clearings, func(a, b clearing) int { return len(a.pods) - len(b.pods) })
		c := clearings[0]
		if len(c.pods) > s.MaxMoves-s.movesMade {
			break
		}
		moves, failed := s.clear(ctx, c, pending)
		if moves != nil {
			return Stage{For: id, Cordons: s.cordons(MakeRoom, c.node), Moves: moves}, s.noteReceived(id)
		}
		clearings = clearings[1:]
		if failed != nil { // other pods may be able to leave in its place
			clearings = append(clearings, s.clearingOf(ctx, c.node, pending, stuck.Insert(failed))...)
		}
	}
	return stage, ""
}

// noteReceived keeps the node of a pod that has just been placed from being freed, and returns its name.
func (s *search) noteReceived(id algorithm.PodID) string {
	name := s.inv.Pod(id.Namespace, id.Name).Node
	s.nodeNamed[name].received = id.String()
	return name
}

// clear moves a clearing's pods with their node cordoned, and then places the pending pod. If that
// fails it changes nothing, and returns no moves, and the pod that could not move if there is one.
func (s *search) clear(ctx context.Context, c clearing, pending *v1.Pod) (moves []Move, failed *pod) {
	transaction := s.inv.Begin()
	defer transaction.Rollback()
	s.mover = s.NewMover(s.inv)
	s.mover.SetCordon(c.node.Name, true)
	for _, p := range c.pods {
		to, why := s.move(ctx, p)
		if why != "" {
			return nil, p
		}
		moves = append(moves, p.moveTo(to, MakeRoom, "it makes room for "+algorithm.IDOf(pending).String()))
		moves[len(moves)-1].Wave = len(moves)
	}
	s.mover.SetCordon(c.node.Name, false)
	if len(s.mover.Place(ctx, pending)) > 0 {
		return nil, nil
	}
	transaction.Commit()
	s.movesMade += len(moves)
	for _, m := range moves {
		s.noteReceived(m.ID)
	}
	c.node.pods = slices.DeleteFunc(c.node.pods, s.hasMoved)
	return moves, nil
}

// clearings examines the nodes on which, going by requests alone, the fewest pods are in the way.
func (s *search) clearings(ctx context.Context, pending *v1.Pod) (clearings []clearing) {
	explanation, _ := s.inv.Cluster.Explain(ctx, s.ProfileOf(pending), pending, s.Seed) // after an error it has no nodes
	requests := algorithm.NewPod(pending).Requests
	var nodes []*node
	estimates := map[*node]int{}
	s.inv.Cluster.Inspect(func(v *algorithm.View) {
		for _, report := range explanation.Nodes {
			n := s.nodeNamed[report.Name]
			if n.hold != "" || slices.ContainsFunc(report.Refusals, func(r algorithm.Refusal) bool { return r.Unresolvable }) {
				continue
			}
			if moves, isEnough := fewestToFree(n, v.Node(n.Name), requests); isEnough {
				nodes, estimates[n] = append(nodes, n), moves
			}
		}
	})
	slices.SortStableFunc(nodes, func(a, b *node) int { return estimates[a] - estimates[b] })
	for _, n := range nodes {
		if len(clearings) < maxClearings {
			clearings = append(clearings, s.clearingOf(ctx, n, pending, nil)...)
		}
	}
	return clearings
}

// fewestToFree counts how many of a node's largest movable pods have to go for some requests to fit.
func fewestToFree(n *node, inEngine *algorithm.Node, requests []algorithm.Request) (moves int, isEnough bool) {
	lacking := amounts{}
	for _, r := range requests {
		if usage := inEngine.Usage(r.Name); usage.Allocatable > 0 { // otherwise it comes from devices
			lacking[r.Name] = float64(r.Amount + usage.Requested - usage.Allocatable)
		}
	}
	isLacking := func(r algorithm.Request) bool { return lacking[r.Name] > 0 }
	for _, p := range n.pods {
		if p.hold == "" && slices.ContainsFunc(p.requests, isLacking) {
			lacking.add(p.requests, -1)
			moves++
		}
	}
	return moves, !slices.ContainsFunc(requests, isLacking)
}

// clearingOf takes movable pods off a node, largest first, until the pending pod fits. Then it puts back each that
// need not have gone. It returns no clearing if the pod does not fit even without them all.
func (s *search) clearingOf(ctx context.Context, n *node, pending *v1.Pod, stuck sets.Set[*pod]) []clearing {
	defer s.begin()()
	movable := slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool { return p.hold != "" || stuck.Has(p) })
	fitsWithout := func(pods []*pod) bool {
		defer s.inv.Begin().Rollback()
		for _, p := range pods {
			s.mover.Remove(p.Pod)
		}
		refusals, err := s.inv.Cluster.Refusals(ctx, s.ProfileOf(pending), pending, n.Name)
		return err == nil && len(refusals) == 0
	}
	enough := sort.Search(len(movable)+1, func(count int) bool { return fitsWithout(movable[:count]) })
	if enough == 0 || enough > len(movable) {
		return nil
	}
	leaving := movable[:enough]
	for i := enough - 2; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(leaving), i, i+1); fitsWithout(fewer) {
			leaving = fewer
		}
	}
	return []clearing{{n, leaving}}
}
