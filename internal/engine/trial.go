package engine

import (
	"context"
	"slices"
)

// A trial asks what the predicates would say of one node if it had other pods.
// It needs the attempt's trace, and must be ended.
type trial struct {
	view   *View
	node   *Node
	stages []stage
	moved  []*AssignedPod

	firmOnly bool // leaves out the predicates that can be relaxed

	// prepare is set if a pod that may move is in a count that a rule took. Pods
	// then really move, and the rules are prepared afresh. Otherwise only the
	// node's own figures change, past the columns and the change log.
	prepare func() []stage
}

// newTrial leaves out the rules that are blind to pods, which must be known to pass the node.
func (v *View) newTrial(ctx context.Context, list *shortlist, n *Node, movable []*AssignedPod) *trial {
	c, t := v.cluster, &list.trial
	*t = trial{view: v, node: n, stages: t.stages[:0], moved: t.moved[:0]}
	aware := func(rule *string) bool { return c.exhaustive || c.trace.saw(rule, sawPods|sawCounts) }
	if c.exhaustive || c.trace.anyRuleSaw(sawPods|sawOtherNodes) || slices.ContainsFunc(movable, func(other *AssignedPod) bool { return v.wouldCount(other, list.pod, everyRule) }) {
		t.prepare = func() []stage {
			queries, terms, claims := c.trace.queries, c.trace.terms, c.trace.claims
			defer func() { c.trace.queries, c.trace.terms, c.trace.claims = queries, terms, claims }()
			return v.prepare(ctx, list.profile, list.pod, aware)
		}
		return t
	}
	// A rule may look at the pods of only some nodes, so what held for the last trial need not for this one.
	for i := range list.stages {
		if s := &list.stages[i]; s.origin == ownRule && aware(s.rule) {
			t.stages = append(t.stages, *s)
		}
	}
	return t
}

// move takes each pod off the node, or puts it there. Its NodeName must be the node's.
func (t *trial) move(pods ...*AssignedPod) {
	c, n := t.view.cluster, t.node
	for _, p := range pods {
		if slices.Contains(t.moved, p) {
			t.moved = without(t.moved, p)
		} else {
			t.moved = append(t.moved, p)
		}
		switch there := slices.Contains(n.pods, p); {
		case t.prepare != nil && there:
			c.deletePod(p.PodID)
		case t.prepare != nil:
			c.setPod(p)
		case there:
			n.pods = without(n.pods, p)
			c.chargeResources(p, n.slot, -1)
		default:
			n.pods = append(n.pods, p)
			c.chargeResources(p, n.slot, +1)
		}
	}
}

// end puts every pod back.
func (t *trial) end() {
	for len(t.moved) > 0 {
		t.move(t.moved[0])
	}
}

// passes reports whether no rule refuses the node. If one does, it is passed to refused, which may be nil.
func (t *trial) passes(refused func(*stage, Verdict)) bool {
	v, stages := t.view, t.stages
	if t.prepare != nil {
		defer v.cluster.scratch.rewind(v.cluster.scratch.mark())
		stages = t.prepare()
	}
	for i := range stages {
		if t.firmOnly && stages[i].isRelaxable() {
			continue
		}
		if verdict := v.check(&stages[i], t.node); verdict != Fits {
			if refused != nil {
				refused(&stages[i], verdict)
			}
			return false
		}
	}
	return v.err == nil
}
