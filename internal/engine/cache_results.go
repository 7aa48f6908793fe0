package engine

import "cmp"

// maxCacheBytes limits the memory of all result caches. Once it is reached, results for new keys are not
// cached until idle caches have been dropped.
const maxCacheBytes = 64 << 20

// cheapCacheBytes is how much memory the caches may have, and still take results for a key that is new.
const cheapCacheBytes = maxCacheBytes / 16

// A resultCache holds one rule's results, by slot, for all the pods that share one key in their [Reads]. It
// knows nothing of the rule's logic: a result is valid until its node changes.
type resultCache struct {
	recency
	known    NodeSet // the nodes that have a valid result
	fits     NodeSet // for a filter, those of them that pass
	refusals refusalSummary
	scores
	// How far the change logs of nodes and of object readers had got when known was last brought up to date.
	nodeLogEnd, readerLogEnd uint64
	bytes                    int // 0 until it holds results
}

// A refusalSummary records whether all of a filter's refusals so far have had the same verdict.
type refusalSummary struct {
	first Verdict
	mixed bool
}

func (s *refusalSummary) add(verdict Verdict) {
	s.first = cmp.Or(s.first, verdict)
	s.mixed = s.mixed || verdict != s.first
}

// refusesAlike reports whether the cache shows that a filter refused all its nodes with the same verdict, so
// that one node is enough to word the rejection. It is only for checks that read objects, which are too slow
// to run again on every node for the sake of a message.
func (c *Cluster) refusesAlike(f *preparedFilter) bool {
	if !f.Reads.objects || f.Reads.clock || f.Reads.stricter != nil {
		return false
	}
	cache := c.caches[cacheKeyOf(f.rule, f.Reads, bitResults)]
	isCurrent := cache != nil && cache.nodeLogEnd == c.logFor(f.Reads).end && cache.readerLogEnd == c.readers.changes.end
	return isCurrent && !cache.refusals.mixed && f.refused.Minus(cache.known).isEmpty()
}

// logFor returns the log of the changes to nodes that can affect what a rule reads.
func (c *Cluster) logFor(reads Reads) *changeLog {
	if reads.scope == nodeObject {
		return &c.nodeChanges
	}
	return &c.anyChanges
}

// scores are a scorer's results by slot. A scorer uses only one of the two lists.
type scores struct {
	points []uint8 // from 0 to MaxScore
	raw    []int64 // to be normalised
}

type cacheKey struct {
	rule    *string // the address of its name in its profile; nil for View.Select
	scope   scope
	objects bool
	key     any
	width   width
}

func cacheKeyOf(rule *string, reads Reads, w width) cacheKey {
	return cacheKey{rule, reads.scope, reads.objects, reads.key, w}
}

// A width is the number of bits in one node's result.
type width int

const (
	bitResults   width = 1
	pointResults width = 8
	rawResults   width = 64
)

// cacheFor returns the up-to-date cache for a rule and what it reads, or nil if its results are not to be
// cached. Many keys are used only once. So unless caching is cheap, the first use of a key is only noted.
func (c *Cluster) cacheFor(rule *string, reads Reads, w width) *resultCache {
	if !reads.hasKey() || c.exhaustive {
		return nil
	}
	key := cacheKeyOf(rule, reads, w)
	cache := c.caches[key]
	if cache == nil {
		cache = &resultCache{}
		c.caches[key] = cache
		if notesObjects := reads.objects && !reads.clock; notesObjects || c.cacheBytes > cheapCacheBytes {
			cache.touch()
			return nil
		}
	}
	cache.touch()

	if growth := len(c.nodes)*(int(w)+1)/8 + 1 - cache.bytes; growth > 0 {
		if c.cacheBytes+growth > maxCacheBytes {
			return nil
		}
		cache.bytes += growth
		c.cacheBytes += growth
	}
	log := c.logFor(reads)
	if len(cache.known.words) > 0 {
		log.invalidate(&cache.known, cache.nodeLogEnd)
		if reads.objects {
			c.readers.changes.invalidate(&cache.known, cache.readerLogEnd)
		}
	}
	cache.nodeLogEnd, cache.readerLogEnd = log.end, c.readers.changes.end
	return cache
}

// points returns, by slot, the scores of some nodes from a scorer that has no Normalize.
func (v *View) points(rule *string, scorer Scorer, among nodeList) []uint8 {
	nodes := v.cluster.nodes
	return v.scored(rule, scorer.Reads, pointResults, among, func(s *scores, slots []int32) {
		s.points = grown(s.points, len(nodes))
		if scorer.inBulk != nil {
			scorer.inBulk(slots, s.points)
			return
		}
		for _, slot := range slots {
			score := scorer.Score(&nodes[slot])
			s.points[slot] = uint8(score)
			if uint64(score) > MaxScore {
				v.Fail(CheckScore(score))
			}
		}
	}).points
}

// rawScores is like points, for any scorer.
func (v *View) rawScores(rule *string, scorer Scorer, among nodeList) []int64 {
	nodes := v.cluster.nodes
	return v.scored(rule, scorer.Reads, rawResults, among, func(s *scores, slots []int32) {
		s.raw = grown(s.raw, len(nodes))
		for _, slot := range slots {
			s.raw[slot] = scorer.Score(&nodes[slot])
		}
	}).raw
}

// scored returns a rule's scores for some nodes. It calls fill for the nodes that have no cached result.
func (v *View) scored(rule *string, reads Reads, w width, among nodeList, fill func(*scores, []int32)) *scores {
	cache := v.cluster.cacheFor(rule, reads, w)
	if cache == nil {
		fill(&v.cluster.scratch.scores, among.slots)
		return &v.cluster.scratch.scores
	}
	lacking := v.nodeList(among.Minus(cache.known))
	fill(&cache.scores, lacking.slots)
	if v.canCache() {
		cache.known.addAll(lacking.NodeSet)
	}
	return &cache.scores
}

// changeLogSize is how many changes a cache can fall behind by. Beyond that, all of its results are invalidated.
const changeLogSize = 1 << 12

// A changeLog remembers the slots of the most recent changes.
type changeLog struct {
	ring [changeLogSize]int32
	end  uint64 // the number of changes ever recorded
}

func (log *changeLog) record(slot int32) {
	log.ring[log.end%changeLogSize] = slot
	log.end++
}

// invalidate removes from the set every slot that may have changed since log.end was equal to start.
func (log *changeLog) invalidate(set *NodeSet, start uint64) {
	if log.end-start > changeLogSize {
		clear(set.words)
		return
	}
	for i := start; i < log.end; i++ {
		set.remove(log.ring[i%changeLogSize])
	}
}
