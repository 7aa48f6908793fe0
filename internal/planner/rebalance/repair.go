package rebalance

import (
	"cmp"
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A repair is a pod that breaks a rule where it is, with the node that it would go to if no node were freed.
type repair struct {
	*pod
	to string
}

// findRepairs moves each pod that breaks a rule, until no more can be, and then undoes that.
func (s *search) findRepairs(ctx context.Context) {
	defer s.begin()()
	s.meter.Begin("Judging pods", 0)
	for found := -1; found < len(s.repairs); { // one repair can allow another
		found, s.unrepaired = len(s.repairs), nil
		for _, p := range podsOn(s.nodes) {
			s.meter.Step()
			if !s.hasMoved(p) {
				s.tryRepair(ctx, p)
			}
		}
	}
}

func (s *search) tryRepair(ctx context.Context, p *pod) {
	rule := s.ruleBrokenBy(ctx, p)
	if rule == "" {
		return
	}
	var to, why string
	switch {
	case p.hold != "":
		why = "it " + p.hold
	case p.from.hold != "":
		why = p.Node + " has to stay as it is: " + p.from.hold
	case s.movesMade+len(s.repairs) >= s.MaxMoves:
		why = "--max-moves allows no more"
	default:
		to, why = s.move(ctx, p)
	}
	if why == "" {
		s.repairs = append(s.repairs, repair{p, to})
	} else if s.Scope.Admits(p.Object()) {
		s.unrepaired = append(s.unrepaired, Note{Name: p.String(), Why: "it breaks " + rule + ", but " + why})
	}
}

// makeRepairs is part of emptying nodes. If a repair needs one of the cordoned nodes, that is kept.
func (s *search) makeRepairs(ctx context.Context, cordoned sets.Set[*node], keep func(*node, string)) (moves []Move) {
	for _, r := range s.repairs {
		rule := s.ruleBrokenBy(ctx, r.pod)
		if rule == "" {
			continue
		}
		to, why := s.move(ctx, r.pod)
		if needed := s.nodeNamed[r.to]; why != "" && cordoned.Has(needed) {
			keep(needed, r.String()+" needs its room, in order to satisfy "+rule)
			to, why = s.move(ctx, r.pod)
		}
		if why == "" {
			m := r.moveTo(to, Repair, "it breaks "+rule)
			m.Wave = math.MaxInt
			moves = append(moves, m)
		}
	}
	return moves
}

// ruleBrokenBy returns a rule that would refuse the pod its own node, or "".
// A cordon or a passing trouble of the node does not count. Nor does a rule of the user's while pods are starting there.
func (s *search) ruleBrokenBy(ctx context.Context, p *pod) string {
	if !p.Ready || s.arriving.Has(p.PodID) {
		return ""
	}
	cluster := s.inv.Cluster
	defer cluster.Begin().Rollback()
	current := inventory.Get[*v1.Node](s.inv, "", p.Node)
	if current.Spec.Unschedulable || slices.ContainsFunc(current.Spec.Taints, admission.IsTransientTaint) {
		untroubled := current.DeepCopy()
		untroubled.Spec = v1.NodeSpec{Taints: slices.DeleteFunc(untroubled.Spec.Taints, admission.IsTransientTaint)}
		cluster.Set(untroubled)
	}
	obj := workload.Unbind(cluster, p.Object())
	rules := s.standingRules(s.ProfileOf(obj))
	refusals, _ := cluster.Refusals(ctx, rules, obj, p.Node) // if a rule fails, the pod stays
	isStarting := func(other *inventory.Pod) bool { return other.Active() && !other.Ready }
	i := slices.IndexFunc(refusals, func(r algorithm.Refusal) bool {
		isOwnRule := slices.ContainsFunc(rules.Predicates, func(rule algorithm.NamedPredicate) bool {
			return rule.Custom && rule.Name == r.Rule
		})
		return !r.Undecided && (!isOwnRule || !slices.ContainsFunc(s.inv.PodsOn(p.Node), isStarting))
	})
	if i < 0 {
		return ""
	}
	return refusals[i].Rule + " (" + cmp.Or(refusals[i].Detail, refusals[i].Text) + ")"
}

// standingRules returns the predicates that a running pod is moved for. That leaves out those that give
// way in time, and those on measured use, which would have pods chase the load from node to node.
func (s *search) standingRules(profile *algorithm.Profile) *algorithm.Profile {
	if s.standing[profile] == nil {
		isLeftOut := func(rule algorithm.NamedPredicate) bool {
			watcher, watches := rule.Predicate.(algorithm.Watcher)
			return rule.RelaxAfter > 0 || watches && slices.Contains(watcher.Watches(), algorithm.NodeMetrics)
		}
		s.standing[profile] = &algorithm.Profile{Predicates: slices.DeleteFunc(slices.Clone(profile.Predicates), isLeftOut)}
	}
	return s.standing[profile]
}
