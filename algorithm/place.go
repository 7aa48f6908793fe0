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

// A shortlist is a pod with the nodes that nothing refuses.
type shortlist struct {
	profile  *Profile
	pod      *Pod
	feasible candidates
	stages   []stage
	advice   advice
}

// shortlist draws one up and, still under the lock, hands it to then.
func (c *Cluster) shortlist(ctx context.Context, profile *Profile, pod *v1.Pod, then func(*View, *shortlist)) error {
	p := newPod(pod)
	advice, err := c.consult(ctx, profile, p)
	if err != nil {
		return err
	}
	return c.judge(func(v *View) {
		if feasible, stages := v.filter(ctx, profile, p, v.All()); v.err == nil {
			feasible, stages = advice.narrow(v, feasible, stages)
			then(v, &shortlist{profile, p, v.candidates(feasible), stages, advice})
		}
	})
}

func (v *View) place(ctx context.Context, list *shortlist, seed uint64) Placement {
	c, p, slots := v.cluster, list.pod, list.feasible.slots
	switch n := c.node(p.Status.NominatedNodeName); {
	case len(slots) == 0:
		return Placement{Rejection: v.reject(list.stages)}
	case len(slots) == 1:
		return Placement{Node: c.nodes[slots[0]].Name}
	case n != nil && list.feasible.Has(n):
		return Placement{Node: n.Name}
	}
	totals := v.totals(ctx, list.profile, p, list.feasible, c.exhaustive)
	for _, o := range list.advice.opinions {
		for _, slot := range slots {
			totals[slot] += o.weightedScore(c.nodes[slot].Name)
		}
	}
	return Placement{Node: c.best(totals, slots, scramble(seed)^hashOf(p.Namespace+"/"+p.Name)).Name}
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
