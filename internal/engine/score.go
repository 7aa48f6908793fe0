package engine

import (
	"context"
	"fmt"
	"math"
)

// maxTableSize is the widest range of raw scores that is normalised through a table.
const maxTableSize = 1024

// A nodeList holds the nodes being scored, both as a set and as a list of slots.
type nodeList struct {
	NodeSet
	slots []int32
}

func (v *View) nodeList(set NodeSet) nodeList {
	return nodeList{set, v.cluster.scratch.list(set)}
}

// A preparedScorer is a priority with its [Scorer] for the pod being judged.
type preparedScorer struct {
	*WeightedPriority
	scorer Scorer
}

// totals returns, by slot, the sum of the feasible nodes' weighted scores and preferences.
//
// If exact is false, the totals need only find the winner. A score that is the same for all nodes may then be
// left out. So are the scorers that can rate a node without seeing the others: those are returned, for the
// caller to run on only the nodes that can still win.
func (v *View) totals(ctx context.Context, profile *Profile, p *Pod, feasible nodeList, exact bool) (_ []int64, left []preparedScorer) {
	c := v.cluster
	c.scratch.totals = grown(c.scratch.totals, len(c.nodes))
	if len(feasible.slots) == 0 {
		return nil, nil
	}
	clear(c.scratch.totals[feasible.slots[0] : feasible.slots[len(feasible.slots)-1]+1])
	for i := range profile.Priorities {
		if v.err != nil {
			break
		}
		priority := &profile.Priorities[i]
		scorer := v.scorer(ctx, priority, p, feasible)
		ratesNodesAlone := scorer.Score != nil && scorer.Normalize == nil && scorer.Reads.hasKey() && scorer.Skip.isEmpty()
		if !exact && ratesNodesAlone && priority.Weight > 0 {
			left = append(left, preparedScorer{priority, scorer})
		} else {
			v.addScores(priority, scorer, feasible, c.scratch.totals, exact)
		}
	}
	for _, preference := range v.preferences(ctx, profile, p, feasible.NodeSet) {
		score := profile.preferenceScore()
		for _, slot := range c.scratch.list(preference.passing) {
			c.scratch.totals[slot] += score
		}
	}
	return c.scratch.totals, left
}

func (v *View) scorer(ctx context.Context, priority *WeightedPriority, p *Pod, feasible nodeList) Scorer {
	v.rule = &priority.Name
	scorer, err := priority.Scorer(ctx, p, v, feasible.NodeSet)
	v.Fail(err)
	if scorer.Reads.objects && scorer.Score != nil {
		scorer.Score = notingReads(v.cluster, scorer.Score)
	}
	return scorer
}

// addScores adds a priority's weighted score to each feasible node's total.
// Unless exact, it may leave out a score that is the same for all of them.
func (v *View) addScores(priority *WeightedPriority, scorer Scorer, feasible nodeList, totals []int64, exact bool) {
	if v.err != nil || scorer.Score == nil {
		return
	}
	v.rule = &priority.Name
	scored := feasible
	if !scorer.Skip.isEmpty() {
		scored = v.nodeList(feasible.Minus(scorer.Skip))
		exact = true
	} else if !exact && scorer.Reads.isSameEverywhere() {
		return
	}
	switch {
	case scorer.Reads.scope == perDomain:
		v.addByClass(priority, scorer, scored.NodeSet, totals, exact)
	case scorer.Normalize == nil:
		addPoints(totals, v.points(&priority.Name, scorer, scored), priority.Weight, scored.slots, !exact)
	default:
		raw := v.rawScores(&priority.Name, scorer, scored)
		weigh := v.weigher(priority, scorer, raw, scored.slots)
		for _, slot := range scored.slots {
			if v.err != nil {
				break
			}
			totals[slot] += weigh(raw[slot])
		}
	}
}

// addByClass is addScores for a scorer that needs to score only one node of each class. Unless exact, it
// subtracts the score of the largest class from every node, so that most totals need no change.
func (v *View) addByClass(priority *WeightedPriority, scorer Scorer, scored NodeSet, totals []int64, exact bool) {
	c := v.cluster
	classes, oneByOne := c.classify(scorer.Reads, scored)
	var judged NodeSet
	judged.addAll(oneByOne)
	for _, class := range classes {
		judged.add(class.first())
	}
	samples := v.nodeList(judged)
	raw := v.rawScores(&priority.Name, scorer, samples)
	if v.err != nil {
		return
	}
	weigh := v.weigher(priority, scorer, raw, samples.slots)
	var usual int64
	if !exact && classes != nil {
		usual = weigh(raw[largest(classes).first()])
	}
	for _, class := range classes {
		if lead := weigh(raw[class.first()]) - usual; lead != 0 {
			for _, slot := range c.scratch.list(class) {
				totals[slot] += lead
			}
		}
	}
	for _, slot := range c.scratch.list(oneByOne) {
		totals[slot] += weigh(raw[slot]) - usual
	}
}

func largest(sets []NodeSet) (found NodeSet) {
	most := -1
	for _, set := range sets {
		if size := set.Len(); size > most {
			found, most = set, size
		}
	}
	return found
}

// weigher returns the function that normalises and weighs the raw scores in some slots.
func (v *View) weigher(priority *WeightedPriority, scorer Scorer, raw []int64, slots []int32) func(raw int64) int64 {
	lo, hi := bounds(raw, slots)
	weigh := func(score int64) int64 {
		if scorer.Normalize != nil {
			score = scorer.Normalize(score, lo, hi)
		}
		v.Fail(CheckScore(score))
		return priority.Weight * score
	}
	span := uint64(hi - lo)
	if span >= min(maxTableSize, uint64(len(slots))) || scorer.Normalize == nil || v.err != nil || v.cluster.exhaustive {
		return weigh
	}
	const unasked = math.MinInt64 // the table is filled on demand, since Normalize may fail on a score that no node has
	table := v.cluster.scratch.table[:0]
	for range span + 1 {
		table = append(table, unasked)
	}
	v.cluster.scratch.table = table
	return func(score int64) int64 {
		if table[score-lo] == unasked {
			table[score-lo] = weigh(score)
		}
		return table[score-lo]
	}
}

// bounds returns the lowest and highest of the values in the slots.
func bounds(bySlot []int64, slots []int32) (lo, hi int64) {
	lo, hi = math.MaxInt64, math.MinInt64
	for _, slot := range slots {
		lo, hi = min(lo, bySlot[slot]), max(hi, bySlot[slot])
	}
	return lo, hi
}

// CheckScore returns an error for a score outside 0 to [MaxScore].
func CheckScore(score int64) error {
	if score < 0 || score > MaxScore {
		return fmt.Errorf("score %d is outside 0 to %d", score, MaxScore)
	}
	return nil
}

// BulkScorer returns a scorer for a rule that reads only cpu and memory. Its function scores all the nodes in some slots at
// once, and all its other arguments are by slot. For rules as cheap as these, a call for each node would be half of the time.
func BulkScorer(v *View, reads Reads, score func(slots []int32, cpu, memory []Usage, points []uint8)) Scorer {
	c := v.cluster
	c.trace.note(readPods)
	inBulk := func(slots []int32, points []uint8) {
		cpu, memory := &c.resources.cpu, &c.resources.memory
		cpu.bySlot, memory.bySlot = grown(cpu.bySlot, len(c.nodes)), grown(memory.bySlot, len(c.nodes))
		score(slots, cpu.bySlot, memory.bySlot, points)
	}
	return Scorer{Reads: reads, inBulk: inBulk, Score: func(n *Node) int64 {
		s := &c.scratch
		s.oneSlot[0], s.onePoint = n.slot, grown(s.onePoint, len(c.nodes))
		inBulk(s.oneSlot[:], s.onePoint)
		return int64(s.onePoint[n.slot])
	}}
}

// addPoints adds weighted points to the totals of some slots. If mayAddToOthers, it can do so for the slots between them too.
func addPoints(totals []int64, points []uint8, weight int64, slots []int32, mayAddToOthers bool) {
	if len(slots) == 0 {
		return
	}
	first, end := slots[0], slots[len(slots)-1]+1
	if mayAddToOthers && 2*len(slots) > int(end-first) { // a loop over all of them is twice as fast
		totals = totals[first:end]
		for i, p := range points[first:end] {
			totals[i] += weight * int64(p)
		}
		return
	}
	for _, slot := range slots {
		totals[slot] += weight * int64(points[slot])
	}
}
