package engine

import (
	"context"
	"slices"
)

// A recheck runs the predicates on one node again, while pods are added to the node and removed
// from it. That is how victims are found, and how room is kept for nominated pods. It needs the
// attempt's trace, and a transaction to put the pods back.
type recheck struct {
	view    *View
	node    *Node
	filters []preparedFilter

	skipRelaxable bool // leaves out the predicates that can be relaxed

	// prepare is set if moving a pod could change a count that some rule has read. Pods are then really added to
	// and removed from the cluster, and the filters are prepared again for each check. Otherwise only the node's
	// own figures change, which is much faster: see addLocally.
	prepare func() []preparedFilter
}

// newRecheck prepares to move the given pods on or off a node. It leaves out the rules that do not read pods,
// so the caller must know that the node passes those.
func (v *View) newRecheck(ctx context.Context, filtered *filterResult, n *Node, movable []*AssignedPod) *recheck {
	c, r := v.cluster, &filtered.recheck
	*r = recheck{view: v, node: n, filters: r.filters[:0]}
	readsPods := func(rule *string) bool { return c.exhaustive || c.trace.hasRead(rule, readPods|readCounts) }
	isCounted := func(other *AssignedPod) bool { return v.wouldCount(other, filtered.pod, everyRule) }
	if c.exhaustive || c.trace.anyRuleRead(readPods|readOtherNodes) || slices.ContainsFunc(movable, isCounted) {
		r.prepare = func() []preparedFilter {
			queries, terms, claims := c.trace.queries, c.trace.terms, c.trace.claims
			defer func() { c.trace.queries, c.trace.terms, c.trace.claims = queries, terms, claims }()
			return v.prepare(ctx, filtered.profile, filtered.pod, readsPods)
		}
		return r
	}
	// A rule may read pods on only some nodes, so the filters chosen for the previous node cannot be reused.
	for i := range filtered.filters {
		f := &filtered.filters[i]
		if f.origin == ownRule && readsPods(f.rule) {
			r.filters = append(r.filters, *f)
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

// addLocally changes only the node's list of pods and its usage. Counts and cached results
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
func (r *recheck) passes(refused func(*preparedFilter, Verdict)) bool {
	v, filters := r.view, r.filters
	if r.prepare != nil {
		defer v.cluster.scratch.rewind(v.cluster.scratch.mark())
		filters = r.prepare()
	}
	for i := range filters {
		if r.skipRelaxable && filters[i].isRelaxable() {
			continue
		}
		verdict := v.check(&filters[i], r.node)
		if verdict == Fits {
			continue
		}
		if refused != nil {
			refused(&filters[i], verdict)
		}
		return false
	}
	return v.err == nil
}

// passesWith is [recheck.passes] as if some more pods were on the node.
func (r *recheck) passesWith(pods []*AssignedPod, refused func(*preparedFilter, Verdict)) bool {
	c := r.view.cluster
	defer c.rollback(c.begin())
	r.add(pods...)
	return r.passes(refused)
}
