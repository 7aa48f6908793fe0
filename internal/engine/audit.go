package engine

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// Audit returns a refusal for each of the profile's audited predicates that would have kept the pod off the node.
// The pod is judged as if it were on no node. A predicate that fails gives a refusal too, since it would have stopped
// the pod. So the only errors are those of [SlowWork] that was not finished.
func (c *Cluster) Audit(ctx context.Context, profile *Profile, pod *v1.Pod, node string) (refusals []Refusal, _ error) {
	if len(profile.Audited) == 0 {
		return nil, nil
	}
	p := NewPod(pod)
	for i := range profile.Audited {
		predicate := &profile.Audited[i]
		var found []Refusal
		var last *View
		err := c.judge(ctx, func(v *View) {
			last = v
			c.deletePod(IDOf(pod))
			found = v.audit(ctx, predicate, p, c.node(node))
		})
		switch {
		case err != nil && last.err == nil:
			return nil, err
		case err != nil:
			refusals = append(refusals, Refusal{predicate.Name, Reason{Text: uncheckedText, Detail: err.Error(), IsError: true}})
		case found != nil:
			refusals = append(refusals, found[0])
		}
	}
	return refusals, nil
}

func (v *View) audit(ctx context.Context, predicate *NamedPredicate, p *Pod, n *Node) []Refusal {
	v.rule = &predicate.Name
	if n == nil || v.isDue(v.relaxesAt(predicate, p)) {
		return nil
	}
	f := preparedFilter{Filter: v.filterOf(ctx, predicate, p), rule: v.rule}
	if v.isDiscarded() || f.Everywhere == nil && f.Check == nil {
		return nil
	}
	return v.refusals([]preparedFilter{f}, n)
}
