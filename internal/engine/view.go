package engine

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// A View is a rule's window on the cluster while one pod is judged.
type View struct {
	cluster *Cluster
	now     time.Time
	rule    *string // the name of the rule that is running
	err     error
	warning error     // the last one
	warned  []*string // the rules that have given one

	effort     effort
	explaining bool
	quiet      bool // warnings go no further than the view
}

// Now returns the time at which the attempt began.
func (v *View) Now() time.Time { return v.now }

// All returns every node.
func (v *View) All() NodeSet { return v.cluster.live }

// Nodes yields the nodes of a set, in no particular order.
func (v *View) Nodes(set NodeSet) iter.Seq[*Node] {
	v.cluster.trace.note(sawOtherNodes)
	return func(yield func(*Node) bool) {
		for _, slot := range set.appendSlots(nil) {
			if !yield(&v.cluster.nodes[slot]) {
				return
			}
		}
	}
}

// Select returns the nodes for which match is true. All rules share the keys
// used here, so give yours a type of its own.
func (v *View) Select(reads Reads, match func(*Node) bool) NodeSet {
	if reads.scope != nodeObject {
		v.cluster.trace.note(sawOtherNodes)
	}
	return v.passing(nil, reads, func(n *Node) Verdict { return FitsIf(match(n)) }, v.All())
}

// Fail reports a fault from inside a Check or a Score. The attempt ends with
// the first such error, and no answer given since is kept.
func (v *View) Fail(err error) {
	if v.err == nil && err != nil && !errors.Is(err, errDeferred) {
		v.err = fmt.Errorf("rule %s: %w", *v.rule, err)
	}
}

// Warn reports a fault from inside a Check or a Score that answers all the same. It
// goes to [Cluster.OnWarning]. If a Score then returns 0, [Cluster.Explain] shows it too.
func (v *View) Warn(err error) {
	if v.warning = err; v.cluster.onWarning != nil && !v.quiet && !slices.Contains(v.warned, v.rule) {
		v.warned = append(v.warned, v.rule)
		v.cluster.onWarning(*v.rule, err)
	}
}

// OnWarning has each rule's first [View.Warn] in an attempt passed to a function,
// which runs under the cluster's lock. An answer that is reused warns no more.
func (c *Cluster) OnWarning(warned func(rule string, err error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onWarning = warned
}

// Node returns the node of this name, or nil.
func (v *View) Node(name string) *Node {
	v.cluster.trace.note(sawOtherNodes)
	return v.cluster.node(name)
}
