package engine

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
func (s NodeSet) Minus(t NodeSet) NodeSet {
	if t.words == nil {
		return s
	}
	return s.masked(t, math.MaxUint64)
}

// masked returns the intersection of s with t if flip is 0, and with the complement of t if flip is all ones.
// Most rules keep all the nodes or none, and neither case allocates. If all are kept, the result shares its memory with s.
func (s NodeSet) masked(t NodeSet, flip uint64) NodeSet {
	shared := min(len(s.words), len(t.words))
	if shared > 0 && len(s.words) == len(t.words) && &s.words[0] == &t.words[0] { // they are the same set
		if flip == 0 {
			return s
		}
		return NodeSet{}
	}
	mine, theirs := s.words[:shared], t.words[:shared]
	var kept, lost uint64
	for i, word := range mine {
		mask := theirs[i] ^ flip
		kept |= word & mask
		lost |= word &^ mask
	}
	for _, word := range s.words[shared:] {
		kept |= word & flip
		lost |= word &^ flip
	}
	switch {
	case kept == 0:
		return NodeSet{}
	case lost == 0:
		return s
	}
	words := make([]uint64, len(s.words))
	for i, word := range mine {
		words[i] = word & (theirs[i] ^ flip)
	}
	if flip != 0 {
		copy(words[shared:], s.words[shared:])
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

func (s NodeSet) isEmpty() bool { return s.first() < 0 }

// first returns the lowest slot, or -1.
func (s NodeSet) first() int32 {
	for i, word := range s.words {
		if word != 0 {
			return int32(i<<6 + bits.TrailingZeros64(word))
		}
	}
	return -1
}

// The methods below change a set in place. Sets can share memory (see masked), so only the code that built a set may call them.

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
	end := len(slots)
	slots = slices.Grow(slots, s.Len()+64)
	for i, word := range s.words {
		first, run := int32(i<<6), (*[64]int32)(slots[end:end+64])
		end += bits.OnesCount64(word)
		if word == math.MaxUint64 { // the usual case, and much the faster
			for j := range run {
				run[j] = first + int32(j)
			}
			continue
		}
		for j := 0; word != 0; j, word = j+1, word&(word-1) {
			run[j&63] = first + int32(bits.TrailingZeros64(word))
		}
	}
	return slots[:end]
}
