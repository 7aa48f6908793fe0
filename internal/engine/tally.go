package engine

import (
	"iter"
	"slices"
)

// A Tally sums counts of pods over each domain of a topology.
type Tally struct {
	partition *partition
	sums      []int64 // by domain
	isReached []bool  // by domain
	reached   []int32 // the domains that anything was added to

	// Where each node is a domain, these stand in for the sums, and cost the same for any number of pods.
	layers  []layer
	layered NodeSet // the nodes that are in any
}

// A layer adds its weight to each of some nodes.
type layer struct {
	nodes  NodeSet
	weight int64
}

// Tally returns a tally in which every domain is at zero.
func (v *View) Tally(topology Topology) *Tally {
	t := v.cluster.scratch.tally()
	t.partition = v.cluster.partition(topology)
	t.sums = grown(t.sums, len(t.partition.members))
	t.isReached = grown(t.isReached, len(t.partition.members))
	return t
}

// Add adds weight to a domain for each counted pod in it, leaving out the pods
// on nodes that are not among those given.
func (t *Tally) Add(count *Count, weight int64, among NodeSet) {
	if t.partition.hasLoneNodes() {
		for i, plane := range count.bitPlanes() {
			if nodes := plane.And(among).And(t.partition.inside); !nodes.isEmpty() {
				t.layers = append(t.layers, layer{NodeSet{slices.Clone(nodes.words)}, weight << i}) // a recheck may change the plane
				t.layered.addAll(nodes)
			}
		}
		return
	}
	domainOf, sums, isReached, reached := t.partition.domainOf, t.sums, t.isReached, t.reached
	for _, e := range count.nonZero {
		domain := domainOf[e.slot]
		if domain == outside || !among.has(e.slot) {
			continue
		}
		if !isReached[domain] {
			isReached[domain], reached = true, append(reached, domain)
		}
		sums[domain] += weight * int64(e.pods)
	}
	t.reached = reached
}

// At returns the sum for the node's domain, or 0 and false if it is in none.
func (t *Tally) At(n *Node) (sum int64, inside bool) {
	domain := t.partition.domainOf[n.slot]
	return t.sums[domain] + t.layersAt(n.slot), domain != outside
}

func (t *Tally) layersAt(slot int32) (sum int64) {
	for i := range t.layers {
		if t.layers[i].nodes.has(slot) {
			sum += t.layers[i].weight
		}
	}
	return sum
}

// Len returns the number of domains that hold a counted pod.
func (t *Tally) Len() int { return len(t.reached) + t.layered.Len() }

// Sums yields the sums of the domains that hold a counted pod, in no particular order.
func (t *Tally) Sums() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, domain := range t.reached {
			if !yield(t.sums[domain]) {
				return
			}
		}
		for _, slot := range t.layered.appendSlots(nil) {
			if !yield(t.layersAt(slot)) {
				return
			}
		}
	}
}

func (t *Tally) reset() {
	for _, domain := range t.reached {
		t.sums[domain], t.isReached[domain] = 0, false
	}
	clear(t.layers)
	t.partition, t.reached, t.layers, t.layered.words = nil, t.reached[:0], t.layers[:0], t.layered.words[:0]
}
