package algorithm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// TryOut runs each of a profile's custom rules by itself, on some pods and all the
// nodes. It returns an error for each rule that applies to some of the pods, and
// meets an error for every one of those on every node. It stops early if ctx ends.
func (c *Cluster) TryOut(ctx context.Context, profile *Profile, pods []*v1.Pod) (faults []error) {
	for i := range profile.Predicates {
		if predicate := &profile.Predicates[i]; predicate.Custom {
			faults = append(faults, c.tryRule(ctx, &predicate.Name, pods, predicate.nodeCheck))
		}
	}
	for i := range profile.Priorities {
		if priority := &profile.Priorities[i]; priority.Custom {
			faults = append(faults, c.tryRule(ctx, &priority.Name, pods, priority.nodeCheck))
		}
	}
	return slices.DeleteFunc(faults, func(err error) bool { return err == nil })
}

// A nodeCheck prepares a rule for a pod, and returns what runs it on a node, or nil if the rule does not apply.
type nodeCheck func(context.Context, *Pod, *View) func(*Node)

func (predicate *NamedPredicate) nodeCheck(ctx context.Context, p *Pod, v *View) func(*Node) {
	f := v.filterOf(ctx, predicate, p)
	switch {
	case f.Everywhere != nil:
		return func(*Node) {}
	case f.Check != nil:
		return func(n *Node) { f.Check(n) }
	}
	return nil
}

func (priority *WeightedPriority) nodeCheck(ctx context.Context, p *Pod, v *View) func(*Node) {
	scorer := v.scorer(ctx, priority, p, v.candidates(v.All()))
	if scorer.Score == nil {
		return nil
	}
	return func(n *Node) { scorer.Score(n) }
}

func (c *Cluster) tryRule(ctx context.Context, rule *string, pods []*v1.Pod, prepare nodeCheck) error {
	var first error
	for _, pod := range pods {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var worked bool
		p := NewPod(pod)
		err := c.judge(ctx, func(v *View) {
			v.rule, v.quiet = rule, true
			worked = v.worksOnSomeNode(prepare(ctx, p, v))
		})
		if err == nil && worked {
			return nil
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%w; that is for the pod %s, and the rule works for no other pod or node that was tried", err, IDOf(pod))
		}
	}
	return first
}

// worksOnSomeNode fails the view with the first error, if there is one on every node.
func (v *View) worksOnSomeNode(check func(*Node)) bool {
	v.Fail(v.warning)
	if v.isVoid() || check == nil {
		return false
	}
	var first error
	for n := range v.Nodes(v.All()) {
		check(n)
		v.Fail(v.warning)
		if v.err == nil || errors.Is(v.err, ErrTooManySteps) {
			return !v.isVoid()
		}
		first = cmp.Or(first, v.err)
		v.err, v.warning = nil, nil
	}
	v.err = first
	return false
}
