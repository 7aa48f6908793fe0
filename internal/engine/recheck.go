package engine

import (
	"context"
	"slices"
)

// A recheck runs the predicates on one node again, while pods are added to the node and removed
// from it. That is how victims are found, and how room is kept for nominated pods. It needs the
// attempt's trace, and a transaction to put the pods back.
type recheck struct {
	view   *View
	node   *Node
	stages []stage

	firmOnly bool // leaves out the predicates that can be relaxed

	// prepare is set if a pod that may move is in a count that some rule has taken. Pods then
	// move in full, and the rules are prepared afresh. Otherwise they only move locally.
	prepare func() []stage
}

// newRecheck leaves out the rules that do not look at pods, which must be known to pass the node.
func (v *View) newRecheck(ctx context.Context, list *shortlist, n *Node, movable []*AssignedPod) *recheck {
	c, r := v.cluster, &list.recheck
	*r = recheck{view: v, node: n, stages: r.stages[:0]}
	readsPods := func(rule *string) bool { return c.exhaustive || c.trace.saw(rule, sawPods|sawCounts) }
	isCounted := func(other *AssignedPod) bool { return v.wouldCount(other, list.pod, everyRule) }
	if c.exhaustive || c.trace.anyRuleSaw(sawPods|sawOtherNodes) || slices.ContainsFunc(movable, isCounted) {
		r.prepare = func() []stage {
			queries, terms, claims := c.trace.queries, c.trace.terms, c.trace.claims
			defer func() { c.trace.queries, c.trace.terms, c.trace.claims = queries, terms, claims }()
			return v.prepare(ctx, list.profile, list.pod, readsPods)
		}
		return r
	}
	// A rule may look at the pods of only some nodes, so the stages of the last node may not do for this one.
	for i := range list.stages {
		s := &list.stages[i]
		if s.origin == ownRule && readsPods(s.rule) {
			r.stages = append(r.stages, *s)
		}
	}
	return r
}

// add puts pods on the node. Their NodeName must be the node's.
func (r *recheck) add(pods ...*AssignedPod) {
	for _, p := range pods {
		if r.prepare != nil {
			r.view.cluster.setPod(p)
		} else {
			r.view.cluster.addLocally(p, r.node.slot)
		}
	}
}

func (r *recheck) remove(pods ...*AssignedPod) {
	for _, p := range pods {
		if r.prepare != nil {
			r.view.cluster.deletePod(p.PodID)
		} else {
			r.view.cluster.removeLocally(p, r.node.slot)
		}
	}
}

// addLocally changes only the node's list of pods and its usage. Counts and cached answers
// do not follow, so it must be rolled back before any of them is read.
func (c *Cluster) addLocally(p *AssignedPod, slot int32) {
	n := &c.nodes[slot]
	n.pods = append(n.pods, p)
	c.chargeResources(p, slot, +1)
	c.record(change{kind: podAddedLocally, pod: p, slot: slot})
}

func (c *Cluster) removeLocally(p *AssignedPod, slot int32) {
	n := &c.nodes[slot]
	n.pods = without(n.pods, p)
	c.chargeResources(p, slot, -1)
	c.record(change{kind: podRemovedLocally, pod: p, slot: slot})
}

// passes reports whether no rule refuses the node. If one does, it is passed to refused, which may be nil.
func (r *recheck) passes(refused func(*stage, Verdict)) bool {
	v, stages := r.view, r.stages
	if r.prepare != nil {
		defer v.cluster.scratch.rewind(v.cluster.scratch.mark())
		stages = r.prepare()
	}
	for i := range stages {
		if r.firmOnly && stages[i].isRelaxable() {
			continue
		}
		verdict := v.check(&stages[i], r.node)
		if verdict == Fits {
			continue
		}
		if refused != nil {
			refused(&stages[i], verdict)
		}
		return false
	}
	return v.err == nil
}

// passesWith is [recheck.passes] as if some more pods were on the node.
func (r *recheck) passesWith(pods []*AssignedPod, refused func(*stage, Verdict)) bool {
	c := r.view.cluster
	defer c.rollback(c.begin())
	r.add(pods...)
	return r.passes(refused)
}
