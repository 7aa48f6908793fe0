package engine

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// A View is what a rule reads the cluster through, and reports errors to. It is valid only while one pod is judged.
type View struct {
	cluster *Cluster
	now     time.Time
	rule    *string // the name of the rule that is running
	err     error
	warning error     // the last one
	warned  []*string // the rules that have given one

	// While a rejection is worked out, until is the earliest time that has been given to RecheckAt.
	findsUntil bool
	until      time.Time

	stepBudget stepBudget
	explaining bool
	quiet      bool // do not pass warnings to Cluster.onWarning
}

// Now returns the time at which the attempt began.
func (v *View) Now() time.Time { return v.now }

// All returns every node.
func (v *View) All() NodeSet { return v.cluster.live }

// Nodes yields the nodes of a set, in no particular order.
func (v *View) Nodes(set NodeSet) iter.Seq[*Node] {
	v.cluster.trace.note(readOtherNodes)
	return func(yield func(*Node) bool) {
		for _, slot := range set.appendSlots(nil) {
			if !yield(&v.cluster.nodes[slot]) {
				return
			}
		}
	}
}

// Select returns the nodes for which match is true. Reads declares what match depends on, so that its results
// can be cached. All rules share the keys used here, so give yours a type of its own.
func (v *View) Select(reads Reads, match func(*Node) bool) NodeSet {
	if reads.scope != nodeObject {
		v.cluster.trace.note(readOtherNodes)
	}
	return v.passing(nil, reads, func(n *Node) Verdict { return FitsIf(match(n)) }, v.All())
}

// Fail reports an error from inside a Check or a Score, and does nothing if err is nil. The attempt fails with
// the first such error, and no result from then on is cached.
func (v *View) Fail(err error) {
	if v.err == nil && err != nil && !errors.Is(err, errDeferred) {
		v.err = fmt.Errorf("rule %s: %w", *v.rule, err)
	}
}

// Warn reports a problem from inside a Check or a Score without failing the attempt. The warning goes to
// [Cluster.OnWarning]. If a Score then returns 0, [Cluster.Explain] shows it too.
func (v *View) Warn(err error) {
	v.warning = err
	if v.cluster.onWarning != nil && !v.quiet && !slices.Contains(v.warned, v.rule) {
		v.warned = append(v.warned, v.rule)
		v.cluster.onWarning(*v.rule, err)
	}
}

// OnWarning sets the function that receives each rule's first [View.Warn] in an attempt. It runs under the
// cluster's lock. A cached result does not repeat its warning.
func (c *Cluster) OnWarning(warned func(rule string, err error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onWarning = warned
}

// Node returns the node of this name, or nil.
func (v *View) Node(name string) *Node {
	v.cluster.trace.note(readOtherNodes)
	return v.cluster.node(name)
}
