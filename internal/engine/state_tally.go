package engine

import (
	"iter"
	"slices"
)

// A Tally adds up one or more [Count] values over each domain of a topology, such as the matching pods in each
// zone. Get one from [View.Tally]. Unlike a Count it is not cached, and lasts only while one pod is judged.
type Tally struct {
	partition *partition
	sums      []int64 // by domain
	isReached []bool  // by domain
	reached   []int32 // the domains that anything was added to

	// If each domain has one node, as for hostnames, layers are used instead of sums. There is one for each bit
	// plane of a count, so the cost does not grow with the number of pods.
	layers  []layer
	layered NodeSet // the nodes that are in any layer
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

// Add adds weight to a domain's sum for each pod of the count that is in the domain. It counts only the pods
// on the given nodes.
func (t *Tally) Add(count *Count, weight int64, among NodeSet) {
	if t.partition.hasOneNodePerDomain() {
		for i, plane := range count.bitPlanes() {
			if nodes := plane.And(among).And(t.partition.inside); !nodes.isEmpty() {
				own := NodeSet{slices.Clone(nodes.words)} // a recheck may change the plane
				t.layers = append(t.layers, layer{own, weight << i})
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
			isReached[domain] = true
			reached = append(reached, domain)
		}
		sums[domain] += weight * e.pods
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
	t.partition = nil
	t.reached = t.reached[:0]
	t.layers = t.layers[:0]
	t.layered.words = t.layered.words[:0]
}
