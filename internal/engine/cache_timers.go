package engine

import "time"

// timers invalidate the cached results that depend on the clock. Each node has one time, in Node.recheckAt.
type timers struct {
	used bool      // some rule has called View.RecheckAt
	next time.Time // no node's time is earlier; zero if none has one
	now  time.Time // of the latest view
}

// RecheckAt says that the rule's result for a node may change at a time, although nothing in the cluster has.
// The zero time means never. The rule's [Reads] must have [Reads.AndClock], and it must call this each time that it
// judges the node. A pod that was refused is tried again at that time.
func (v *View) RecheckAt(n *Node, at time.Time) {
	t := &v.cluster.timers
	t.used = true
	if v.findsUntil {
		v.until = Earliest(v.until, at)
	}
	if at != n.recheckAt { // only a short cut, for a time that is given again
		n.recheckAt = Earliest(n.recheckAt, at)
		t.next = Earliest(t.next, at)
	}
}

// readClock returns the time for a new view, and invalidates the results that are out of date by then.
func (c *Cluster) readClock() time.Time {
	now := c.clock.Now()
	t := &c.timers
	if !t.used {
		t.now = now.Round(0)
		return now
	}
	wentBack := now.Before(t.now) // as it does when a plan is rolled back
	t.now = now.Round(0)          // objects' times are compared by the wall clock, so this one must be too
	if !wentBack && (t.next.IsZero() || now.Before(t.next)) {
		return now
	}
	t.next = time.Time{}
	for _, slot := range c.live.appendSlots(nil) {
		n := &c.nodes[slot]
		if wentBack || !n.recheckAt.IsZero() && !now.Before(n.recheckAt) {
			n.recheckAt = time.Time{}
			c.invalidateNode(slot)
		}
		t.next = Earliest(t.next, n.recheckAt)
	}
	return now
}
