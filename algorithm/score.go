package algorithm

import (
	"context"
	"fmt"
	"math"
)

// maxTableSize is the widest range of raw scores that is normalised through a table.
const maxTableSize = 1024

// candidates are the nodes being scored, in both forms.
type candidates struct {
	NodeSet
	slots []int32
}

func (v *View) candidates(set NodeSet) candidates {
	return candidates{set, v.cluster.scratch.list(set)}
}

// totals returns, by slot, the sum of the feasible nodes' weighted scores and preferences.
func (v *View) totals(ctx context.Context, profile *Profile, p *Pod, feasible candidates, exact bool) []int64 {
	c := v.cluster
	c.scratch.totals = grown(c.scratch.totals, len(c.nodes))
	if len(feasible.slots) == 0 {
		return nil
	}
	clear(c.scratch.totals[feasible.slots[0] : feasible.slots[len(feasible.slots)-1]+1])
	for i := 0; i < len(profile.Priorities) && v.err == nil; i++ {
		priority := &profile.Priorities[i]
		v.addScores(priority, v.scorer(ctx, priority, p, feasible), feasible, c.scratch.totals, exact)
	}
	for _, preference := range v.preferences(ctx, profile, p, feasible.NodeSet) {
		score := profile.preferenceScore()
		for _, slot := range c.scratch.list(preference.passing) {
			c.scratch.totals[slot] += score
		}
	}
	return c.scratch.totals
}

func (v *View) scorer(ctx context.Context, priority *WeightedPriority, p *Pod, feasible candidates) Scorer {
	v.rule = &priority.Name
	scorer, err := priority.Scorer(ctx, p, v, feasible.NodeSet)
	v.Fail(err)
	return scorer
}

// addScores adds a priority's weighted score to each feasible node's total.
// Unless exact, it may leave out a score that is the same for all of them.
func (v *View) addScores(priority *WeightedPriority, scorer Scorer, feasible candidates, totals []int64, exact bool) {
	if v.err != nil || scorer.Score == nil {
		return
	}
	scored := feasible
	if scorer.Skip.Len() > 0 {
		scored = v.candidates(feasible.Minus(scorer.Skip))
	} else if !exact && scorer.Reads.isSameEverywhere() {
		return
	}
	raw := v.rawScores(&priority.Name, scorer, scored)
	if v.err != nil || len(scored.slots) == 0 {
		return
	}
	if scorer.Normalize == nil {
		v.Fail(addWeighted(totals, raw, priority.Weight, scored.slots))
		return
	}

	lo, hi := bounds(raw, scored.slots)
	weigh := func(raw int64) int64 {
		score := scorer.Normalize(raw, lo, hi)
		v.Fail(checkRange(score))
		return priority.Weight * score
	}
	switch span := uint64(hi - lo); {
	case span == 0 && !exact && len(scored.slots) == len(feasible.slots):
		weigh(lo) // for its check
	case span < min(maxTableSize, uint64(len(scored.slots))) && !v.cluster.exhaustive:
		table := v.cluster.scratch.table[:0]
		for offset := range int64(span) + 1 {
			table = append(table, weigh(lo+offset))
		}
		for _, slot := range scored.slots {
			totals[slot] += table[raw[slot]-lo]
		}
		v.cluster.scratch.table = table
	default:
		for _, slot := range scored.slots {
			totals[slot] += weigh(raw[slot])
		}
	}
}

// rawScores returns, by slot, what the scorer gives the nodes among those given,
// running it on as few of them as what it reads allows.
func (v *View) rawScores(rule *string, scorer Scorer, among candidates) []int64 {
	c := v.cluster
	c.scratch.raw = grown(c.scratch.raw, len(c.nodes))
	raw, unjudged := c.scratch.raw, among
	col := c.column(rule, scorer.Reads, 64)
	switch {
	case col != nil:
		col.scores = grown(col.scores, len(c.nodes))
		raw, unjudged = col.scores, v.candidates(among.Minus(col.known))
	case scorer.Reads.scope == perDomain && !c.exhaustive:
		groups, loners := c.split(scorer.Reads, among.NodeSet)
		typical := among.Minus(loners)
		unjudged = v.candidates(loners)
		for _, group := range groups {
			if slot := firstAmong(group, typical); slot >= 0 {
				score := scorer.Score(&c.nodes[slot])
				for _, slot := range group {
					raw[slot] = score
				}
			}
		}
	}

	for _, slot := range unjudged.slots {
		raw[slot] = scorer.Score(&c.nodes[slot])
	}
	if col != nil && v.err == nil {
		col.known.addAll(unjudged.NodeSet)
	}
	return raw
}

func addWeighted(totals, scores []int64, weight int64, slots []int32) error {
	for _, slot := range slots {
		score := scores[slot]
		if uint64(score) > MaxScore {
			return checkRange(score)
		}
		totals[slot] += weight * score
	}
	return nil
}

// bounds returns the lowest and highest of the values in the slots.
func bounds(bySlot []int64, slots []int32) (lo, hi int64) {
	lo, hi = math.MaxInt64, math.MinInt64
	for _, slot := range slots {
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
