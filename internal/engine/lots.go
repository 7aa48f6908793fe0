package engine

import (
	"cmp"
	"hash/fnv"
	"iter"
	"slices"
)

// lot decides ties. It comes from the node's name, so that the choice is even and owes nothing to slots.
func (c *Cluster) lot(slot int32, seed uint64) uint64 { return scramble(c.nameHashes[slot] ^ seed) }

// lotsFor returns a seed that gives each pod other lots.
func lotsFor(p *Pod, seed uint64) uint64 { return scramble(seed) ^ hashOf(p.Namespace+"/"+p.Name) }

// byLot yields nodes by falling lot. Most searches stop early, so it sorts an eighth of the range at a time.
func (c *Cluster) byLot(slots []int32, seed uint64) iter.Seq[*Node] {
	type ticket struct {
		lot  uint64
		slot int32
	}
	return func(yield func(*Node) bool) {
		tickets := make([]ticket, 0, len(slots)/7)
		for eighth := range uint64(8) {
			tickets = tickets[:0]
			for _, slot := range slots {
				if lot := c.lot(slot, seed); ^lot>>61 == eighth {
					tickets = append(tickets, ticket{lot, slot})
				}
			}
			slices.SortFunc(tickets, func(a, b ticket) int { return cmp.Compare(b.lot, a.lot) })
			for _, t := range tickets {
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
