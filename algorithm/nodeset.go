package algorithm

import (
	"math"
	"math/bits"
	"slices"
)

// A NodeSet is a set of one cluster's nodes, valid while one pod is judged.
// The zero NodeSet is empty.
type NodeSet struct {
	words []uint64 // a bit per slot; words beyond the end are 0
}

func setOf(n *Node) (s NodeSet) {
	s.add(n.slot)
	return s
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
func (s NodeSet) And(t NodeSet) NodeSet { return s.masked(t, 0) }

// Minus returns the nodes of s that are not in t.
func (s NodeSet) Minus(t NodeSet) NodeSet { return s.masked(t, math.MaxUint64) }

// masked keeps the bits of s that are set in t XOR flip. Most rules keep all
// nodes or none, and neither result allocates: the first shares the words of s.
func (s NodeSet) masked(t NodeSet, flip uint64) NodeSet {
	var kept, lost uint64
	for i, word := range s.words {
		mask := t.word(i) ^ flip
		kept, lost = kept|word&mask, lost|word&^mask
	}
	switch {
	case kept == 0:
		return NodeSet{}
	case lost == 0:
		return s
	}
	words := make([]uint64, len(s.words))
	for i, word := range s.words {
		words[i] = word & (t.word(i) ^ flip)
	}
	return NodeSet{words}
}

func (s NodeSet) word(i int) uint64 {
	if uint(i) < uint(len(s.words)) {
		return s.words[i]
	}
	return 0
}

func (s NodeSet) has(slot int32) bool { return s.word(int(slot>>6))&(1<<(slot&63)) != 0 }

// The methods that change a set are for its sole owner: see masked.

func (s *NodeSet) add(slot int32) {
	i := int(slot >> 6)
	if i >= len(s.words) {
		s.words = grown(s.words, i+1)
	}
	s.words[i] |= 1 << (slot & 63)
}

func (s *NodeSet) remove(slot int32) {
	if i := int(slot >> 6); i < len(s.words) {
		s.words[i] &^= 1 << (slot & 63)
	}
}

func (s *NodeSet) addAll(t NodeSet) {
	s.words = grown(s.words, len(t.words))
	for i, word := range t.words {
		s.words[i] |= word
	}
}

// appendSlots appends the set's slots in rising order.
func (s NodeSet) appendSlots(slots []int32) []int32 {
	for i, word := range s.words {
		first := int32(i << 6)
		if word == math.MaxUint64 { // the usual case, and much the faster
			slots = slices.Grow(slots, 64)[:len(slots)+64]
			for j, run := 0, (*[64]int32)(slots[len(slots)-64:]); j < 64; j++ {
				run[j] = first + int32(j)
			}
			continue
		}
		for ; word != 0; word &= word - 1 {
			slots = append(slots, first+int32(bits.TrailingZeros64(word)))
		}
	}
	return slots
}
