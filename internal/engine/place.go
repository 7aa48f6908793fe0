package engine

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Placement is the outcome of judging a pod. It has a Node or a Rejection.
type Placement struct {
	Node string
	// Reserved must be written before the pod is bound: see [Filter] and [Cluster.Reserve].
	Reserved []metav1.Object
	// Waived are the predicates that would refuse the node, had they not been relaxed.
	Waived []string

	Rejection *Rejection
}

// Place chooses a node for the pod from all the cluster's nodes, and changes
// nothing; [Cluster.Assume] makes later pods see the choice.
//
// A pod's nominated node wins if it passes the predicates and the extenders.
// Otherwise the highest total score does, and the seed decides ties. The error is
// a rule's or an extender's fault: a pod that fits nowhere gets a [Rejection] instead.
func (c *Cluster) Place(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Placement, error) {
	var out Placement
	if err := c.attempt(ctx, profile, pod, func(v *View, input attemptInput) { out = v.place(ctx, input, seed) }); err != nil {
		return Placement{}, err
	}
	return out, nil
}

// place tries the pod's nominated node by itself first. If that passes, no other node needs to be checked.
func (v *View) place(ctx context.Context, input attemptInput, seed uint64) Placement {
	if n := v.cluster.nominatedNode(input.pod); n != nil {
		if filtered := v.filterNodes(ctx, input, setOf(n)); v.isDiscarded() || filtered.feasible.Has(n) {
			return v.placementFrom(ctx, filtered, seed)
		}
	}
	return v.placementFrom(ctx, v.filterNodes(ctx, input, v.All()), seed)
}

// placementFrom picks the best of the feasible nodes, or says why there is none.
func (v *View) placementFrom(ctx context.Context, filtered *filterResult, seed uint64) Placement {
	if v.isDiscarded() {
		return Placement{}
	}
	if filtered.feasible.Len() == 0 {
		return Placement{Rejection: v.reject(filtered.filters)}
	}
	n := v.cluster.nominatedNode(filtered.pod)
	if n == nil || !filtered.feasible.Has(n) {
		n = v.highestScoring(ctx, filtered, seed)
	}
	placement := Placement{Node: n.Name, Waived: v.waived(ctx, filtered, setOf(n))}
	for _, f := range filtered.filters {
		v.rule = f.rule
		if f.Reserve != nil && v.err == nil {
			placement.Reserved = append(placement.Reserved, f.Reserve(n)...)
		}
	}
	return placement
}

func (v *View) highestScoring(ctx context.Context, filtered *filterResult, seed uint64) *Node {
	c, feasible := v.cluster, v.nodeList(filtered.feasible)
	if len(feasible.slots) == 1 {
		return &c.nodes[feasible.slots[0]]
	}
	totals, left := v.totals(ctx, filtered.profile, filtered.pod, feasible, c.exhaustive)
	for _, result := range filtered.replies.results {
		for _, slot := range feasible.slots {
			totals[slot] += result.weightedScore(c.nodes[slot].Name)
		}
	}
	for i, r := range left {
		v.rule = &r.Name
		// Skip the nodes that can no longer win. That is not worth it before the first scorer, when no node has
		// much of a lead, nor for a scorer whose results are cached.
		if i > 0 && v.err == nil && c.caches[cacheKeyOf(&r.Name, r.scorer.Reads, pointResults)] == nil {
			feasible = v.possibleWinners(feasible, totals, left[i:])
		}
		v.addScores(r.WeightedPriority, r.scorer, feasible, totals, false)
	}
	return c.best(totals, feasible.slots, tieBreakSeed(filtered.pod, seed))
}

// possibleWinners drops the nodes that could not catch up with the leader, even if each remaining scorer gave them
// [MaxScore].
func (v *View) possibleWinners(among nodeList, totals []int64, left []preparedScorer) nodeList {
	c := v.cluster
	needed := int64(math.MinInt64)
	for _, slot := range among.slots {
		needed = max(needed, totals[slot])
	}
	leader := among.slots[slices.IndexFunc(among.slots, func(slot int32) bool { return totals[slot] == needed })]
	for _, r := range left {
		v.rule = &r.Name
		score := r.scorer.Score(&c.nodes[leader])
		v.Fail(CheckScore(score))
		if v.err != nil {
			return among
		}
		needed -= r.Weight * (MaxScore - score)
	}
	kept := NodeSet{make([]uint64, len(among.words))}
	for i, word := range among.words {
		var high uint64
		for j, total := range totals[min(i*64, len(totals)):min(i*64+64, len(totals))] {
			high |= uint64(needed-1-total) >> 63 << (j & 63) // sets bit j if total >= needed, without a branch
		}
		kept.words[i] = word & high
	}
	return v.nodeList(kept)
}

// best returns the node with the highest total, and of those the one with the highest tie-break.
func (c *Cluster) best(totals []int64, slots []int32, seed uint64) *Node {
	var (
		winner      int32
		top         int64 = math.MinInt64
		topTieBreak uint64
	)
	for _, slot := range slots {
		if total := totals[slot]; total >= top {
			if tieBreak := c.tieBreak(slot, seed); total > top || tieBreak > topTieBreak {
				winner, top, topTieBreak = slot, total, tieBreak
			}
		}
	}
	return &c.nodes[winner]
}
