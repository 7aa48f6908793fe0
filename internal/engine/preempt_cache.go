package engine

import (
	"maps"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// A victimCache has the victims that the latest preemptor would need on each node. Replicas come one after another,
// and each changes only one node, so the next one finds nearly all of its search done.
type victimCache struct {
	key    victimKey
	bySlot []cachedVictims
}

// A victimKey is all that a search reads of a pod, if its rules count no other pods.
type victimKey struct {
	priority                int32
	namespace               string
	labels, namespaceLabels labels.Set
	filters                 []cacheKey
	budgetsRevision         int
}

func (k victimKey) equal(other victimKey) bool {
	return k.priority == other.priority && k.namespace == other.namespace && k.budgetsRevision == other.budgetsRevision &&
		maps.Equal(k.labels, other.labels) && maps.Equal(k.namespaceLabels, other.namespaceLabels) && slices.Equal(k.filters, other.filters)
}

// cachedVictims are the result for one node. There are no victims if evicting pods would not help.
type cachedVictims struct {
	candidateVictims
	at        uint64    // the cluster's ticks when they were found
	lastStart time.Time // pods that have not started count as starting now, which must come after this
	budgets   []budgetState
}

// A budgetState is how many of a node's pods a budget allowed to go.
type budgetState struct {
	budget        *budget
	object        *policyv1.PodDisruptionBudget
	pods, allowed int64
}

func (b *budget) allowedOf(pods int64) int64 {
	return min(pods, max(0, int64(b.Status.DisruptionsAllowed)-b.spent))
}

// victimCacheFor returns the cache for a pod, or nil if its victims on one node could depend on anything outside that node.
func (v *View) victimCacheFor(filtered *filterResult) *victimCache {
	c, p := v.cluster, filtered.pod
	if c.exhaustive || len(c.trace.queries)+len(c.trace.claims) > 0 {
		return nil
	}
	key := victimKey{
		priority: corev1helpers.PodPriority(p.Pod), namespace: p.Namespace,
		labels: p.Labels, namespaceLabels: c.namespaceLabels(p.Namespace), budgetsRevision: c.budgets.revision,
	}
	for _, f := range filtered.filters {
		switch {
		case f.origin != ownRule: // it keeps room for nominees, and no node that has one is cached
		case !f.Reads.hasKey() || f.Reads.objects || f.isRelaxable():
			return nil
		default:
			key.filters = append(key.filters, cacheKeyOf(f.rule, f.Reads, bitResults))
		}
	}
	if !c.victims.key.equal(key) {
		c.victims.key = key
		clear(c.victims.bySlot)
	}
	c.victims.bySlot = grown(c.victims.bySlot, len(c.nodes))
	return &c.victims
}

func (cache *victimCache) lookUp(n *Node, now time.Time) (_ candidateVictims, ok bool) {
	cached := &cache.bySlot[n.slot]
	hasChanged := func(s budgetState) bool {
		return s.budget.PodDisruptionBudget != s.object || s.budget.allowedOf(s.pods) != s.allowed
	}
	isCurrent := cached.at > max(n.changed, n.victimsChanged) && cached.lastStart.Before(now)
	return cached.candidateVictims, isCurrent && !slices.ContainsFunc(cached.budgets, hasChanged)
}

// store caches the victims that were chosen from below, which are the node's pods of lower priority.
func (cache *victimCache) store(n *Node, found candidateVictims, below []*AssignedPod, now time.Time) {
	c := n.cluster
	cached := cachedVictims{candidateVictims: found, at: c.tick()}
	cached.victims = slices.Clone(found.victims)
	for _, p := range below {
		if p.Started.After(cached.lastStart) {
			cached.lastStart = p.Started
		}
		for _, b := range c.budgetsSelecting(p) {
			i := slices.IndexFunc(cached.budgets, func(s budgetState) bool { return s.budget == b })
			if i < 0 {
				i = len(cached.budgets)
				cached.budgets = append(cached.budgets, budgetState{budget: b, object: b.PodDisruptionBudget})
			}
			cached.budgets[i].pods++
			cached.budgets[i].allowed = b.allowedOf(cached.budgets[i].pods)
		}
	}
	if cached.lastStart.Before(now) {
		cache.bySlot[n.slot] = cached
	}
}

// noteVictimChange invalidates the cached victims of a pod's node.
func (c *Cluster) noteVictimChange(p *AssignedPod) {
	if p.slot != noSlot {
		c.nodes[p.slot].victimsChanged = c.tick()
	}
}
