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

// A search holds the state of one pod's search for victims, so that its memory is reused from node to node.
type search struct {
	filtered  *filterResult
	nominated NodeSet        // the nodes that have nominees, which saves a lookup by name for the others
	below     []*AssignedPod // the pods of lower priority on the node being tried
	victims   []*AssignedPod // of all the nodes so far
	cache     *victimCache   // or nil
}

// findVictims looks for victims on the refused nodes, in an order that the seed decides, until it has enough candidates.
func (v *View) findVictims(ctx context.Context, filtered *filterResult, seed uint64) []candidateVictims {
	s := search{filtered: filtered, nominated: v.cluster.nominatedAmong(v.All()), cache: v.victimCacheFor(filtered)}
	slots := v.cluster.scratch.list(filtered.among.Minus(filtered.feasible))
	enough := filtered.profile.Preemption.enough(len(slots))
	anyWithinBudgets := false // some candidate breaks no budget
	victimSets := make([]candidateVictims, 0, min(enough, len(slots)))
	// Extenders, gangs and relaxed predicates may overrule the cheapest candidate, so with any of them no node can be skipped.
	canSkip := !v.cluster.exhaustive && filtered.profile.Extenders == nil && len(v.cluster.gangs) == 0 &&
		!slices.ContainsFunc(filtered.profile.Predicates, func(p NamedPredicate) bool { return p.RelaxAfter > 0 })
	var least preemptionCost
	for n := range v.cluster.inTieBreakOrder(slots, tieBreakSeed(filtered.pod, seed)) {
		if v.err != nil || anyWithinBudgets && len(victimSets) >= enough {
			break
		}
		var bound *preemptionCost
		if canSkip && len(victimSets) >= enough {
			bound = &least
		}
		cv := v.candidateOn(ctx, &s, n, bound)
		if len(cv.victims) == 0 {
			continue
		}
		anyWithinBudgets = anyWithinBudgets || cv.violations == 0
		if !anyWithinBudgets && (len(victimSets) == 0 || cv.cost(v.now).compare(least) < 0) {
			least = cv.cost(v.now)
		}
		victimSets = append(victimSets, cv)
	}
	return victimSets
}

// candidateOn returns no victims if evicting would not help. With a bound, it may also do so if they would cost no less.
func (v *View) candidateOn(ctx context.Context, s *search, n *Node, bound *preemptionCost) (cv candidateVictims) {
	isCacheable := s.cache != nil && !s.nominated.Has(n)
	if isCacheable {
		if cached, ok := s.cache.lookUp(n, v.now); ok {
			return cached
		}
	}
	s.below = appendPodsBelow(s.below[:0], s.filtered.pod, n)
	if len(s.below) > 0 && bound != nil && v.cannotCostLess(s.below, *bound) {
		return cv
	}
	if len(s.below) > 0 && v.evictionCouldHelp(s.filtered, n) {
		cv = v.victimsOn(ctx, s, n, nil)
		fellows, _ := v.cluster.fellowsOf(cv.victims)
		if slices.ContainsFunc(fellows, func(p *AssignedPod) bool { return p.slot == n.slot }) { // with their room, fewer others need go
			cv = v.victimsOn(ctx, s, n, slices.Concat(fellows, slices.DeleteFunc(slices.Clone(cv.victims), isNotInGang)))
		}
		isCacheable = isCacheable && s.filtered.recheck.prepare == nil && !slices.ContainsFunc(s.below, isInGang)
	}
	if isCacheable && v.canCache() && !v.isDiscarded() {
		s.cache.store(n, cv, s.below, v.now)
	}
	return cv
}

// cannotCostLess reports whether every one of the pods is protected by a budget, and would cost at least as much
// to evict as the given cost. Once all budgets are spent the search visits every node, and this lets it skip most of them.
func (v *View) cannotCostLess(pods []*AssignedPod, than preemptionCost) bool {
	for i, p := range pods {
		alone := candidateVictims{victims: pods[i : i+1], violations: 1}
		if !v.cluster.isProtected(p) || alone.cost(v.now).compare(than) < 0 {
			return false
		}
	}
	return true
}

// appendPodsBelow appends the node's pods that have a lower priority than p.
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
func (v *View) evictionCouldHelp(filtered *filterResult, n *Node) bool {
	if filtered.refusals == nil {
		filtered.refusals = refusalMemo{}
	}
	firstRefusal := slices.IndexFunc(filtered.filters, func(f preparedFilter) bool { return f.refused.Has(n) })
	for i := max(firstRefusal, 0); i < len(filtered.filters); i++ {
		f := &filtered.filters[i]
		verdict := v.check(f, n)
		if v.err != nil { // placing never asked this rule about this node
			v.err = nil
			return false
		}
		if verdict != Fits && f.origin == ownRule && filtered.refusals.of(v, f, n, verdict).Unresolvable {
			return false
		}
	}
	return true
}

// victimsOn takes all the pods of lower priority off a node, and puts back as many as it can. The rest are the
// victims. Pods that a budget protects are put back first, and otherwise the most important come first. Pods
// that are being preempted already come last, since they will go anyway. The doomed ones are not put back.
func (v *View) victimsOn(ctx context.Context, s *search, n *Node, doomed []*AssignedPod) candidateVictims {
	var nominees []*AssignedPod
	if s.nominated.Has(n) {
		nominees = v.cluster.nomineesAhead(s.filtered.pod, n.Name)
	}
	c := v.cluster
	defer c.rollback(c.begin())
	r := v.newRecheck(ctx, s.filtered, n, append(s.below, nominees...))
	r.skipRelaxable = true
	fits := func() bool { return r.passes(nil) && (nominees == nil || r.passesWith(nominees, nil)) }
	r.remove(s.below...)
	if !fits() {
		return candidateVictims{}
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
	cv := candidateVictims{node: n.Node}
	first := len(s.victims)
	protected := c.protectedFirst(s.below)
	for i, p := range s.below {
		spared := c.begin()
		r.add(p)
		if !slices.Contains(doomed, p) && fits() {
			c.commit(spared)
			continue
		}
		c.rollback(spared)
		s.victims = append(s.victims, p)
		if i < protected {
			cv.violations++
		}
	}
	cv.victims = s.victims[first:]
	slices.SortFunc(cv.victims, func(a, b *AssignedPod) int { return byImportance(a, b, v.now) })
	return cv
}

func byImportance(a, b *AssignedPod, now time.Time) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case isInGang(a) && isNotInGang(b):
		return -1
	case isInGang(b) && isNotInGang(a):
		return +1
	case !a.startedBy(now).Equal(b.startedBy(now)):
		return a.startedBy(now).Compare(b.startedBy(now))
	}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// startedBy returns the pod's start time, or now if it has not started.
func (p *AssignedPod) startedBy(now time.Time) time.Time {
	if p.Started.IsZero() {
		return now
	}
	return p.Started
}
