package algorithm

import (
	"context"
	"hash/fnv"
	"math"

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
	err := c.shortlist(ctx, profile, pod, func(v *View, list *shortlist) { out = v.place(ctx, list, seed) })
	if err != nil {
		return Placement{}, err
	}
	return out, nil
}

func (v *View) place(ctx context.Context, list *shortlist, seed uint64) Placement {
	if list.feasible.Len() == 0 {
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
	totals := v.totals(ctx, list.profile, list.pod, feasible, c.exhaustive)
	for _, o := range list.advice.opinions {
		for _, slot := range feasible.slots {
			totals[slot] += o.weightedScore(c.nodes[slot].Name)
		}
	}
	return c.best(totals, feasible.slots, lotsFor(list.pod, seed))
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
			if lot := c.nodes[slot].lot(seed); total > top || lot > highLot {
				winner, top, highLot = slot, total, lot
			}
		}
	}
	return &c.nodes[winner]
}

// lot decides ties. It comes from the node's name, so that the choice is even and owes nothing to slots.
func (n *Node) lot(seed uint64) uint64 { return scramble(n.nameHash ^ seed) }

// lotsFor returns a seed that gives each pod other lots.
func lotsFor(p *Pod, seed uint64) uint64 { return scramble(seed) ^ hashOf(p.Namespace+"/"+p.Name) }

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
