package algorithm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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

// A Candidate is a node on which a pod would fit once the victims were gone.
type Candidate struct {
	Node    *v1.Node
	Victims []AssignedPod
	// Spared are the node's other pods.
	Spared []AssignedPod
	// Violations counts the victims that a PodDisruptionBudget protects.
	Violations int64
}

// Preempt chooses pods of lower priority to evict, for a pod that [Cluster.Place]
// has rejected. It chooses as kube-scheduler does, and changes nothing: see
// [Cluster.Nominate] and [Cluster.MarkPreempted].
func (c *Cluster) Preempt(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Preemption, error) {
	if policy := pod.Spec.PreemptionPolicy; policy != nil && *policy == v1.PreemptNever {
		return Preemption{Wait: true}, nil
	}
	if !c.hasPodBelow(corev1helpers.PodPriority(pod)) {
		return Preemption{}, nil
	}
	p, extenders := newPod(pod), profile.extendersFor(pod)
	var candidates []Candidate
	var wait bool
	err := c.judge(func(v *View) {
		defer v.startTrace()()
		if list := v.admit(ctx, profile, p, v.All()); v.err == nil {
			// A node that passes now has come free since, unless an extender refused it.
			if wait = list.feasible.Len() > 0 && extenders == nil || v.mustWait(list); !wait {
				candidates = v.candidatesFor(ctx, list, seed)
			}
		}
	})
	if err != nil || wait {
		return Preemption{Wait: wait}, err
	}

	for i := 0; i < len(extenders) && len(candidates) > 0; i++ {
		if kept, err := extenders[i].Preempt(ctx, pod, candidates); err == nil {
			candidates = kept
		} else if !extenders[i].Ignorable || ctx.Err() != nil {
			return Preemption{}, fmt.Errorf("extender %s: %w", extenders[i].Name, err)
		}
	}
	return c.choose(ctx, profile, p, candidates)
}

func (c *Cluster) hasPodBelow(priority int32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// mustWait reports whether the pod is refused whatever the node, or the victims
// of its last preemption have yet to go.
func (v *View) mustWait(list *shortlist) bool {
	if slices.ContainsFunc(list.stages, refusesEverywhere) {
		return true
	}
	n := v.cluster.nominatedNode(list.pod)
	return n != nil && slices.ContainsFunc(podsBelow(list.pod, n), func(p *AssignedPod) bool { return p.Preempted }) && v.evictionCouldHelp(list, n)
}

// choose returns the best of the candidates that still holds. Extenders may have
// changed their victims, and the cluster has moved on.
func (c *Cluster) choose(ctx context.Context, profile *Profile, p *Pod, candidates []Candidate) (chosen Preemption, err error) {
	now := c.clock.Now()
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c Candidate) bool {
		return len(c.Victims) == 0 || slices.ContainsFunc(c.Victims, func(v AssignedPod) bool { return v.Priority >= corev1helpers.PodPriority(p.Pod) })
	})
	slices.SortStableFunc(candidates, func(a, b Candidate) int { return a.harm(now).compare(b.harm(now)) })
	for i := 0; i < len(candidates) && chosen.Node == "" && err == nil; i++ {
		best := &candidates[i]
		offer := Offer{Pod: p.Pod, Nodes: []string{best.Node.Name}}
		for _, victim := range best.Victims {
			offer.evicted = append(offer.evicted, victim.PodID)
		}
		err = c.judge(func(v *View) {
			defer c.suppose(offer)()
			if n := c.node(best.Node.Name); n != nil && v.admit(ctx, profile, p, setOf(n)).feasible.Has(n) {
				chosen = Preemption{Node: n.Name, Victims: best.Victims}
				for _, nominee := range c.nominees[n.Name] {
					if nominee.Priority < corev1helpers.PodPriority(p.Pod) {
						chosen.Displaced = append(chosen.Displaced, nominee.PodID)
					}
				}
			}
		})
	}
	return chosen, err
}

// harm is what evicting a candidate's victims costs, from the weightiest part down.
type harm struct {
	violations, highest, sum, victims int64
	started                           time.Time // of the first to start among those of the highest priority
}

func (c *Candidate) harm(now time.Time) harm {
	h := harm{violations: c.Violations, highest: math.MinInt64}
	for _, p := range c.Victims {
		if p.Preempted { // it goes in any case
			continue
		}
		if priority := int64(p.Priority); priority > h.highest || priority == h.highest && p.startedBy(now).Before(h.started) {
			h.highest, h.started = priority, p.startedBy(now)
		}
		h.sum += int64(p.Priority) - math.MinInt32 // so that each victim adds something
		h.victims++
	}
	return h
}

func (h harm) compare(other harm) int {
	return cmp.Or(cmp.Compare(h.violations, other.violations), cmp.Compare(h.highest, other.highest),
		cmp.Compare(h.sum, other.sum), cmp.Compare(h.victims, other.victims), other.started.Compare(h.started))
}

// MarkPreempted records that a victim's eviction has begun, or has been given up.
// While it is marked its preemptor waits, and it has used up its share of each
// PodDisruptionBudget until that is next updated.
func (c *Cluster) MarkPreempted(id PodID, marked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pods[id]
	if p == nil || p.Preempted == marked || p.Terminating && !marked {
		return
	}
	p.Preempted = marked
	for _, b := range (&View{cluster: c}).budgets()[p.Namespace] {
		if name := (types.NamespacedName{Namespace: p.Namespace, Name: b.Name}); marked && !p.Terminating && b.covers(p) {
			c.disruptions[name]++
		} else if !marked && b.covers(p) && c.disruptions[name] > 0 {
			addTo(c.disruptions, name, -1)
		}
	}
}
