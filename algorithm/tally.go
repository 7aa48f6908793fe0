package algorithm

import "iter"

// A Tally sums counts of pods over each domain of a topology.
type Tally struct {
	partition *partition
	sums      []int64 // by domain
	isReached []bool  // by domain
	reached   []int32 // the domains that anything was added to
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
	for _, e := range count.nonZero {
		domain := t.partition.domainOf[e.slot]
		if domain == outside || !among.has(e.slot) {
			continue
		}
		if !t.isReached[domain] {
			t.isReached[domain], t.reached = true, append(t.reached, domain)
		}
		t.sums[domain] += weight * int64(e.pods)
	}
}

// At returns the sum for the node's domain, or 0 and false if it is in none.
func (t *Tally) At(n *Node) (sum int64, inside bool) {
	domain := t.partition.domainOf[n.slot]
	return t.sums[domain], domain != outside
}

// Len returns the number of domains that hold a counted pod.
func (t *Tally) Len() int { return len(t.reached) }

// Sums yields the sums of the domains that hold a counted pod, in no particular order.
func (t *Tally) Sums() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, domain := range t.reached {
			if !yield(t.sums[domain]) {
				return
			}
		}
	}
}

func (t *Tally) reset() {
	for _, domain := range t.reached {
		t.sums[domain], t.isReached[domain] = 0, false
	}
	t.partition, t.reached = nil, t.reached[:0]
}

// nodesPerCoarseDomain is the mean size from which a topology's domains are
// worth judging as wholes.
const nodesPerCoarseDomain = 4

// split divides nodes into groups, whose nodes all get one answer, apart from the
// loners. For [PerDomain], the finest of the tallies' coarse topologies gives the
// groups, and a loner is a node that another tally sets apart from an empty domain.
func (c *Cluster) split(reads Reads, among NodeSet) (groups [][]int32, loners NodeSet) {
	if reads.topology != nil {
		for _, count := range reads.apart {
			for _, e := range count.nonZero {
				loners.add(e.slot)
			}
		}
		return c.partition(reads.topology).members, loners.And(among)
	}
	var coarse *partition
	for _, t := range reads.tallies {
		p := t.partition
		if len(p.numbers)*nodesPerCoarseDomain <= len(c.slots) && (coarse == nil || len(p.numbers) > len(coarse.numbers)) {
			coarse = p
		}
	}
	if coarse == nil {
		coarse = c.partition(flat{})
	}
	for _, t := range reads.tallies {
		if t.partition == coarse {
			continue
		}
		loners.addAll(among.Minus(t.partition.inside))
		for _, domain := range t.reached {
			for _, slot := range t.partition.members[domain] {
				loners.add(slot)
			}
		}
	}
	return coarse.members, loners.And(among)
}
