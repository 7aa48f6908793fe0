package algorithm

import (
	"iter"
	"math/bits"
	"slices"
)

// A NodeSet is a set of one cluster's nodes, valid while one pod is judged.
// The zero NodeSet is empty.
type NodeSet struct {
	words []uint64 // a bit per slot; words beyond the end are 0
}

// Has reports whether n is in the set.
func (s NodeSet) Has(n *Node) bool { return s.has(n.slot) }

// Len returns the number of nodes in the set.
func (s NodeSet) Len() int {
	total := 0
	for _, word := range s.words {
		total += bits.OnesCount64(word)
	}
	return total
}

// And returns the nodes that are in both sets.
func (s NodeSet) And(t NodeSet) NodeSet {
	words := slices.Clone(s.words[:min(len(s.words), len(t.words))])
	for i := range words {
		words[i] &= t.words[i]
	}
	return NodeSet{words}
}

// Minus returns the nodes of s that are not in t.
func (s NodeSet) Minus(t NodeSet) NodeSet {
	words := slices.Clone(s.words)
	for i := range min(len(words), len(t.words)) {
		words[i] &^= t.words[i]
	}
	return NodeSet{words}
}

func (s NodeSet) has(slot int32) bool {
	i := int(slot >> 6)
	return i < len(s.words) && s.words[i]&(1<<(slot&63)) != 0
}

func (s *NodeSet) add(slot int32) {
	i := int(slot >> 6)
	s.words = grown(s.words, i+1)
	s.words[i] |= 1 << (slot & 63)
}

func (s *NodeSet) remove(slot int32) {
	if i := int(slot >> 6); i < len(s.words) {
		s.words[i] &^= 1 << (slot & 63)
	}
}

func (s *NodeSet) put(slot int32, in bool) {
	if in {
		s.add(slot)
	} else {
		s.remove(slot)
	}
}

func (s *NodeSet) addAll(t NodeSet) {
	s.words = grown(s.words, len(t.words))
	for i, word := range t.words {
		s.words[i] |= word
	}
}

// slots yields the set's slots in rising order.
func (s NodeSet) slots() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i, word := range s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(int32(i<<6 | bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
