package engine

import (
	"iter"
	"slices"
)

// An InFlightPod is a pod that has passed [Cluster.FilterOffer], but that the other scheduler has not yet been
// seen to bind. It is valid only for the cluster that returned it.
type InFlightPod struct {
	pod   *AssignedPod
	nodes NodeSet // that passed
	since uint64  // the cluster's nodesAdded at the time
}

// ID returns the pod's identity.
func (p *InFlightPod) ID() PodID { return p.pod.PodID }

// mayLandOn reports whether the pod could be bound to the node. Any node that was added after the pod was
// filtered counts, since its slot says nothing about whether it passed.
func (p *InFlightPod) mayLandOn(n *Node) bool { return p.nodes.Has(n) || n.serial > p.since }

// maxTried is the most in-flight pods for which every combination is tried on a node. With more, it is quicker
// to wait for one of them.
const maxTried = 3

// awaited returns an in-flight pod whose placement could change the filters' results for the nodes offered, or
// nil. The filters must have run under a trace. Pods that a rule would count, but to no effect, are added to peers.
func (v *View) awaited(
	p *Pod, filters []preparedFilter, offered NodeSet, earlier iter.Seq[*InFlightPod], peers *[]*InFlightPod,
) *InFlightPod {
	c := v.cluster
	readsAllPods := c.trace.anyRuleRead(readPods | readOtherNodes)
	readsNodesPods := c.trace.anyRuleRead(readPods)
	if !readsNodesPods && !c.trace.anyRuleRead(readCounts) {
		return nil
	}
	var others []*InFlightPod
	for inFlight := range earlier {
		matters := func(rule *string) bool {
			*peers = append(*peers, inFlight)
			return !v.isSettledFor(inFlight, rule, filters)
		}
		switch {
		case inFlight.ID() == IDOf(p):
		case readsAllPods || v.wouldCount(inFlight.pod, p, matters):
			return inFlight
		case readsNodesPods:
			others = append(others, inFlight)
		}
	}
	if len(others) == 0 {
		return nil
	}

	return v.competitorForNodes(others, filters, offered)
}

// competitorForNodes returns an in-flight pod that could change the result for an offered node by landing on it, or nil.
func (v *View) competitorForNodes(others []*InFlightPod, filters []preparedFilter, offered NodeSet) *InFlightPod {
	c := v.cluster
	// A refusal by a rule that does not read the node's pods cannot change.
	for _, f := range filters {
		if f.Everywhere != nil {
			return nil
		}
		if !c.trace.hasRead(f.rule, readPods) {
			offered = offered.Minus(f.refused)
		}
	}
	var competitors []*InFlightPod
	for _, slot := range c.scratch.list(offered) {
		n := &c.nodes[slot]
		competitors = competitors[:0]
		for _, inFlight := range others {
			if inFlight.mayLandOn(n) {
				competitors = append(competitors, inFlight)
			}
		}
		if len(competitors) > maxTried || len(competitors) > 0 && v.couldChangeResult(competitors, filters, n) {
			return competitors[0]
		}
	}
	return nil
}

// wouldCount reports whether the other pod, once placed, would be in a count that some rule read for p. A
// count from a [PodQuery] is considered only if matters returns true for its rule.
func (v *View) wouldCount(other *AssignedPod, p *Pod, matters func(rule *string) bool) bool {
	t := v.cluster.trace
	for _, term := range other.terms {
		for _, asked := range t.terms {
			v.rule = asked.rule
			if asked.wanted(term.Term) && v.Matches(term.Pods, p) {
				return true
			}
		}
	}
	for claim := range other.claims() {
		if slices.Contains(t.claims, claim) {
			return true
		}
	}
	return slices.ContainsFunc(t.queries, func(q tracedQuery) bool {
		return v.cluster.matchesQuery(q.PodQuery, other) && matters(q.rule)
	})
}

// isSettledFor reports whether the rule's filter is [Filter.Settled], and passes every node on which the pod may land.
func (v *View) isSettledFor(inFlight *InFlightPod, rule *string, filters []preparedFilter) bool {
	i := slices.IndexFunc(filters, func(f preparedFilter) bool { return f.rule == rule && f.Settled })
	v.rule = rule
	if i < 0 || inFlight.since != v.cluster.nodesAdded {
		return false
	}
	nodes := inFlight.nodes.And(v.All())
	return v.passing(rule, filters[i].Reads, filters[i].Check, nodes).Len() == nodes.Len()
}

// couldChangeResult reports whether putting any combination of the pods on the node changes whether it passes.
func (v *View) couldChangeResult(competitors []*InFlightPod, filters []preparedFilter, n *Node) bool {
	for _, competitor := range competitors {
		competitor.pod.NodeName = n.Name
	}
	r := recheck{view: v, node: n, filters: filters}
	return r.changesWithAnyOf(competitors, r.passes(nil))
}

func (r *recheck) changesWithAnyOf(competitors []*InFlightPod, passed bool) bool {
	c := r.view.cluster
	for i, competitor := range competitors {
		start := c.begin()
		r.add(competitor.pod)
		changed := r.passes(nil) != passed || r.changesWithAnyOf(competitors[i+1:], passed)
		c.rollback(start)
		if changed {
			return true
		}
	}
	return false
}
