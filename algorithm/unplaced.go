package algorithm

import (
	"iter"
	"math/bits"
	"slices"
)

// An Unplaced is a pod that has passed [Cluster.Screen], and whose node another
// scheduler has yet to reveal. It means something only to the cluster that made it.
type Unplaced struct {
	pod   *AssignedPod
	nodes NodeSet // that passed
	since uint64  // the cluster's nodesAdded at the time
}

// ID returns the pod's identity.
func (u *Unplaced) ID() PodID { return u.pod.PodID }

// mayLandOn allows for a slot's having gone to another node since.
func (u *Unplaced) mayLandOn(n *Node) bool { return u.nodes.Has(n) || n.serial > u.since }

// maxTried is the most unplaced pods whose every combination is tried on a node.
// With more, waiting for one of them is quicker.
const maxTried = 3

// awaited returns one of the earlier pods whose placement could change what the
// stages say of the nodes offered, or nil. The stages must have run under a trace.
func (v *View) awaited(p *Pod, stages []stage, offered NodeSet, earlier iter.Seq[*Unplaced]) *Unplaced {
	c := v.cluster
	surveyed, readsNodesPods := c.trace.anyRuleSaw(sawPods|sawOtherNodes), c.trace.anyRuleSaw(sawPods)
	if !readsNodesPods && !c.trace.anyRuleSaw(sawCounts) {
		return nil
	}
	var others []*Unplaced
	for u := range earlier {
		switch {
		case u.ID() == IDOf(p):
		case surveyed || v.wouldCount(u.pod, p):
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
	var rivals []*Unplaced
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
// taken for p.
func (v *View) wouldCount(other *AssignedPod, p *Pod) bool {
	t := v.cluster.trace
	for _, term := range other.terms {
		if slices.ContainsFunc(t.terms, func(wanted func(Term) bool) bool { return wanted(term.Term) }) && v.Matches(term.Pods, p) {
			return true
		}
	}
	return slices.ContainsFunc(t.queries, func(q PodQuery) bool { return v.cluster.matchesQuery(q, other) })
}

// couldSway reports whether any combination of the rivals, put on the node, turns
// it from passing to failing or back. It bypasses the columns and the change log.
func (v *View) couldSway(rivals []*Unplaced, stages []stage, n *Node) bool {
	present := 0 // a bit for each rival
	toggle := func(i int) {
		p := rivals[i].pod
		if present ^= 1 << i; present&(1<<i) != 0 {
			p.NodeName, n.pods = n.Name, append(n.pods, p)
			v.cluster.chargeResources(p, n.slot, +1)
		} else {
			n.pods = without(n.pods, p)
			v.cluster.chargeResources(p, n.slot, -1)
		}
	}
	defer func() {
		for present != 0 {
			toggle(bits.TrailingZeros(uint(present)))
		}
	}()

	alone := v.passes(stages, n)
	for step := uint(1); step < 1<<len(rivals); step++ { // in Gray code order
		if toggle(bits.TrailingZeros(step)); v.passes(stages, n) != alone {
			return true
		}
	}
	return false
}

func (v *View) passes(stages []stage, n *Node) bool {
	for i := range stages {
		if v.rule = stages[i].rule; stages[i].Check(n) != Fits {
			return false
		}
	}
	return true
}
