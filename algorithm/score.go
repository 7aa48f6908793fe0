package algorithm

import (
	"context"
	"fmt"
	"math"
)

// maxTableSize is the widest range of raw scores that is normalised through a table.
const maxTableSize = 1024

// addScores adds a priority's weighted score to each feasible node's total.
// Unless exact, it may leave out a score that is the same for all of them.
func (v *View) addScores(ctx context.Context, priority *WeightedPriority, p *Pod, feasible NodeSet, totals []int64, exact bool) {
	v.rule = &priority.Name
	scorer, err := priority.Scorer(ctx, p, v, feasible)
	if v.Fail(err); v.err != nil || scorer.Score == nil {
		return
	}
	scored := feasible.Minus(scorer.Skip)
	raw := v.rawScores(&priority.Name, scorer, scored)
	lo, hi := bounds(raw, scored)
	if v.err != nil || lo > hi {
		return
	}

	weigh := func(raw int64) int64 {
		if scorer.Normalize != nil {
			raw = scorer.Normalize(raw, lo, hi)
		}
		v.Fail(checkRange(raw))
		return priority.Weight * raw
	}
	switch span := uint64(hi - lo); {
	case span == 0 && !exact && scored.Len() == feasible.Len():
		weigh(lo) // for its check
	case span < min(maxTableSize, uint64(scored.Len())) && !v.cluster.exhaustive:
		table := v.cluster.scratch.table[:0]
		for offset := range int64(span) + 1 {
			table = append(table, weigh(lo+offset))
		}
		for slot := range scored.slots() {
			totals[slot] += table[raw[slot]-lo]
		}
		v.cluster.scratch.table = table
	default:
		for slot := range scored.slots() {
			totals[slot] += weigh(raw[slot])
		}
	}
}

// rawScores returns, by slot, what the scorer gives the nodes among those given,
// running it on as few of them as what it reads allows.
func (v *View) rawScores(rule *string, scorer Scorer, among NodeSet) []int64 {
	c := v.cluster
	c.scratch.raw = grown(c.scratch.raw, len(c.nodes))
	raw, unjudged := c.scratch.raw, among
	col := c.column(rule, scorer.Reads, 64)
	switch {
	case col != nil:
		col.scores = grown(col.scores, len(c.nodes))
		raw, unjudged = col.scores, among.Minus(col.known)
	case scorer.Reads.scope == perDomain && !c.exhaustive:
		var groups [][]int32
		groups, unjudged = c.split(scorer.Reads.tallies, among)
		typical := among.Minus(unjudged)
		for _, group := range groups {
			if slot := firstAmong(group, typical); slot >= 0 {
				score := scorer.Score(&c.nodes[slot])
				for _, slot := range group {
					raw[slot] = score
				}
			}
		}
	}

	for slot := range unjudged.slots() {
		raw[slot] = scorer.Score(&c.nodes[slot])
	}
	if col != nil && v.err == nil {
		col.known.addAll(unjudged)
	}
	return raw
}

// bounds returns the lowest and highest of the set's values. For an empty set, lo > hi.
func bounds(bySlot []int64, set NodeSet) (lo, hi int64) {
	lo, hi = math.MaxInt64, math.MinInt64
	for slot := range set.slots() {
		lo, hi = min(lo, bySlot[slot]), max(hi, bySlot[slot])
	}
	return lo, hi
}

func checkRange(score int64) error {
	if score < 0 || score > MaxScore {
		return fmt.Errorf("score %d is outside 0 to %d", score, MaxScore)
	}
	return nil
}
