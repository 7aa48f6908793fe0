package rebalance

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// checkLabels refuses a label of Survive that no node has, since the plan would then keep no room at all.
func (s *search) checkLabels() error {
	nodes := inventory.List[*v1.Node](s.inv, "")
	for _, label := range s.Survive {
		if !slices.ContainsFunc(nodes, func(n *v1.Node) bool { return n.Labels[label] != "" }) {
			return fmt.Errorf("no node has the label %q of --survive; give one such as %s", label, v1.LabelTopologyZone)
		}
	}
	return nil
}

// keepRoomToSurvive returns as many of the first nodes as can be freed without making any loss worse.
func (s *search) keepRoomToSurvive(ctx context.Context, free []*node) (safe []*node) {
	if len(s.Survive) == 0 || len(free) == 0 {
		return free
	}
	s.meter.Begin("Trying losses", 0)
	before := s.strandedByLosses(ctx, nil)
	isTooMany := func(count int) bool {
		t := s.descend(ctx, free[:count], 0)
		for workload, pods := range s.strandedByLosses(ctx, t.free) {
			if pods > before[workload] {
				return true
			}
		}
		safe = t.free // each count that passes is higher than the last
		return false
	}
	if isTooMany(len(free)) {
		sort.Search(len(free), isTooMany)
	}
	for _, n := range free {
		if !slices.Contains(safe, n) {
			n.failure = "its room is needed to survive a loss by " + strings.Join(s.Survive, " or ")
		}
	}
	return safe
}

// strandedByLosses frees the nodes, and counts for each loss and each workload the pods that would be left pending.
func (s *search) strandedByLosses(ctx context.Context, free []*node) map[string]int {
	defer s.begin()()
	s.empty(ctx, free)
	stranded := map[string]int{}
	result, _ := s.Simulate(ctx, s.inv, plan.Changes{Survive: s.Survive}) // a pod on which a rule fails is pending, and so counts
	for _, loss := range result.Survive {
		for _, p := range loss.Pending {
			stranded[loss.Label+"="+loss.Value+" "+p.Workload]++
		}
	}
	return stranded
}
