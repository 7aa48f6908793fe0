package engine

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// CheckBinding judges a node that another scheduler has chosen for a pod. It returns a refusal only if the
// cause may be a nominated pod, or a pod of one of our own schedulers, which the other scheduler may not know of.
// It ignores anything else that is wrong with the choice.
func (c *Cluster) CheckBinding(
	ctx context.Context, profile *Profile, pod *v1.Pod, node string, isOurs func(schedulerName string) bool,
) (*Refusal, error) {
	var found *Refusal
	p := NewPod(pod)
	err := c.judge(ctx, func(v *View) {
		found = nil
		c.deletePod(IDOf(pod))
		defer v.startTrace()()
		n := c.node(node)
		if n == nil {
			return
		}
		filtered := v.runPredicates(ctx, profile, p, setOf(n))
		if v.isDiscarded() || filtered.feasible.Has(n) {
			return
		}
		refusals := v.refusals(filtered.filters, n)

		// If one of our pods is only assumed on the node, the other scheduler cannot have seen it, and every refusal
		// counts. Otherwise it may know of freed room before we do, so only the refusals that our pods cause count.
		hasAssumed := slices.ContainsFunc(n.pods, func(p *AssignedPod) bool { return p.assumed && isOurs(p.scheduler.Value()) })
		if !hasAssumed {
			for _, own := range v.ownPodsInTheWay(filtered, n, isOurs) {
				c.deletePod(own)
			}
			for _, remaining := range v.refusals(v.prepare(ctx, profile, p, everyRule), n) {
				refusals = slices.DeleteFunc(refusals, func(r Refusal) bool { return r.Rule == remaining.Rule && r.Text == remaining.Text })
			}
		}
		if len(refusals) > 0 {
			found = &refusals[0]
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// ownPodsInTheWay returns our pods on the node. If a rule that counts pods refuses the node, it also returns
// our pods on other nodes that were counted.
func (v *View) ownPodsInTheWay(filtered *filterResult, n *Node, isOurs func(string) bool) (own []PodID) {
	c := v.cluster
	for _, p := range n.pods {
		if isOurs(p.scheduler.Value()) {
			own = append(own, p.PodID)
		}
	}
	countsRefuse := slices.ContainsFunc(filtered.filters, func(f preparedFilter) bool {
		return c.trace.hasRead(f.rule, readCounts) && v.check(&f, n) != Fits
	})
	if !countsRefuse {
		return own
	}
	for _, p := range c.pods {
		if p.slot != n.slot && isOurs(p.scheduler.Value()) && v.wouldCount(p, filtered.pod, everyRule) {
			own = append(own, p.PodID)
		}
	}
	return own
}
