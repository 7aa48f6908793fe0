package algorithm

import (
	"context"
	"hash/fnv"
	"math"

	v1 "k8s.io/api/core/v1"
)

// A Placement is the outcome of judging a pod. Exactly one field is set.
type Placement struct {
	Node      string
	Rejection *Rejection
}

// Place chooses a node for the pod from all the cluster's nodes, and changes
// nothing; [Cluster.Assume] makes later pods see the choice.
//
// A pod's nominated node wins if it passes the predicates. Otherwise the highest
// total score does, and the seed decides ties. The error is a rule's fault: a
// pod that fits nowhere gets a [Rejection] instead.
func (c *Cluster) Place(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Placement, error) {
	var out Placement
	p := newPod(pod)
	err := c.judge(func(v *View) {
		feasible, stages := v.filter(ctx, profile, p)
		if v.err == nil {
			out = v.place(ctx, profile, p, feasible, stages, seed)
		}
	})
	if err != nil {
		return Placement{}, err
	}
	return out, nil
}

func (v *View) place(ctx context.Context, profile *Profile, p *Pod, feasible NodeSet, stages []stage, seed uint64) Placement {
	c, nodes := v.cluster, v.candidates(feasible)
	if len(nodes.slots) == 0 {
		return Placement{Rejection: v.reject(stages)}
	}
	if n := c.node(p.Status.NominatedNodeName); n != nil && feasible.Has(n) {
		return Placement{Node: n.Name}
	}
	c.scratch.totals = grown(c.scratch.totals, len(c.nodes))
	totals := c.scratch.totals
	clear(totals)
	for i := 0; i < len(profile.Priorities) && len(nodes.slots) > 1 && v.err == nil; i++ {
		v.addScores(ctx, &profile.Priorities[i], p, nodes, totals, c.exhaustive)
	}
	return Placement{Node: c.best(totals, nodes.slots, scramble(seed)^hashOf(p.Namespace+"/"+p.Name)).Name}
}

// best returns the node with the highest total. Tied nodes each draw a lot from
// their name and the seed, so that the choice is even and owes nothing to slots.
func (c *Cluster) best(totals []int64, slots []int32, seed uint64) *Node {
	var (
		winner  int32
		top     int64 = math.MinInt64
		highLot uint64
	)
	for _, slot := range slots {
		if total := totals[slot]; total >= top {
			if lot := scramble(c.nodes[slot].nameHash ^ seed); total > top || lot > highLot {
				winner, top, highLot = slot, total, lot
			}
		}
	}
	return &c.nodes[winner]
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
