package engine

// derivedValues are the cached results of one function given to [Derive], by slot.
type derivedValues[T any] struct {
	recency
	bySlot []derivedValue[T]
}

type derivedValue[T any] struct {
	value T
	at    uint64 // the cluster's ticks when it was derived
}

// tick advances the cluster's logical clock, which tells whether a derived value is newer than the last change to its node.
func (c *Cluster) tick() uint64 {
	c.ticks++
	return c.ticks
}

// Derive returns a version of derive that caches its result for each node, until something that it [Reads]
// changes. Use it for what a rule works out about a node whatever the pod, such as which of its devices are free.
//
// The reads must come from [NodeObject] or [NodeAndPods], or else nothing is cached. All rules share the keys
// used here, so give yours a type of its own.
func Derive[T any](v *View, reads Reads, derive func(*Node) T) func(*Node) T {
	c := v.cluster
	if c.exhaustive || !reads.hasKey() {
		return derive
	}
	if reads.objects {
		derive = notingReads(c, derive)
	}
	kept, ok := c.derived[reads.key].(*derivedValues[T])
	if !ok {
		kept = &derivedValues[T]{}
		c.derived[reads.key] = kept
	}
	kept.touch()
	kept.bySlot = grown(kept.bySlot, len(c.nodes))

	return func(n *Node) T {
		c.trace.noteReads(reads)
		changed := n.changed
		if reads.scope == nodeAndPods {
			changed = max(changed, n.podsChanged)
		}
		if kept.bySlot[n.slot].at > changed {
			return kept.bySlot[n.slot].value
		}
		provisional := v.stepBudget.provisional
		value := derive(n)
		if v.err == nil && v.stepBudget.provisional == provisional {
			kept.bySlot[n.slot] = derivedValue[T]{value, c.tick()}
		}
		return value
	}
}
