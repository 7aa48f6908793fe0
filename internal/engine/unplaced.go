package engine

import (
	"iter"
	"slices"
)

// An InFlightPod is a pod that has passed [Cluster.FilterOffer], and whose node another
// scheduler has yet to reveal. It means something only to the cluster that made it.
type InFlightPod struct {
	pod   *AssignedPod
	nodes NodeSet // that passed
	since uint64  // the cluster's nodesAdded at the time
}

// ID returns the pod's identity.
func (u *InFlightPod) ID() PodID { return u.pod.PodID }

// mayLandOn allows for a slot's having gone to another node since.
func (u *InFlightPod) mayLandOn(n *Node) bool { return u.nodes.Has(n) || n.serial > u.since }

// maxTried is the most unplaced pods whose every combination is tried on a node.
// With more, waiting for one of them is quicker.
const maxTried = 3

// awaited returns one of the earlier pods whose placement could change what the
// stages say of the nodes offered, or nil. The stages must have run under a trace.
// Pods that would be counted, though to no effect, are added to peers.
func (v *View) awaited(p *Pod, stages []stage, offered NodeSet, earlier iter.Seq[*InFlightPod], peers *[]*InFlightPod) *InFlightPod {
	c := v.cluster
	surveyed, readsNodesPods := c.trace.anyRuleSaw(sawPods|sawOtherNodes), c.trace.anyRuleSaw(sawPods)
	if !readsNodesPods && !c.trace.anyRuleSaw(sawCounts) {
		return nil
	}
	var others []*InFlightPod
	for u := range earlier {
		matters := func(rule *string) bool {
			*peers = append(*peers, u)
			return !v.isSettledFor(u, rule, stages)
		}
		switch {
		case u.ID() == IDOf(p):
		case surveyed || v.wouldCount(u.pod, p, matters):
			return u
		case readsNodesPods:
			others = append(others, u)
		}
	}
	if len(others) == 0 {
		return nil
	}

	// Each refusal by a rule that is blind to the node's pods will stand.
	for _, s := range stages {
		if s.Everywhere != nil {
			return nil
		} else if !c.trace.saw(s.rule, sawPods) {
			offered = offered.Minus(s.refused)
		}
	}
	var rivals []*InFlightPod
	for _, slot := range c.scratch.list(offered) {
		n := &c.nodes[slot]
		rivals = rivals[:0]
		for _, u := range others {
			if u.mayLandOn(n) {
				rivals = append(rivals, u)
			}
		}
		if len(rivals) > maxTried || len(rivals) > 0 && v.couldSway(rivals, stages, n) {
			return rivals[0]
		}
	}
	return nil
}

// wouldCount reports whether a pod, once placed, would be in a count that was
// taken for p. Of the counts by query, only those of some rules matter.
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
	return slices.ContainsFunc(t.queries, func(q tracedQuery) bool { return v.cluster.matchesQuery(q.PodQuery, other) && matters(q.rule) })
}

func (v *View) isSettledFor(u *InFlightPod, rule *string, stages []stage) bool {
	i := slices.IndexFunc(stages, func(s stage) bool { return s.rule == rule && s.Settled })
	if v.rule = rule; i < 0 || u.since != v.cluster.nodesAdded {
		return false
	}
	nodes := u.nodes.And(v.All())
	return v.passing(rule, stages[i].Reads, stages[i].Check, nodes).Len() == nodes.Len()
}

// couldSway reports whether any combination of the rivals, put on the node, turns
// it from passing to failing or back.
func (v *View) couldSway(rivals []*InFlightPod, stages []stage, n *Node) bool {
	for _, rival := range rivals {
		rival.pod.NodeName = n.Name
	}
	r := recheck{view: v, node: n, stages: stages}
	return r.changesWithAnyOf(rivals, r.passes(nil))
}

func (r *recheck) changesWithAnyOf(rivals []*InFlightPod, passed bool) bool {
	c := r.view.cluster
	for i, rival := range rivals {
		start := c.begin()
		r.add(rival.pod)
		changed := r.passes(nil) != passed || r.changesWithAnyOf(rivals[i+1:], passed)
		c.rollback(start)
		if changed {
			return true
		}
	}
	return false
}
