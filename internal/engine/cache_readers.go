package engine

import (
	"reflect"
	"slices"
)

// While a rule checks a node for a result that will be cached, the cluster notes each object that the rule asks for,
// whether or not it exists. A change to that object then invalidates the results of just those nodes,
// so no rule has to work out which nodes an object affects.

// An objectRead is one request of a rule, to a kind or to an index: for what is under one key, or for everything.
type objectRead struct {
	kind  reflect.Type
	index objectIndex
	key   IndexKey
	all   bool
}

// readers records which nodes' cached results depend on which objects.
type readers struct {
	current *Node                  // the node being judged, if its reads are to be noted
	slots   map[objectRead][]int32 // sorted
	changes changeLog              // of the nodes whose results have been invalidated
}

// notingReads wraps judge, so that the objects that it reads are noted for the node.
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

// invalidateReaders invalidates the results of the nodes that made a read. It also forgets those nodes, since they
// will be noted again when they are next judged.
func (c *Cluster) invalidateReaders(read objectRead) {
	for _, slot := range c.readers.slots[read] {
		c.invalidateNode(slot)
	}
	delete(c.readers.slots, read)
}

// invalidateNode invalidates those of a node's results that depend on objects or on the clock.
func (c *Cluster) invalidateNode(slot int32) {
	c.readers.changes.record(slot)
	c.nodes[slot].changed = c.tick()
}

// invalidateAllReaders invalidates every result that depends on an object. That also frees the notes about deleted
// objects and nodes.
func (c *Cluster) invalidateAllReaders() {
	for read := range c.readers.slots {
		c.invalidateReaders(read)
	}
}
