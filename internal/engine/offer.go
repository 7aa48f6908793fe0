package engine

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An Offer is a pod, and the nodes that another scheduler is considering for it.
// The pod is judged as if it were on no node, wherever the cluster has it.
type Offer struct {
	Pod   *v1.Pod
	Nodes []string

	// Objects replace the cluster's nodes of the same names, or add to them, for
	// this offer alone.
	Objects []*v1.Node
	// Evicted are pods on the offered nodes that are treated as gone, for this offer alone.
	Evicted []types.UID
}

// NotScored is what [Cluster.ScoreOffer] gives a node that the cluster does not have.
const NotScored = -1

// ScoreOffer returns the total score of each node offered, in their order. It runs no predicate.
func (c *Cluster) ScoreOffer(ctx context.Context, profile *Profile, offer Offer) ([]int64, error) {
	scores := make([]int64, len(offer.Nodes))
	p := NewPod(offer.Pod)
	err := c.judge(ctx, func(v *View) {
		c.apply(offer)
		slots, offered := c.locate(offer.Nodes)
		totals, _ := v.totals(ctx, profile, p, v.nodeList(offered), true)
		for i, slot := range slots {
			scores[i] = NotScored
			if slot != noSlot {
				scores[i] = totals[slot]
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return scores, nil
}

// noSlot stands for a node that the cluster does not have.
const noSlot = -1

// A location holds the slots of a list of node names.
type location struct {
	names []string
	slots []int32 // or noSlot, for each name
	found NodeSet
}

// locate looks up nodes by name. It caches its last result, because a scheduler usually asks to filter and
// then to score the same nodes.
func (c *Cluster) locate(names []string) (slots []int32, found NodeSet) {
	if l := c.located; slices.Equal(l.names, names) {
		return l.slots, l.found
	}
	slots = grown(c.located.slots[:0], len(names))
	found = NodeSet{make([]uint64, len(c.live.words))}
	for i, name := range names {
		slots[i] = noSlot
		if slot, ok := c.slots[name]; ok {
			slots[i] = slot
			found.add(slot)
		}
	}
	c.located = location{append(c.located.names[:0], names...), slots, found}
	return slots, found
}

// apply changes the cluster into the one that an offer describes. The attempt's transaction undoes that.
func (c *Cluster) apply(offer Offer) {
	for _, node := range offer.Objects {
		c.setNode(node)
	}
	c.deletePod(IDOf(offer.Pod))
	if len(offer.Evicted) == 0 {
		return
	}
	for _, name := range offer.Nodes {
		n := c.node(name)
		if n == nil {
			continue
		}
		for _, p := range slices.Clone(n.pods) {
			if slices.Contains(offer.Evicted, p.UID) {
				c.deletePod(p.PodID)
			}
		}
	}
}
