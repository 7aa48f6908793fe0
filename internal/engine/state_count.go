package engine

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
)

// A PodQuery describes assigned pods to count.
type PodQuery struct {
	// Selectors must all match a pod for it to be counted.
	Selectors []PodSelector
	// SkipTerminating leaves out the pods that are being deleted.
	SkipTerminating bool

	owner    ownerKey        // set instead of the selectors, for Peers and Siblings
	resource v1.ResourceName // set by View.Requested
}

// A Count holds, for each node, the number of its pods that match something, such as a [PodQuery]. The cluster
// updates it as pods come and go. To add it up by zone or rack, use a [Tally].
type Count struct {
	nonZero []slotCount // sorted by slot
	counts  func(*AssignedPod) bool
	query   *PodQuery // nil if it counts something else
	// planes holds the same numbers in binary: planes[i] is the set of nodes whose number has bit i set. It is nil
	// until bitPlanes is first called.
	planes []NodeSet
}

type slotCount struct {
	slot int32
	pods int64
}

// On returns the number of pods on one node.
func (c *Count) On(n *Node) int64 {
	if i, ok := c.find(n.slot); ok {
		return c.nonZero[i].pods
	}
	return 0
}

// Total returns the number of pods on all nodes.
func (c *Count) Total() (pods int64) {
	for _, e := range c.nonZero {
		pods += e.pods
	}
	return pods
}

func (c *Count) find(slot int32) (int, bool) {
	return slices.BinarySearchFunc(c.nonZero, slot, func(e slotCount, slot int32) int { return cmp.Compare(e.slot, slot) })
}

func (c *Count) add(slot int32, pods int64) {
	i, ok := c.find(slot)
	if !ok {
		c.nonZero = slices.Insert(c.nonZero, i, slotCount{slot: slot})
	}
	before := c.nonZero[i].pods
	if c.planes != nil {
		c.flip(slot, before^(before+pods))
	}
	c.nonZero[i].pods += pods
	if c.nonZero[i].pods == 0 {
		c.nonZero = slices.Delete(c.nonZero, i, i+1)
	}
}

func (c *Count) bitPlanes() []NodeSet {
	if c.planes == nil {
		for _, e := range c.nonZero {
			c.flip(e.slot, e.pods)
		}
	}
	return c.planes
}

// flip inverts the changed bits of one node's number in the planes.
func (c *Count) flip(slot int32, changed int64) {
	c.planes = grown(c.planes, bits.Len64(uint64(changed)))
	for i := range c.planes {
		if changed>>i&1 == 0 {
			continue
		}
		if plane := &c.planes[i]; plane.has(slot) {
			plane.remove(slot)
		} else {
			plane.add(slot)
		}
	}
}

// A cachedCount is a count that the cluster updates as pods come and go.
type cachedCount struct {
	Count
	recency
	selectorKeys []selectorKey
}

// Count returns how many pods on each node match the query. Only the first use
// of a query looks at pods; from then on the cluster keeps its count up to date.
func (v *View) Count(q PodQuery) *Count {
	key := strconv.AppendBool(make([]byte, 0, 256), q.SkipTerminating)
	for _, s := range q.Selectors {
		key = s.appendKey(key)
	}
	if q.resource != "" {
		key = appendStrings(key, string(q.resource), q.owner.String())
	}
	c := v.cluster
	c.trace.noteQuery(q)
	count := c.counts[string(key)]
	if count == nil {
		count = c.buildCount(q)
		c.counts[string(key)] = count
	}
	count.touch()
	return &count.Count
}

// Requested returns a count of the same pods as the one given, in which each pod counts as much as it requests of a resource.
func (v *View) Requested(pods *Count, resource v1.ResourceName) *Count {
	if pods.query == nil {
		return &Count{}
	}
	q := *pods.query
	q.resource = resource
	return v.Count(q)
}

// Holders yields the nodes on which the count is not zero, each with its count.
func (v *View) Holders(count *Count) iter.Seq2[*Node, int64] {
	v.cluster.trace.note(readOtherNodes)
	return func(yield func(*Node, int64) bool) {
		for _, e := range count.nonZero {
			if !yield(&v.cluster.nodes[e.slot], e.pods) {
				return
			}
		}
	}
}

// Counted yields the pods that are in a count, with their nodes, so that a [Reason]'s Detail can name them.
// That is slow, so it yields nothing unless an explanation has been asked for.
func (v *View) Counted(count *Count) iter.Seq2[*AssignedPod, *Node] {
	return func(yield func(*AssignedPod, *Node) bool) {
		if !v.explaining {
			return
		}
		for _, e := range count.nonZero {
			n := &v.cluster.nodes[e.slot]
			for _, p := range n.pods {
				if count.counts(p) && !yield(p, n) {
					return
				}
			}
		}
	}
}

func (c *Cluster) buildCount(q PodQuery) *cachedCount {
	q.Selectors = slices.Clone(q.Selectors)
	count := &cachedCount{Count: Count{query: &q, counts: func(p *AssignedPod) bool { return c.matchesQuery(q, p) }}}
	var pods iter.Seq[*AssignedPod]
	if q.owner == (ownerKey{}) {
		count.selectorKeys = c.countIndex.add(count, c.groups, q.Selectors...)
		pods = c.podsUnder(count.selectorKeys, q.Selectors)
	} else {
		c.ownerSums[q.owner] = append(c.ownerSums[q.owner], count)
		pods = c.podsNear(q.owner)
	}
	var found []slotCount
	for p := range pods {
		if p.slot >= 0 && q.accepts(p) {
			found = append(found, slotCount{p.slot, q.weightOf(p)})
		}
	}
	slices.SortFunc(found, func(a, b slotCount) int { return cmp.Compare(a.slot, b.slot) }) // so that each is added at the end
	for _, e := range found {
		count.add(e.slot, e.pods)
	}
	return count
}

// podsUnder yields the pods that match the selectors, from the groups that are indexed under the keys.
func (c *Cluster) podsUnder(keys []selectorKey, selectors []PodSelector) iter.Seq[*AssignedPod] {
	return func(yield func(*AssignedPod) bool) {
		for _, k := range keys {
			for _, g := range c.groups.bySelectorKey[k] {
				if c.matchesQuery(PodQuery{Selectors: selectors}, g.pods[0]) && !yieldAll(g.pods, yield) {
					return
				}
			}
		}
	}
}

func yieldAll(pods []*AssignedPod, yield func(*AssignedPod) bool) bool {
	return !slices.ContainsFunc(pods, func(p *AssignedPod) bool { return !yield(p) })
}

// weightOf returns how much a pod adds to the count.
func (q *PodQuery) weightOf(p *AssignedPod) int64 {
	if q.resource == "" {
		return 1
	}
	return p.Request(q.resource)
}

// accepts tests the parts of the query other than its selectors.
func (q PodQuery) accepts(p *AssignedPod) bool {
	if q.SkipTerminating && p.Terminating {
		return false
	}
	return q.owner == ownerKey{} || q.owner == p.owners.workload || q.owner == p.owners.controller
}

func (c *Cluster) matchesQuery(q PodQuery, p *AssignedPod) bool {
	for _, s := range q.Selectors {
		if !c.matches(s, p.Namespace, p.Labels) {
			return false
		}
	}
	return q.accepts(p)
}

func (c *Cluster) dropCounts(drop func(*cachedCount) bool) {
	for key, count := range c.counts {
		if drop(count) {
			c.countIndex.remove(count, count.selectorKeys)
			if owner := count.query.owner; owner != (ownerKey{}) {
				removeFrom(c.ownerSums, owner, count)
			}
			delete(c.counts, key)
		}
	}
}
