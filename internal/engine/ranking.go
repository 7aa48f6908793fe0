package engine

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// A Ranking is the short form of an [Explanation], which is cheap enough to work out for every pod.
type Ranking struct {
	// RunnerUp is the best of the other feasible nodes. It is nil if there are none, and both are if the pod fits nowhere.
	Chosen, RunnerUp *RankedNode
	Feasible         int
	// RefusedBy counts the other nodes, under the first rule that refused each.
	RefusedBy map[string]int
}

// A RankedNode is a node with its weighted scores by rule. Scores of 0 are left out.
type RankedNode struct {
	Name   string           `json:"name"`
	Score  int64            `json:"score"`
	Scores map[string]int64 `json:"scores"`
}

// PlaceAndRank is [Cluster.Place], and also says how the choice came about. Ranking scores nodes that
// placing may skip. If that fails, or is slow, the placement stands, and the ranking has no scores.
func (c *Cluster) PlaceAndRank(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Placement, Ranking, error) {
	var placement Placement
	var ranking Ranking
	err := c.attempt(ctx, profile, pod, func(v *View, input attemptInput) {
		filtered := v.filterForPlacing(ctx, input, v.All())
		placement = v.placementFrom(ctx, filtered, seed)
		if v.isDiscarded() {
			return
		}
		v.Fail(catch(func() error {
			ranking = v.rank(ctx, filtered, c.node(placement.Node), seed)
			return nil
		}))
		if v.isDiscarded() {
			v.err, v.stepBudget = nil, stepBudget{}
			ranking = Ranking{Chosen: &RankedNode{Name: placement.Node}, Feasible: filtered.feasible.Len()}
		}
		ranking.RefusedBy = filtered.refusedBy(v.All())
	})
	if err != nil {
		return Placement{}, Ranking{}, err
	}
	return placement, ranking, nil
}

// RankBinding compares the node that another scheduler has chosen for a pod with the others that passed. It leaves RefusedBy unset.
func (c *Cluster) RankBinding(
	ctx context.Context, profile *Profile, pod *v1.Pod, node string, passed *InFlightPod,
) (ranking Ranking, err error) {
	p := NewPod(pod)
	err = c.judge(ctx, func(v *View) {
		c.deletePod(IDOf(pod))
		filtered := &filterResult{attemptInput: attemptInput{profile: profile, pod: p}}
		filtered.feasible.addAll(passed.nodes.And(v.All()))
		chosen := c.node(node)
		if chosen != nil {
			filtered.feasible.add(chosen.slot)
		}
		ranking = v.rank(ctx, filtered, chosen, 0)
	})
	return ranking, err
}

func (v *View) rank(ctx context.Context, filtered *filterResult, chosen *Node, seed uint64) Ranking {
	if chosen == nil || v.isDiscarded() {
		return Ranking{}
	}
	c, feasible := v.cluster, v.nodeList(filtered.feasible)
	columns := v.scoreColumns(ctx, filtered, feasible)
	ranking := Ranking{Chosen: rankedNode(chosen, columns), Feasible: len(feasible.slots)}
	others := slices.DeleteFunc(feasible.slots, func(slot int32) bool { return slot == chosen.slot })
	if len(others) == 0 {
		return ranking
	}
	totals := c.scratch.column(len(c.nodes))
	for _, column := range columns {
		for slot, score := range column.bySlot {
			totals[slot] += score
		}
	}
	ranking.RunnerUp = rankedNode(c.best(totals, others, tieBreakSeed(filtered.pod, seed)), columns)
	return ranking
}

func rankedNode(n *Node, columns []scoreColumn) *RankedNode {
	ranked := &RankedNode{Name: n.Name, Scores: map[string]int64{}}
	for _, column := range columns {
		ranked.Score += column.at(n.slot)
		addTo(ranked.Scores, *column.rule, column.at(n.slot))
	}
	return ranked
}

// refusedBy counts the nodes that each rule refused. The nodes given are those that were filtered.
func (filtered *filterResult) refusedBy(among NodeSet) map[string]int {
	if i := slices.IndexFunc(filtered.filters, refusesEverywhere); i >= 0 {
		return map[string]int{*filtered.filters[i].rule: among.Len()}
	}
	var counts map[string]int
	for _, f := range filtered.filters {
		if f.refused.isEmpty() {
			continue
		}
		if counts == nil {
			counts = map[string]int{}
		}
		counts[*f.rule] += f.refused.Len()
	}
	return counts
}

// A scoreColumn has the weighted scores that one rule gives the feasible nodes. It lasts until the attempt ends.
type scoreColumn struct {
	rule   *string
	scorer Scorer  // set for a priority
	bySlot []int64 // nil if all are 0
}

func (c scoreColumn) at(slot int32) int64 {
	if c.bySlot == nil {
		return 0
	}
	return c.bySlot[slot]
}

// scoreColumns scores every feasible node by every rule, in the order of [Explanation.Scorers].
func (v *View) scoreColumns(ctx context.Context, filtered *filterResult, feasible nodeList) (columns []scoreColumn) {
	c, profile := v.cluster, filtered.profile
	for i := range profile.Priorities {
		if v.err != nil {
			return nil
		}
		priority := &profile.Priorities[i]
		column := scoreColumn{rule: &priority.Name, scorer: v.scorer(ctx, priority, filtered.pod, feasible)}
		if column.scorer.Score != nil {
			column.bySlot = c.scratch.column(len(c.nodes))
			v.addScores(priority, column.scorer, feasible, column.bySlot, true)
		}
		columns = append(columns, column)
	}
	for i := range profile.Extenders {
		if e := &profile.Extenders[i]; e.Weight != 0 {
			given, scores := filtered.replies.of(e), c.scratch.column(len(c.nodes))
			for _, slot := range feasible.slots {
				scores[slot] = given.weightedScore(c.nodes[slot].Name)
			}
			columns = append(columns, scoreColumn{rule: &e.Name, bySlot: scores})
		}
	}
	for _, preference := range v.preferences(ctx, profile, filtered.pod, filtered.feasible) {
		scores := c.scratch.column(len(c.nodes))
		for _, slot := range c.scratch.list(preference.passing) {
			scores[slot] = profile.preferenceScore()
		}
		columns = append(columns, scoreColumn{rule: preference.rule, bySlot: scores})
	}
	return columns
}
