package engine

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// A Preemption says which pods to evict from which node, to make room for a pod. If Node is empty, none are to be evicted.
type Preemption struct {
	Node string
	// Victims are sorted with the most important first. Those that are Preempted are being evicted already.
	// Ahead of them come any pods, on whatever node, that must go because they are of a victim's gang.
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
	if neverPreempts(pod) || rejection.Held || rejection.Resets != nil {
		return Preemption{Wait: true}, nil
	}
	if profile.Preemption.Disabled || !c.mayPreempt(pod, rejection) {
		return Preemption{}, nil
	}
	var candidates []Candidate
	var chosen Preemption
	p := NewPod(pod)
	extenders := profile.extendersFor(pod)
	// step runs the predicates again and then calls next, unless there is reason to wait, such as a node that has come free.
	step := func(next func(*View, *filterResult)) error {
		return c.judge(ctx, func(v *View) {
			chosen = Preemption{}
			defer v.startTrace()()
			filtered := v.runPredicates(ctx, profile, p, v.All())
			if v.isDiscarded() {
				return
			}
			chosen.Wait = v.mustWait(filtered, rejection)
			if !chosen.Wait && !rejection.Undecided {
				next(v, filtered)
			}
		})
	}
	err := step(func(v *View, filtered *filterResult) {
		victimSets := v.findVictims(ctx, filtered, seed)
		if extenders == nil {
			chosen = v.choose(ctx, filtered, victimSets)
		} else if !v.isDiscarded() {
			candidates = c.candidatesOf(victimSets)
		}
	})
	if err == nil {
		candidates, err = narrowByExtenders(ctx, extenders, pod, candidates)
	}
	if err == nil && len(candidates) > 0 {
		err = step(func(v *View, filtered *filterResult) { chosen = v.choose(ctx, filtered, victimSetsOf(candidates)) })
	}
	if err != nil {
		return Preemption{}, err
	}
	return chosen, nil
}

func neverPreempts(pod *v1.Pod) bool {
	return pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == v1.PreemptNever
}

// narrowByExtenders passes the candidates through each extender in turn, and returns those that all of them accept.
func narrowByExtenders(ctx context.Context, extenders []extenderResult, pod *v1.Pod, candidates []Candidate) (_ []Candidate, err error) {
	for _, e := range extenders {
		if len(candidates) == 0 {
			break
		}
		candidates, err = e.narrow(ctx, pod, candidates)
		if err != nil {
			return nil, err
		}
	}
	return candidates, nil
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

// mayPreempt is a cheap test that saves most rejected pods from being judged a second time.
func (c *Cluster) mayPreempt(pod *v1.Pod, rejection *Rejection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nominations[IDOf(pod)] != nil || pod.Status.NominatedNodeName != "" {
		return true // a nominated pod may have to wait for its victims
	}
	return !rejection.Unresolvable && c.hasPodsBelow(corev1helpers.PodPriority(pod))
}

func (c *Cluster) hasPodsBelow(priority int32) bool {
	for other := range c.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// mustWait reports whether it would be wrong or useless to evict pods for this one now.
func (v *View) mustWait(filtered *filterResult, rejection *Rejection) bool {
	c := v.cluster
	if slices.ContainsFunc(filtered.filters, refusesEverywhere) {
		return true
	}
	if !filtered.opensAt(v.All()).IsZero() {
		return true // a node will pass once predicates are relaxed
	}
	for _, slot := range c.scratch.list(filtered.feasible) {
		if !rejection.ByExtenders.Has(c.nodes[slot].Name) {
			return true // a node has come free since the rejection
		}
	}
	n := c.nominatedNode(filtered.pod)
	if n == nil {
		return false
	}
	victimsRemain := slices.ContainsFunc(appendPodsBelow(nil, filtered.pod, n), func(p *AssignedPod) bool { return p.Preempted })
	return victimsRemain && v.evictionCouldHelp(filtered, n)
}

// choose returns the cheapest candidate that is still valid. Extenders may have changed the victims,
// and the cluster may have changed while they were called.
func (v *View) choose(ctx context.Context, filtered *filterResult, victimSets []candidateVictims) Preemption {
	c := v.cluster
	priority := corev1helpers.PodPriority(filtered.pod.Pod)
	isGone := func(p *AssignedPod) bool { return c.pods[p.PodID] == nil }
	left := v.withCosts(ctx, filtered, victimSets)
	for len(left) > 0 { // the cheapest is nearly always valid, so sorting would be a waste
		best := slices.MinFunc(left, func(a, b costedVictims) int { return a.cost.compare(b.cost) })
		if slices.ContainsFunc(slices.Concat(best.victims, best.spared), isGone) {
			return Preemption{Wait: true} // fewer victims may be enough by now
		}
		chosen := Preemption{Node: best.node.Name, Victims: copiesOf(slices.Concat(best.fellows, best.victims))}
		if v.isEnough(ctx, filtered.profile, filtered.pod, chosen) {
			for _, nominee := range c.nominees[chosen.Node] {
				if nominee.Priority < priority {
					chosen.Displaced = append(chosen.Displaced, nominee.PodID)
				}
			}
			return chosen
		}
		left = slices.DeleteFunc(left, func(cv costedVictims) bool { return cv.candidateVictims == best.candidateVictims })
	}
	return Preemption{}
}

type costedVictims struct {
	*candidateVictims
	fellows []*AssignedPod // of the victims' gangs, that go with them
	cost    preemptionCost
}

// withCosts works out the cost of each candidate. It drops those with no victims, or with one that the pod may not evict.
func (v *View) withCosts(ctx context.Context, filtered *filterResult, victimSets []candidateVictims) []costedVictims {
	priority := corev1helpers.PodPriority(filtered.pod.Pod)
	isTooImportant := func(p *AssignedPod) bool { return p.Priority >= priority }
	preferences := v.preferences(ctx, filtered.profile, filtered.pod, v.All())
	costed := make([]costedVictims, 0, len(victimSets))
	for i := range victimSets {
		cv := &victimSets[i]
		fellows, left := v.cluster.fellowsOf(cv.victims)
		cost := cv.cost(v.now)
		if fellows != nil || left != nil {
			protected := int64(v.cluster.protectedFirst(slices.Concat(fellows, cv.victims)))
			cost = (&candidateVictims{victims: slices.Concat(cv.victims, fellows, left), violations: protected}).cost(v.now)
		}
		for _, preference := range preferences {
			if n := v.cluster.node(cv.node.Name); n == nil || !preference.passing.Has(n) {
				cost.waivers++
			}
		}
		if len(cv.victims) > 0 && !slices.ContainsFunc(cv.victims, isTooImportant) && !slices.ContainsFunc(fellows, isTooImportant) {
			costed = append(costed, costedVictims{cv, fellows, cost})
		}
	}
	return costed
}

// FitsAfterPreemption reports whether the pod would pass the predicates on the preemption's node, once its
// victims and the victims of other pods on that node were gone.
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
	return n != nil && v.runPredicates(ctx, profile, p, setOf(n)).feasible.Has(n)
}

// MarkPreempted records that a victim's eviction has begun or, if marked is false, has been given up. While a
// pod is marked, its preemptor waits. The eviction counts against each of the pod's PodDisruptionBudgets until
// that is next updated.
//
// It returns true if the caller must delete the pod: that is, if the mark is new and the pod is not terminating.
func (c *Cluster) MarkPreempted(id PodID, marked bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pods[id]
	if p == nil || p.Preempted == marked || p.Terminating && !marked {
		return false
	}
	p.Preempted = marked
	c.noteVictimChange(p)
	c.onRollback(func() {
		p.Preempted = !marked
		c.noteVictimChange(p)
	})
	if !p.Terminating {
		c.spendBudgets(p, marked)
	}
	return marked && !p.Terminating
}
