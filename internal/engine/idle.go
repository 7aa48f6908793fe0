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

// dropIdle frees what recent pods had no use for. All of it can be built again.
func (c *Cluster) dropIdle() {
	c.dropCounts((*keptCount).idle)
	maps.DeleteFunc(c.partitions, func(_ Topology, p *partition) bool { return p.idle() })
	c.strikeAllReaders()
	c.jobs.age()
	maps.DeleteFunc(c.indexes, func(_ any, index objectIndex) bool { return index.idle() })
	maps.DeleteFunc(c.derived, func(_ any, values idler) bool { return values.idle() })
	for key, col := range c.columns {
		if col.idle() {
			c.columnBytes -= col.bytes
			delete(c.columns, key)
		}
	}
	maps.DeleteFunc(c.resources.others, func(_ v1.ResourceName, r *Resource) bool {
		return !slices.ContainsFunc(r.bySlot, func(u Usage) bool { return u != Usage{} })
	})
}
