package engine

import (
	"cmp"
	"context"
	"hash/fnv"
	"iter"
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
// Otherwise the highest total score does, and the seed decides ties. An error comes from
// a rule or an extender that failed. A pod that fits nowhere gets a [Rejection] instead.
func (c *Cluster) Place(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Placement, error) {
	var out Placement
	place := func(v *View, input attemptInput) {
		out = v.placementFrom(ctx, v.filterForPlacing(ctx, input, v.All()), seed)
	}
	if err := c.attempt(ctx, profile, pod, place); err != nil {
		return Placement{}, err
	}
	return out, nil
}

// An attemptInput is the pod to be judged, with its profile and the results of the profile's extenders.
type attemptInput struct {
	profile *Profile
	pod     *Pod
	replies extenderResults
}

// attempt calls the extenders about a pod, and then runs decide under the cluster's lock.
func (c *Cluster) attempt(ctx context.Context, profile *Profile, pod *v1.Pod, decide func(*View, attemptInput)) error {
	p := NewPod(pod)
	replies, err := c.callExtenders(ctx, profile, p)
	if err != nil {
		return err
	}
	return c.judge(ctx, func(v *View) { decide(v, attemptInput{profile, p, replies}) })
}

// filterForPlacing tries the pod's nominated node by itself first. If that passes, no other node needs to be checked.
func (v *View) filterForPlacing(ctx context.Context, input attemptInput, among NodeSet) *filterResult {
	if n := v.cluster.nominatedNode(input.pod); n != nil && among.Has(n) {
		if filtered := v.filterNodes(ctx, input, setOf(n)); v.isDiscarded() || filtered.feasible.Has(n) {
			return filtered
		}
	}
	return v.filterNodes(ctx, input, among)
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
	c := v.cluster
	feasible := v.nodeList(filtered.feasible)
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

// possibleWinners drops the nodes that could not catch up with the leader, even if each remaining scorer gave them [MaxScore].
func (v *View) possibleWinners(among nodeList, totals []int64, left []preparedScorer) nodeList {
	c := v.cluster
	needed := highest(totals, among.slots)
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
		if word == 0 {
			continue
		}
		var high uint64
		part := totals[i*64 : min(i*64+64, len(totals))]
		for _, total := range slices.Backward(part) {
			high = high<<1 | uint64(needed-1-total)>>63 // sets the bit if the total is enough, without a branch
		}
		kept.words[i] = word & high
	}
	return v.nodeList(kept)
}

// best returns the node with the highest total, and of those the one with the highest tie-break.
// Ties are many and fall at random, so neither loop branches on them.
func (c *Cluster) best(totals []int64, slots []int32, seed uint64) *Node {
	top := highest(totals, slots)
	var winner int32
	var topTieBreak uint64
	for _, slot := range slots {
		isBehind := uint64((totals[slot] - top) >> 63) // all ones, or none
		if tieBreak := (c.tieBreak(slot, seed) | 1) &^ isBehind; tieBreak > topTieBreak {
			winner, topTieBreak = slot, tieBreak
		}
	}
	return &c.nodes[winner]
}

func highest(bySlot []int64, slots []int32) int64 {
	top := int64(math.MinInt64)
	for _, slot := range slots {
		top = max(top, bySlot[slot])
	}
	return top
}

// tieBreak returns a pseudo-random number for a node. Of nodes with equal scores, the one with the highest
// wins. It comes from the node's name and not its slot, so that the order in which nodes were added does not matter.
func (c *Cluster) tieBreak(slot int32, seed uint64) uint64 {
	return scramble(c.nameHashes[slot] ^ seed)
}

// tieBreakSeed mixes the pod's name into the seed, so that each pod breaks ties differently.
func tieBreakSeed(p *Pod, seed uint64) uint64 { return scramble(seed) ^ hashOf(p.Namespace+"/"+p.Name) }

// inTieBreakOrder yields nodes from the highest tie-break to the lowest. Most callers stop early, so it sorts only an
// eighth of the range of values at a time.
func (c *Cluster) inTieBreakOrder(slots []int32, seed uint64) iter.Seq[*Node] {
	type entry struct {
		tieBreak uint64
		slot     int32
	}
	return func(yield func(*Node) bool) {
		entries := make([]entry, 0, len(slots)/7)
		for eighth := range uint64(8) {
			entries = entries[:0]
			for _, slot := range slots {
				if tieBreak := c.tieBreak(slot, seed); ^tieBreak>>61 == eighth {
					entries = append(entries, entry{tieBreak, slot})
				}
			}
			slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.tieBreak, a.tieBreak) })
			for _, e := range entries {
				if !yield(&c.nodes[e.slot]) {
					return
				}
			}
		}
	}
}

func hashOf(s string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s)) // a hash never fails
	return scramble(h.Sum64())
}

// scramble is a one-to-one mix in which each input bit affects the high output bits.
func scramble(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio
	x *= odd
	return (x ^ x>>32) * odd
}
