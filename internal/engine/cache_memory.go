package engine

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// attemptsPerSweep is how many pods are judged between two calls of dropIdle.
const attemptsPerSweep = 4096

// recency notes whether something has been used since the last sweep.
type recency struct{ used bool }

// An idler is anything that has a recency.
type idler interface{ idle() bool }

func (r *recency) touch() { r.used = true }

// idle reports whether there was no touch since the last call.
func (r *recency) idle() bool {
	used := r.used
	r.used = false
	return !used
}

// dropIdle frees the caches that have not been used since its last call. All of them can be built again.
func (c *Cluster) dropIdle() {
	c.dropCounts((*cachedCount).idle)
	maps.DeleteFunc(c.partitions, func(_ Topology, p *partition) bool { return p.idle() })
	c.invalidateAllReaders()
	c.jobs.age()
	maps.DeleteFunc(c.indexes, func(_ any, index objectIndex) bool { return index.idle() })
	maps.DeleteFunc(c.derived, func(_ any, values idler) bool { return values.idle() })
	for key, cache := range c.caches {
		if cache.idle() {
			c.cacheBytes -= cache.bytes
			delete(c.caches, key)
		}
	}
	maps.DeleteFunc(c.resources.others, func(_ v1.ResourceName, r *Resource) bool {
		return !slices.ContainsFunc(r.bySlot, func(u Usage) bool { return u != Usage{} })
	})
}

// scratch is working memory that each attempt reuses, to avoid allocations.
type scratch struct {
	scores
	totals      []int64 // by slot
	table       []int64
	columns     []int64
	oneSlot     [1]int32 // with onePoint, for a BulkScorer to score a single node
	onePoint    []uint8
	slots       []int32
	words       []uint64
	tallies     []*Tally
	talliesUsed int
}

// list returns a set's slots, which are quicker to loop over than its bits.
// The list lasts until the attempt ends.
func (s *scratch) list(set NodeSet) []int32 {
	start := len(s.slots)
	s.slots = set.appendSlots(s.slots)
	return s.slots[start:]
}

// set returns the words for a set of nodes, which the caller must overwrite. They last until the attempt ends.
func (s *scratch) set(words int) []uint64 {
	start := len(s.words)
	s.words = slices.Grow(s.words, words)[:start+words]
	return s.words[start:len(s.words):len(s.words)]
}

// column returns some zeros, which last until the attempt ends.
func (s *scratch) column(length int) []int64 {
	start := len(s.columns)
	s.columns = grown(s.columns, start+length)
	return s.columns[start:len(s.columns):len(s.columns)]
}

func (s *scratch) tally() *Tally {
	if s.talliesUsed == len(s.tallies) {
		s.tallies = append(s.tallies, &Tally{})
	}
	s.talliesUsed++
	return s.tallies[s.talliesUsed-1]
}

// A scratchMark is how much of the scratch is in use.
type scratchMark struct{ slots, words, columns, tallies int }

func (s *scratch) mark() scratchMark {
	return scratchMark{len(s.slots), len(s.words), len(s.columns), s.talliesUsed}
}

// rewind frees all that was taken since the mark.
func (s *scratch) rewind(to scratchMark) {
	for _, t := range s.tallies[to.tallies:s.talliesUsed] {
		t.reset()
	}
	s.talliesUsed, s.slots, s.words, s.columns = to.tallies, s.slots[:to.slots], s.words[:to.words], s.columns[:to.columns]
}
