package engine

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

const (
	// StarvationLimit is how long a gang lets newer pods of its own priority go ahead of it.
	StarvationLimit = 5 * time.Minute
	// enoughPlacements ends the search for the cheapest victims, once that many members have been placed in domains that would do.
	enoughPlacements = 1024
)

// findRoomToWaitFor nominates the members to the room of victims or, failing that, of the pods that have overtaken them.
func (g *gangSearch) findRoomToWaitFor(ctx context.Context, domains []gangDomain, out *GangPlacement) {
	t := g.cheapestEviction(ctx, domains)
	if t == nil {
		t = g.withoutOvertakers(ctx)
	}
	g.nominate(t, out)
}

// findRoomForOneMore lets the pods beyond a gang's minimum preempt, one at a time.
func (g *gangSearch) findRoomForOneMore(ctx context.Context, out *GangPlacement) {
	isUnsettled := func(p Placement) bool { return p.Rejection.Held || p.Rejection.Undecided || p.Rejection.Resets != nil }
	g.needAtLeastOne()
	switch {
	case g.awaitsVictims():
		out.Preemption.Wait = true
	case !slices.ContainsFunc(out.Members, isUnsettled):
		g.nominate(g.cheapestEviction(ctx, g.domains()), out)
	}
}

// needAtLeastOne raises the minimum of a gang that needs none of its pending pods.
func (g *gangSearch) needAtLeastOne() {
	if g.needed == 0 {
		g.Min, g.MinByTask, g.shortfall, g.needed = g.Placed.Total()+1, nil, 0, 1
	}
}

// nominate puts the nodes and the victims of a trial, unless that is nil, in the outcome.
func (g *gangSearch) nominate(t *gangTrial, out *GangPlacement) {
	if t == nil {
		return
	}
	out.Preemption.Victims = copiesOf(slices.Concat(t.evictions...))
	out.Nominations = make([]string, len(g.members))
	for _, m := range g.members {
		node := t.placements[m.index].Node
		out.Nominations[m.index] = node
		for _, nominee := range g.view.cluster.nominees[node] {
			if nominee.Priority < corev1helpers.PodPriority(m.pod.Pod) && !slices.Contains(out.Preemption.Displaced, nominee.PodID) {
				out.Preemption.Displaced = append(out.Preemption.Displaced, nominee.PodID)
			}
		}
	}
}

// awaitsVictims reports whether pods are still being evicted from a node that a member is nominated to.
func (g *gangSearch) awaitsVictims() bool {
	return slices.ContainsFunc(g.members, func(m *member) bool {
		isPreempted := func(p *AssignedPod) bool { return p.Preempted }
		return m.nominated != nil && slices.ContainsFunc(appendPodsBelow(nil, m.pod, m.nominated), isPreempted)
	})
}

func (g *gangSearch) priorities() (lowest, highest int32) {
	lowest, highest = math.MaxInt32, math.MinInt32
	for _, m := range g.members {
		priority := corev1helpers.PodPriority(m.pod.Pod)
		lowest, highest = min(lowest, priority), max(highest, priority)
	}
	return lowest, highest
}

// mayPreempt is false if an extender wants a member, since it cannot be asked about nodes that have no room yet.
func (g *gangSearch) mayPreempt() bool {
	return !g.NeverPreempts && !slices.ContainsFunc(g.members, func(m *member) bool {
		return neverPreempts(m.pod.Pod) || m.profile.Preemption.Disabled || m.replies.results != nil
	})
}

// cheapestEviction returns nil if there is no domain in which evictions would let the gang fit.
func (g *gangSearch) cheapestEviction(ctx context.Context, domains []gangDomain) (best *gangTrial) {
	v := g.view
	_, priority := g.priorities()
	if !g.mayPreempt() || !v.cluster.hasPodsBelow(priority) {
		return nil
	}
	cost := func(t *gangTrial) preemptionCost {
		return (&candidateVictims{victims: slices.Concat(t.evictions...), violations: t.violations}).cost(v.now)
	}
	var placements int
	for _, d := range domains { // those with the most room already come first
		if placements >= enoughPlacements || v.isDiscarded() {
			break
		}
		if most, _ := g.mostIn(d.nodes, func(p *AssignedPod) bool { return p.Priority < priority }); most < g.needed {
			continue
		}
		t := g.try(ctx, d, byEvicting)
		if !t.isEnough() {
			continue
		}
		placements += t.placed
		if best == nil || cost(t).compare(cost(best)) < 0 {
			best = t
		}
	}
	return best
}

// evictFor removes the cheapest victims that make room for a member, and reports whether there are any.
func (t *gangTrial) evictFor(ctx context.Context, m *member) bool {
	v, c := t.search.view, t.search.view.cluster
	defer c.scratch.rewind(c.scratch.mark())
	defer v.startTrace()()
	filtered := v.runPredicates(ctx, m.profile, m.pod, t.domain.nodes)
	if v.isDiscarded() || slices.ContainsFunc(filtered.filters, refusesEverywhere) || !filtered.opensAt(t.domain.nodes).IsZero() {
		return false
	}
	chosen := v.choose(ctx, filtered, v.findVictims(ctx, filtered, t.search.seed))
	isOwn := func(p AssignedPod) bool { return p.gang != nil && p.gang.ID == t.search.ID }
	if chosen.Node == "" || slices.ContainsFunc(chosen.Victims, isOwn) {
		return false
	}
	var victims []*AssignedPod
	for _, victim := range chosen.Victims {
		p := c.pods[victim.PodID]
		if c.isProtected(p) {
			t.violations++
		}
		if !p.Preempted {
			c.spendBudgets(p, true)
		}
		c.deletePod(p.PodID)
		victims = append(victims, p)
	}
	t.evictions = append(t.evictions, victims)
	return true
}

// spareVictims puts back the victims of each member that can use the room which a later eviction has left over.
func (t *gangTrial) spareVictims(ctx context.Context) {
	c := t.search.view.cluster
	for i := range len(t.evictions) - 1 { // the last has no later one
		if shareAGang(t.evictions[i], slices.Concat(t.evictions[i+1:]...)) {
			continue // they would be left running without the rest of it
		}
		start, before := c.begin(), *t
		t.census, t.placements = maps.Clone(t.census), slices.Clone(t.placements)
		for _, m := range t.search.members {
			if slices.ContainsFunc(t.evictions[i], func(p *AssignedPod) bool { return p.NodeName == t.placements[m.index].Node }) {
				t.unplace(m)
			}
		}
		for _, p := range t.evictions[i] {
			c.setPod(p)
		}
		for _, m := range t.search.members {
			if before.placements[m.index].Node != "" && t.isNeeded(m) && !t.place(ctx, m) {
				break
			}
		}
		if t.isEnough() {
			c.commit(start)
			t.evictions[i] = nil
		} else {
			c.rollback(start)
			*t = before
		}
	}
}

func shareAGang(some, others []*AssignedPod) bool {
	return slices.ContainsFunc(some, func(p *AssignedPod) bool {
		return isInGang(p) && slices.ContainsFunc(others, func(q *AssignedPod) bool { return isInGang(q) && q.gang.ID == p.gang.ID })
	})
}

// GangFitsWithout reports whether enough of a gang's pods would pass the predicates once the victims had gone.
func (c *Cluster) GangFitsWithout(ctx context.Context, profileOf func(*v1.Pod) *Profile, pods []*v1.Pod, victims []AssignedPod) bool {
	inputs, fits := inputsOf(profileOf, pods), false
	err := c.judge(ctx, func(v *View) {
		_, isRefused := c.refuseGang(pods)
		for i := range victims {
			c.deletePod(victims[i].PodID)
		}
		g := v.newGangSearch(ctx, inputs, 0)
		g.needAtLeastOne()
		fits = !isRefused && g.firstThatFits(ctx, g.domains()).isEnough()
	})
	return err == nil && fits
}

// starvesAt returns when the gang will have waited for StarvationLimit, or the zero time if that has passed.
func (g *gangSearch) starvesAt() time.Time {
	if at := g.waitingSince.Add(StarvationLimit); at.After(g.view.now) {
		return at
	}
	return time.Time{}
}

// withoutOvertakers returns where a gang that has waited too long would fit, but for the pods that have started since and will
// end by themselves. If it would not fit even then, it returns nil: room must not be kept for a gang that may never get it.
func (g *gangSearch) withoutOvertakers(ctx context.Context) *gangTrial {
	v, c, since := g.view, g.view.cluster, g.waitingSince
	if since.IsZero() || !g.starvesAt().IsZero() || v.isDiscarded() {
		return nil
	}
	priority, _ := g.priorities()
	// A gang that has lost a pod may not end until that is replaced, and room that is kept here could prevent that.
	willEnd := map[gang.ID]bool{{}: true}
	for id := range c.gangs {
		willEnd[id] = id != g.ID && !c.gang(id).IsPartial()
	}
	var overtakers []*AssignedPod
	for _, p := range c.pods {
		if p.completes && p.Priority <= priority && p.startedBy(v.now).After(since) && willEnd[cmp.Or(p.gang, &gang.Membership{}).ID] {
			overtakers = append(overtakers, p)
		}
	}
	if overtakers == nil {
		return nil
	}
	defer c.rollback(c.begin())
	for _, p := range overtakers {
		c.deletePod(p.PodID)
		c.deallocateClaimsOf(p.PodID)
	}
	for _, m := range g.members {
		m.replies = extenderResults{} // which were about the nodes that have room now
	}
	if t := g.firstThatFits(ctx, g.domains()); t.isEnough() {
		return t
	}
	return nil
}

// deallocateClaimsOf frees the devices that only this pod uses.
func (c *Cluster) deallocateClaimsOf(id PodID) {
	for _, name := range cmp.Or(c.shapes.pods[id], &devicePod{}).claims {
		if claim := stored[*resourcev1.ResourceClaim](c, name); claim != nil && len(claim.Status.ReservedFor) <= 1 {
			c.store(claim, storedObject{stored: &resourcev1.ResourceClaim{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec}})
		}
	}
}
