package engine

import "slices"

// maxClasses is about where working on a set for each class costs more than judging each node.
const maxClasses = 256

// classify divides nodes into classes, whose nodes all get one answer, and the
// loners, which must each be judged. No class is empty.
func (c *Cluster) classify(reads Reads, among NodeSet) (classes []NodeSet, loners NodeSet) {
	if reads.scope != perDomain || c.exhaustive {
		return nil, among
	}
	for _, count := range reads.apart {
		for _, e := range count.nonZero {
			loners.add(e.slot)
		}
	}
	if rest := among.Minus(loners); !rest.isEmpty() {
		classes = []NodeSet{rest}
	}
	var cuts []NodeSet
	if reads.topology != nil {
		p := c.partition(reads.topology)
		if len(p.numbers) > maxClasses {
			return nil, among
		}
		classes = divide(classes, p.domains())
	}
	for _, t := range reads.tallies {
		levels, ok := t.levels()
		if !ok || len(classes)*len(levels) > maxClasses {
			return nil, among
		}
		classes, cuts = divide(classes, levels), append(cuts, t.partition.inside)
		for _, l := range t.layers {
			cuts = append(cuts, l.nodes)
		}
	}
	for i := range cuts {
		if classes = divide(classes, cuts[i:i+1]); len(classes) > maxClasses {
			return nil, among
		}
	}
	return classes, among.And(loners)
}

// divide takes from each class its part in each of some sets, which do not overlap.
func divide(classes, sets []NodeSet) []NodeSet {
	for i := range classes { // and not over the parts that are appended
		for _, set := range sets {
			part := classes[i].And(set)
			if part.isEmpty() {
				continue
			}
			rest := classes[i].Minus(set)
			if rest.isEmpty() {
				break
			}
			classes = append(classes, part)
			classes[i] = rest
		}
	}
	return classes
}

// domains returns the nodes of each.
func (p *partition) domains() (sets []NodeSet) {
	for domain := outside + 1; domain < len(p.members); domain++ {
		if len(p.members[domain]) > 0 {
			sets = append(sets, p.set(int32(domain)))
		}
	}
	return sets
}

// levels returns the nodes of the domains that have each sum, unless there are too many sums.
func (t *Tally) levels() (sets []NodeSet, ok bool) {
	p := t.partition
	var sums []int64
	for _, domain := range t.reached {
		i := slices.Index(sums, t.sums[domain])
		if i < 0 {
			if i = len(sums); i == maxClasses {
				return nil, false
			}
			sums, sets = append(sums, t.sums[domain]), append(sets, NodeSet{make([]uint64, len(p.inside.words))})
		}
		if members := p.members[domain]; len(members) > len(p.inside.words) {
			sets[i].addAll(p.set(domain))
		} else {
			for _, slot := range members {
				sets[i].add(slot)
			}
		}
	}
	return sets, true
}
