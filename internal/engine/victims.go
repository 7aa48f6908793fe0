package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// enough returns the number of candidates at which the search can stop.
func (s PreemptionSettings) enough(nodes int) int {
	if s.MinCandidates == 0 && s.MinPercent == 0 {
		s.MinCandidates, s.MinPercent = 100, 10
	}
	return max(s.MinCandidates, nodes*s.MinPercent/100)
}

// A search looks for one pod's victims on node after node, in the same memory.
type search struct {
	list      *shortlist
	nominated NodeSet        // the nodes that have nominees, so that the others' names need not be read
	below     []*AssignedPod // the pods of lower priority on the node being tried
	victims   []*AssignedPod // of all the nodes so far
}

// optionsFor tries the refused nodes, in an order that the seed decides.
func (v *View) optionsFor(ctx context.Context, list *shortlist, seed uint64) []option {
	s := search{list: list, nominated: v.cluster.nominatedAmong(v.All())}
	slots := v.cluster.scratch.list(v.All().Minus(list.feasible))
	harmless, enough := false, list.profile.Preemption.enough(len(slots))
	options := make([]option, 0, min(enough, len(slots)))
	// Extenders and relaxed predicates may overrule the least harmful option, so they need all the others.
	canSkip := !v.cluster.exhaustive && list.profile.Extenders == nil &&
		!slices.ContainsFunc(list.profile.Predicates, func(p NamedPredicate) bool { return p.RelaxAfter > 0 })
	var least harm
	for n := range v.cluster.byLot(slots, lotsFor(list.pod, seed)) {
		if v.err != nil || harmless && len(options) >= enough {
			break
		}
		s.below = appendPodsBelow(s.below[:0], list.pod, n)
		if len(s.below) == 0 || canSkip && len(options) >= enough && v.mustDoWorse(s.below, least) || !v.evictionCouldHelp(list, n) {
			continue
		}
		if o := v.victimsOn(ctx, &s, n); len(o.victims) > 0 {
			harmless = harmless || o.violations == 0
			if h := o.harm(v.now); !harmless && (len(options) == 0 || h.compare(least) < 0) {
				least = h
			}
			options = append(options, o)
		}
	}
	return options
}

// mustDoWorse reports whether each of the pods is protected by a budget, and evicting it
// would do at least the given harm. The search goes over every node once all budgets
// are spent, and this lets it skip most of them.
func (v *View) mustDoWorse(pods []*AssignedPod, than harm) bool {
	for i, p := range pods {
		alone := option{victims: pods[i : i+1], violations: 1}
		if !v.cluster.isProtected(p) || alone.harm(v.now).compare(than) < 0 {
			return false
		}
	}
	return true
}

func appendPodsBelow(below []*AssignedPod, p *Pod, n *Node) []*AssignedPod {
	priority := corev1helpers.PodPriority(p.Pod)
	for _, other := range n.pods {
		if other.Priority < priority {
			below = append(below, other)
		}
	}
	return below
}

// evictionCouldHelp reports whether every rule that refuses the node might pass it with fewer pods.
func (v *View) evictionCouldHelp(list *shortlist, n *Node) bool {
	if list.refusals == nil {
		list.refusals = refusalMemo{}
	}
	firstRefusal := slices.IndexFunc(list.stages, func(s stage) bool { return s.refused.Has(n) })
	for i := max(firstRefusal, 0); i < len(list.stages); i++ {
		s := &list.stages[i]
		verdict := v.check(s, n)
		if v.err != nil { // placing never asked this rule about this node
			v.err = nil
			return false
		}
		if verdict != Fits && s.origin == ownRule && list.refusals.of(v, s, n, verdict).Unresolvable {
			return false
		}
	}
	return true
}

// victimsOn takes all the pods of lower priority off a node, and puts back as
// many as it can: first those that a budget protects, and the most important first.
// Those that are being preempted already come last, since they go in any case.
func (v *View) victimsOn(ctx context.Context, s *search, n *Node) option {
	var nominees []*AssignedPod
	if s.nominated.Has(n) {
		nominees = v.cluster.nomineesAhead(s.list.pod, n.Name)
	}
	c := v.cluster
	defer c.rollback(c.begin())
	r := v.newRecheck(ctx, s.list, n, append(s.below, nominees...))
	r.firmOnly = true
	fits := func() bool { return r.passes(nil) && (nominees == nil || r.passesWith(nominees, nil)) }
	r.remove(s.below...)
	if !fits() {
		return option{}
	}

	slices.SortFunc(s.below, func(a, b *AssignedPod) int {
		switch {
		case a.Preempted == b.Preempted:
			return byImportance(a, b, v.now)
		case a.Preempted:
			return +1
		}
		return -1
	})
	o, first, protected := option{node: n.Node}, len(s.victims), v.cluster.protectedFirst(s.below)
	for i, p := range s.below {
		spared := c.begin()
		r.add(p)
		if fits() {
			c.commit(spared)
			continue
		}
		c.rollback(spared)
		s.victims = append(s.victims, p)
		if i < protected {
			o.violations++
		}
	}
	o.victims = s.victims[first:]
	slices.SortFunc(o.victims, func(a, b *AssignedPod) int { return byImportance(a, b, v.now) })
	return o
}

func byImportance(a, b *AssignedPod, now time.Time) int {
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.startedBy(now).Compare(b.startedBy(now))); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// startedBy takes a pod that has not started to be starting now.
func (p *AssignedPod) startedBy(now time.Time) time.Time {
	if p.Started.IsZero() {
		return now
	}
	return p.Started
}
