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
	// Evicted are pods on the nodes offered that this offer takes to be gone.
	Evicted []types.UID
}

// NotScored is what [Cluster.ScoreOffer] gives a node that the cluster does not have.
const NotScored = -1

// ScoreOffer returns the total score of each node offered, in their order. It runs no predicate.
func (c *Cluster) ScoreOffer(ctx context.Context, profile *Profile, offer Offer) ([]int64, error) {
	ranks := make([]int64, len(offer.Nodes))
	p := NewPod(offer.Pod)
	err := c.judge(ctx, func(v *View) {
		c.apply(offer)
		slots, offered := c.locate(offer.Nodes)
		totals, _ := v.totals(ctx, profile, p, v.candidates(offered), true)
		for i, slot := range slots {
			if ranks[i] = NotScored; slot != noSlot {
				ranks[i] = totals[slot]
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return ranks, nil
}

const noSlot = -1

// A location is where the nodes of some names are.
type location struct {
	names []string
	slots []int32 // or noSlot, for each name
	found NodeSet
}

// locate remembers its last result, since a scheduler that has had nodes
// screened goes on to have them ranked.
func (c *Cluster) locate(names []string) (slots []int32, found NodeSet) {
	if l := c.located; slices.Equal(l.names, names) {
		return l.slots, l.found
	}
	slots, found = grown(c.located.slots[:0], len(names)), NodeSet{make([]uint64, len(c.live.words))}
	for i, name := range names {
		slot, ok := c.slots[name]
		if slots[i] = noSlot; ok {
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
