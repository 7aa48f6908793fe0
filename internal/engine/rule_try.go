package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// TryRules finds custom rules that are broken. It runs each by itself, for each of the pods on every node, and
// returns an error for each rule that sometimes fails and never works. A predicate works if it passes some
// node for some pod, and a priority works if it scores one. It stops early if ctx ends.
func (c *Cluster) TryRules(ctx context.Context, profile *Profile, pods []*v1.Pod) (faults []error) {
	// Audited predicates are left out: one that never works stops no pod, and its audit shows that.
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
type nodeCheck func(context.Context, *Pod, *View) func(*Node) Verdict

func (predicate *NamedPredicate) nodeCheck(ctx context.Context, p *Pod, v *View) func(*Node) Verdict {
	f := v.filterOf(ctx, predicate, p)
	if f.Everywhere != nil {
		return func(*Node) Verdict { return Refused }
	}
	return f.Check
}

func (priority *WeightedPriority) nodeCheck(ctx context.Context, p *Pod, v *View) func(*Node) Verdict {
	scorer := v.scorer(ctx, priority, p, v.nodeList(v.All()))
	if scorer.Score == nil {
		return nil
	}
	return func(n *Node) Verdict {
		scorer.Score(n)
		return Fits
	}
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

// worksOnSomeNode fails the view with the first error, if there is one and no node passes.
func (v *View) worksOnSomeNode(check func(*Node) Verdict) bool {
	v.Fail(v.warning)
	if v.isDiscarded() || check == nil {
		return false
	}
	var first error
	for n := range v.Nodes(v.All()) {
		verdict := check(n)
		v.Fail(v.warning)
		if (v.err == nil && verdict == Fits) || errors.Is(v.err, ErrTooManySteps) {
			return !v.isDiscarded()
		}
		first = cmp.Or(first, v.err)
		v.err, v.warning = nil, nil
	}
	v.err = first
	return false
}
