package engine

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// CheckBinding judges a node that another scheduler has chosen for a pod. It returns a
// refusal only if that may be due to a nominated pod, or to a pod of one of our own
// schedulers. Whatever else is wrong with the choice is that scheduler's business.
func (c *Cluster) CheckBinding(ctx context.Context, profile *Profile, pod *v1.Pod, node string, isOurs func(schedulerName string) bool) (*Refusal, error) {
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
		list := v.admit(ctx, profile, p, setOf(n))
		if v.isVoid() || list.feasible.Has(n) {
			return
		}
		refusals := v.refusals(list.stages, n)

		// The other scheduler may know of room that has been freed, and cannot know of a pod that is only assumed.
		hasAssumed := slices.ContainsFunc(n.pods, func(p *AssignedPod) bool { return p.assumed && isOurs(p.scheduler.Value()) })
		if !hasAssumed {
			for _, own := range v.ownPodsInTheWay(list, n, isOurs) {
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

// ownPodsInTheWay returns our pods on the node and, if a rule that counts pods refuses it, those that were counted elsewhere.
func (v *View) ownPodsInTheWay(list *shortlist, n *Node, isOurs func(string) bool) (own []PodID) {
	c := v.cluster
	for _, p := range n.pods {
		if isOurs(p.scheduler.Value()) {
			own = append(own, p.PodID)
		}
	}
	countsRefuse := slices.ContainsFunc(list.stages, func(s stage) bool { return c.trace.saw(s.rule, sawCounts) && v.check(&s, n) != Fits })
	if !countsRefuse {
		return own
	}
	for _, p := range c.pods {
		if p.slot != n.slot && isOurs(p.scheduler.Value()) && v.wouldCount(p, list.pod, everyRule) {
			own = append(own, p.PodID)
		}
	}
	return own
}
