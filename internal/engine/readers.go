package engine

import (
	"reflect"
	"slices"
)

// While a node is judged for an answer that will be kept, the cluster notes each
// object that the rule asks for, whether or not it exists. A change to the object then
// strikes out just the nodes that read it, and no rule has to work out which those are.

// An objectRead is something that a rule can ask for: of a kind or of an index,
// either what is under one key or all that there is.
type objectRead struct {
	kind  reflect.Type
	index objectIndex
	key   IndexKey
	all   bool
}

// readers are the nodes whose kept answers depend on objects.
type readers struct {
	current *Node                  // the node being judged, if its reads are to be noted
	slots   map[objectRead][]int32 // sorted
	changes changeLog              // of the nodes that have been struck out
}

// notingReads returns a function like judge that has its reads of objects noted for the node.
func notingReads[T any](c *Cluster, judge func(*Node) T) func(*Node) T {
	return func(n *Node) T {
		outer := c.readers.current
		c.readers.current = n
		answer := judge(n)
		c.readers.current = outer
		return answer
	}
}

func (c *Cluster) noteRead(read objectRead) {
	n := c.readers.current
	if n == nil {
		return
	}
	slots := c.readers.slots[read]
	if i, noted := slices.BinarySearch(slots, n.slot); !noted {
		c.readers.slots[read] = slices.Insert(slots, i, n.slot)
	}
}

// strikeReaders forgets them too, since they will read again when they are next judged.
func (c *Cluster) strikeReaders(read objectRead) {
	for _, slot := range c.readers.slots[read] {
		c.readers.changes.record(slot)
		c.nodes[slot].changed = c.tick()
	}
	delete(c.readers.slots, read)
}

// strikeAllReaders is how the notes about objects and nodes that have gone are freed.
func (c *Cluster) strikeAllReaders() {
	for read := range c.readers.slots {
		c.strikeReaders(read)
	}
}
