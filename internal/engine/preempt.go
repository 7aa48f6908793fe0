package engine

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// A Preemption is the way to make room for a pod. Without a Node there is none.
type Preemption struct {
	Node string
	// Victims are by falling importance. Those that are Preempted are on their way out already.
	Victims []AssignedPod
	// Displaced are the pods of lower priority that were nominated to the node.
	Displaced []PodID

	// Wait says that nothing should be done now, and that any nomination should stand.
	Wait bool
}

// Preempt chooses pods of lower priority to evict, for a pod that [Cluster.Place]
// has just rejected. It chooses as kube-scheduler does, and changes nothing: see
// [Cluster.Nominate] and [Cluster.MarkPreempted].
func (c *Cluster) Preempt(ctx context.Context, profile *Profile, pod *v1.Pod, rejection *Rejection, seed uint64) (Preemption, error) {
	if policy := pod.Spec.PreemptionPolicy; policy != nil && *policy == v1.PreemptNever || rejection.Held || rejection.Resets != nil {
		return Preemption{Wait: true}, nil
	}
	if profile.Preemption.Disabled || !c.mayPreempt(pod, rejection) {
		return Preemption{}, nil
	}
	var candidates []Candidate
	var chosen Preemption
	p, extenders := NewPod(pod), profile.extendersFor(pod)
	// step goes on unless there is reason to wait, as when a node has come free since.
	step := func(next func(*View, *shortlist)) error {
		return c.judge(ctx, func(v *View) {
			chosen = Preemption{}
			defer v.startTrace()()
			if list := v.admit(ctx, profile, p, v.All()); !v.isVoid() {
				if chosen.Wait = v.mustWait(list, rejection); !chosen.Wait && !rejection.Undecided {
					next(v, list)
				}
			}
		})
	}
	err := step(func(v *View, list *shortlist) {
		if options := v.optionsFor(ctx, list, seed); extenders == nil {
			chosen = v.choose(ctx, list, options)
		} else if !v.isVoid() {
			candidates = c.candidatesOf(options)
		}
	})
	for i := 0; i < len(extenders) && len(candidates) > 0 && err == nil; i++ {
		candidates, err = extenders[i].narrow(ctx, pod, candidates)
	}
	if len(candidates) > 0 && err == nil {
		err = step(func(v *View, list *shortlist) { chosen = v.choose(ctx, list, optionsOf(candidates)) })
	}
	if err != nil {
		return Preemption{}, err
	}
	return chosen, nil
}

// narrow returns the candidates that the extender accepts.
func (e *NamedExtender) narrow(ctx context.Context, pod *v1.Pod, candidates []Candidate) ([]Candidate, error) {
	var kept []Candidate
	resume := pauseFor(ctx)
	err := catch(func() (err error) {
		kept, err = e.Preempt(ctx, pod, candidates)
		return err
	})
	resume(err)
	switch {
	case err == nil:
		return kept, nil
	case e.Ignorable && ctx.Err() == nil:
		return candidates, nil
	}
	return nil, fmt.Errorf("extender %s: %w", e.Name, err)
}

// mayPreempt spares most pods that fit nowhere a second judgement.
func (c *Cluster) mayPreempt(pod *v1.Pod, rejection *Rejection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nominations[IDOf(pod)] != nil || pod.Status.NominatedNodeName != "" {
		return true // at least it may have to wait
	}
	for other := range c.priorities {
		if other < corev1helpers.PodPriority(pod) {
			return !rejection.Unresolvable
		}
	}
	return false
}

// mustWait reports whether the pod now passes a node that no extender refused, or will
// once predicates relax, or is refused whatever the node, or its last victims have yet to go.
func (v *View) mustWait(list *shortlist, rejection *Rejection) bool {
	c := v.cluster
	if slices.ContainsFunc(list.stages, refusesEverywhere) || !list.opensAt(v.All()).IsZero() ||
		slices.ContainsFunc(c.scratch.list(list.feasible), func(slot int32) bool { return !rejection.ByExtenders.Has(c.nodes[slot].Name) }) {
		return true
	}
	n := c.nominatedNode(list.pod)
	return n != nil && slices.ContainsFunc(appendPodsBelow(nil, list.pod, n), func(p *AssignedPod) bool { return p.Preempted }) && v.evictionCouldHelp(list, n)
}

// choose returns the best of the options that still holds. Extenders may have
// changed their victims, and the cluster may have moved on meanwhile.
func (v *View) choose(ctx context.Context, list *shortlist, options []option) Preemption {
	c, priority := v.cluster, corev1helpers.PodPriority(list.pod.Pod)
	preferences := v.preferences(ctx, list.profile, list.pod, v.All())
	type weighed struct {
		*option
		harm harm
	}
	left := make([]weighed, 0, len(options))
	for i := range options {
		o := weighed{&options[i], options[i].harm(v.now)}
		for _, preference := range preferences {
			if n := c.node(o.node.Name); n == nil || !preference.passing.Has(n) {
				o.harm.waivers++
			}
		}
		if len(o.victims) > 0 && !slices.ContainsFunc(o.victims, func(p *AssignedPod) bool { return p.Priority >= priority }) {
			left = append(left, o)
		}
	}
	for len(left) > 0 { // the first nearly always holds, so sorting would be a waste
		best := slices.MinFunc(left, func(a, b weighed) int { return a.harm.compare(b.harm) })
		if slices.ContainsFunc(slices.Concat(best.victims, best.spared), func(p *AssignedPod) bool { return c.pods[p.PodID] == nil }) {
			return Preemption{Wait: true} // fewer victims may do now
		}
		if chosen := (Preemption{Node: best.node.Name, Victims: copiesOf(best.victims)}); v.isEnough(ctx, list.profile, list.pod, chosen) {
			for _, nominee := range c.nominees[chosen.Node] {
				if nominee.Priority < priority {
					chosen.Displaced = append(chosen.Displaced, nominee.PodID)
				}
			}
			return chosen
		}
		left = slices.DeleteFunc(left, func(o weighed) bool { return o.option == best.option })
	}
	return Preemption{}
}

// FitsAfterPreemption reports whether the predicates would still pass the pod on the node of
// its preemption, once the victims were gone, and with them those of other pods' preemptions.
func (c *Cluster) FitsAfterPreemption(ctx context.Context, profile *Profile, pod *v1.Pod, preemption Preemption) (enough bool) {
	p := NewPod(pod)
	err := c.judge(ctx, func(v *View) {
		if n := c.node(preemption.Node); n != nil {
			for _, other := range slices.Clone(n.pods) {
				if other.Preempted {
					c.deletePod(other.PodID)
				}
			}
		}
		enough = v.isEnough(ctx, profile, p, preemption)
	})
	return err == nil && enough
}

func (v *View) isEnough(ctx context.Context, profile *Profile, p *Pod, preemption Preemption) bool {
	c := v.cluster
	defer c.rollback(c.begin())
	c.deletePod(IDOf(p))
	for i := range preemption.Victims {
		c.deletePod(preemption.Victims[i].PodID)
	}
	n := c.node(preemption.Node)
	return n != nil && v.admit(ctx, profile, p, setOf(n)).feasible.Has(n)
}

// MarkPreempted records that a victim's eviction has begun, or has been given up.
// While it is marked its preemptor waits, and it has used up its share of each
// PodDisruptionBudget until that is next updated. It reports whether the mark
// is new on a pod that nobody is deleting yet, so that the caller must.
func (c *Cluster) MarkPreempted(id PodID, marked bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pods[id]
	if p == nil || p.Preempted == marked || p.Terminating && !marked {
		return false
	}
	p.Preempted = marked
	c.onRollback(func() { p.Preempted = !marked })
	for b := range c.budgetsOf(p) {
		c.saveBudget(b.PodDisruptionBudget)
		if marked && !p.Terminating {
			b.spent++
		} else if !marked && b.spent > 0 {
			b.spent--
		}
	}
	return marked && !p.Terminating
}
