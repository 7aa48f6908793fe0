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
	if err := c.attempt(ctx, profile, pod, func(v *View, a applicant) { out = v.place(ctx, a, seed) }); err != nil {
		return Placement{}, err
	}
	return out, nil
}

// place tries the nominated node by itself first, which saves weighing the nominees of all the others.
func (v *View) place(ctx context.Context, a applicant, seed uint64) Placement {
	if n := v.cluster.nominatedNode(a.pod); n != nil {
		if list := v.shortlist(ctx, a, setOf(n)); v.isVoid() || list.feasible.Has(n) {
			return v.settle(ctx, list, seed)
		}
	}
	return v.settle(ctx, v.shortlist(ctx, a, v.All()), seed)
}

// settle takes the best node of a shortlist, or says why it has none.
func (v *View) settle(ctx context.Context, list *shortlist, seed uint64) Placement {
	if v.isVoid() {
		return Placement{}
	} else if list.feasible.Len() == 0 {
		return Placement{Rejection: v.reject(list.stages)}
	}
	n := v.cluster.nominatedNode(list.pod)
	if n == nil || !list.feasible.Has(n) {
		n = v.highestScoring(ctx, list, seed)
	}
	placement := Placement{Node: n.Name, Waived: v.waived(ctx, list, setOf(n))}
	for _, s := range list.stages {
		if v.rule = s.rule; s.Reserve != nil && v.err == nil {
			placement.Reserved = append(placement.Reserved, s.Reserve(n)...)
		}
	}
	return placement
}

func (v *View) highestScoring(ctx context.Context, list *shortlist, seed uint64) *Node {
	c, feasible := v.cluster, v.candidates(list.feasible)
	if len(feasible.slots) == 1 {
		return &c.nodes[feasible.slots[0]]
	}
	totals, left := v.totals(ctx, list.profile, list.pod, feasible, c.exhaustive)
	for _, o := range list.advice.opinions {
		for _, slot := range feasible.slots {
			totals[slot] += o.weightedScore(c.nodes[slot].Name)
		}
	}
	for i, r := range left {
		v.rule = &r.Name
		// Before the first there is seldom a lead to go by, and reading a column is cheaper than this.
		if i > 0 && v.err == nil && c.columns[keyOf(&r.Name, r.scorer.Reads, pointAnswers)] == nil {
			feasible = v.contenders(feasible, totals, left[i:])
		}
		v.addScores(r.WeightedPriority, r.scorer, feasible, totals, false)
	}
	return c.best(totals, feasible.slots, lotsFor(list.pod, seed))
}

// contenders drops the nodes that would not draw level with the leader even on
// full marks from the ratings that are left.
func (v *View) contenders(among candidates, totals []int64, left []rating) candidates {
	c := v.cluster
	needed := int64(math.MinInt64)
	for _, slot := range among.slots {
		needed = max(needed, totals[slot])
	}
	leader := among.slots[slices.IndexFunc(among.slots, func(slot int32) bool { return totals[slot] == needed })]
	for _, r := range left {
		v.rule = &r.Name
		score := r.scorer.Score(&c.nodes[leader])
		if v.Fail(CheckScore(score)); v.err != nil {
			return among
		}
		needed -= r.Weight * (MaxScore - score)
	}
	kept := NodeSet{make([]uint64, len(among.words))}
	for i, word := range among.words {
		var high uint64
		for j, total := range totals[min(i*64, len(totals)):min(i*64+64, len(totals))] {
			high |= uint64(needed-1-total) >> 63 << (j & 63) // the sign, with no branch to guess
		}
		kept.words[i] = word & high
	}
	return v.candidates(kept)
}

// best returns the node with the highest total, and of those the one with the highest lot.
func (c *Cluster) best(totals []int64, slots []int32, seed uint64) *Node {
	var (
		winner  int32
		top     int64 = math.MinInt64
		highLot uint64
	)
	for _, slot := range slots {
		if total := totals[slot]; total >= top {
			if lot := c.lot(slot, seed); total > top || lot > highLot {
				winner, top, highLot = slot, total, lot
			}
		}
	}
	return &c.nodes[winner]
}
