package engine

import "slices"

// maxClasses is roughly the point at which keeping a set for each class costs more than judging each node.
const maxClasses = 256

// classify divides nodes into classes. A class is a set of nodes that a rule cannot tell apart by what it
// [Reads], so the rule is run on only one of them. No class is empty. The remaining nodes must be judged one by one.
func (c *Cluster) classify(reads Reads, among NodeSet) (classes []NodeSet, oneByOne NodeSet) {
	if reads.scope != perDomain || c.exhaustive {
		return nil, among
	}
	oneByOne = c.exceptionsOf(reads)
	if rest := among.Minus(oneByOne); !rest.isEmpty() {
		classes = []NodeSet{rest}
	}
	var cuts []NodeSet
	if reads.topology != nil {
		p := c.partition(reads.topology)
		if len(p.numbers) > maxClasses {
			return nil, among
		}
		classes = c.scratch.divide(classes, p.domains())
	}
	for _, t := range reads.tallies {
		levels, ok := t.levels()
		if !ok || len(classes)*len(levels) > maxClasses {
			return nil, among
		}
		classes = c.scratch.divide(classes, levels)
		if !among.Minus(t.partition.inside).isEmpty() {
			cuts = append(cuts, t.partition.inside)
		}
		for _, l := range t.layers {
			cuts = append(cuts, l.nodes)
		}
	}
	for i := range cuts {
		classes = c.scratch.divide(classes, cuts[i:i+1])
		if len(classes) > maxClasses {
			return nil, among
		}
	}
	return classes, among.And(oneByOne)
}

// exceptionsOf returns the nodes that a rule can tell from the others of their domain.
func (c *Cluster) exceptionsOf(reads Reads) (nodes NodeSet) {
	for _, count := range reads.apart {
		for _, e := range count.nonZero {
			nodes.add(e.slot)
		}
	}
	for _, name := range reads.named {
		if n := c.node(name); n != nil {
			nodes.add(n.slot)
		}
	}
	return nodes
}

// divide splits the classes, so that each lies wholly inside or wholly outside each set. The sets must not overlap.
func (s *scratch) divide(classes, sets []NodeSet) []NodeSet {
	for i := range classes { // the parts that are appended below are not visited
		for _, set := range sets {
			inside, outside := s.split(classes[i], set)
			if outside.words == nil {
				break
			}
			if inside.words != nil {
				classes = append(classes, inside)
				classes[i] = outside
			}
		}
	}
	return classes
}

// split returns the nodes of a class that are in a set, and those that are not. An empty part is the zero NodeSet.
// The parts last until the attempt ends.
func (s *scratch) split(class, set NodeSet) (inside, outside NodeSet) {
	shared := min(len(class.words), len(set.words))
	mine, theirs := class.words[:shared], set.words[:shared]
	anyInside, anyOutside := uint64(0), uint64(0)
	if !(NodeSet{class.words[shared:]}).isEmpty() {
		anyOutside = 1
	}
	for i := 0; i < len(mine) && (anyInside == 0 || anyOutside == 0); i++ {
		anyInside |= mine[i] & theirs[i]
		anyOutside |= mine[i] &^ theirs[i]
	}
	switch {
	case anyInside == 0:
		return NodeSet{}, class
	case anyOutside == 0:
		return class, NodeSet{}
	}
	in, out := s.set(shared), s.set(len(class.words))
	copy(out[shared:], class.words[shared:])
	for i, word := range mine {
		in[i], out[i] = word&theirs[i], word&^theirs[i]
	}
	return NodeSet{in}, NodeSet{out}
}

// domains returns the set of nodes of each domain.
func (p *partition) domains() (sets []NodeSet) {
	for domain := outside + 1; domain < len(p.members); domain++ {
		if len(p.members[domain]) > 0 {
			sets = append(sets, p.set(int32(domain)))
		}
	}
	return sets
}

// levels groups the tally's nonempty domains by their sum, and returns the nodes of each group. It returns
// false if there are too many different sums.
func (t *Tally) levels() (sets []NodeSet, ok bool) {
	p := t.partition
	var sums []int64
	for _, domain := range t.reached {
		i := slices.Index(sums, t.sums[domain])
		if i < 0 {
			if len(sums) == maxClasses {
				return nil, false
			}
			i = len(sums)
			sums = append(sums, t.sums[domain])
			sets = append(sets, NodeSet{make([]uint64, len(p.inside.words))})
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
