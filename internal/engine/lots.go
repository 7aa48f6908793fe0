package engine

import (
	"cmp"
	"hash/fnv"
	"iter"
	"slices"
)

// tieBreak returns a pseudo-random number for a node. Of nodes with equal scores, the one with the highest
// wins. It comes from the node's name and not its slot, so that the order in which nodes were added does not
// matter.
func (c *Cluster) tieBreak(slot int32, seed uint64) uint64 {
	return scramble(c.nameHashes[slot] ^ seed)
}

// tieBreakSeed mixes the pod's name into the seed, so that each pod breaks ties differently.
func tieBreakSeed(p *Pod, seed uint64) uint64 { return scramble(seed) ^ hashOf(p.Namespace+"/"+p.Name) }

// inTieBreakOrder yields nodes from the highest tie-break to the lowest. Most callers stop early, so it sorts only an
// eighth of the range of values at a time.
func (c *Cluster) inTieBreakOrder(slots []int32, seed uint64) iter.Seq[*Node] {
	type entry struct {
		tieBreak uint64
		slot     int32
	}
	return func(yield func(*Node) bool) {
		entries := make([]entry, 0, len(slots)/7)
		for eighth := range uint64(8) {
			entries = entries[:0]
			for _, slot := range slots {
				if tieBreak := c.tieBreak(slot, seed); ^tieBreak>>61 == eighth {
					entries = append(entries, entry{tieBreak, slot})
				}
			}
			slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.tieBreak, a.tieBreak) })
			for _, t := range entries {
				if !yield(&c.nodes[t.slot]) {
					return
				}
			}
		}
	}
}

func hashOf(s string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s)) // a hash never fails
	return scramble(h.Sum64())
}

// scramble is a one-to-one mix in which each input bit affects the high output bits.
func scramble(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio
	x *= odd
	return (x ^ x>>32) * odd
}
