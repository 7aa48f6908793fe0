package engine

// Exhaustive makes the cluster run every rule on every node, and reuse nothing.
func (c *Cluster) Exhaustive() *Cluster {
	c.exhaustive = true
	return c
}

// Sweep drops what has been idle since the last sweep.
func (c *Cluster) Sweep() { c.dropIdle() }

// Footprint returns the size of everything that grows with use, by name, leaving out zeros.
func (c *Cluster) Footprint() map[string]int {
	sizes := map[string]int{
		"slots":                 len(c.slots),
		"resources":             len(c.resources.others),
		"images":                len(c.images),
		"pods":                  len(c.pods),
		"pods on unknown nodes": len(c.podsOnUnknownNodes),
		"groups":                len(c.groups.byKey),
		"group keys":            len(c.groups.bySelectorKey),
		"terms":                 len(c.terms),
		"term keys":             len(c.termIndex),
		"namespaces":            len(c.namespaces),
		"services":              len(c.services),
		"service keys":          len(c.serviceIndex),
		"controllers":           len(c.controllers),
		"counts":                len(c.counts),
		"count keys":            len(c.countIndex),
		"partitions":            len(c.partitions),
		"claim users":           len(c.claimUsers),
		"priorities":            len(c.priorities),
		"nominations":           len(c.nominations),
		"nominees":              len(c.nominees),
		"budgets":               len(c.budgets.byName),
		"budget keys":           len(c.budgets.index),
		"indexes":               len(c.indexes),
		"derived":               len(c.derived),
		"readers":               len(c.readers.slots),
		"jobs":                  len(c.jobs.young) + len(c.jobs.old),
		"owner counts":          len(c.ownerCounts),
		"gangs":                 len(c.gangs),
		"device pods":           len(c.shapes.pods) + len(c.shapes.byClaim) + len(c.shapes.stale),
		"caches":                len(c.caches),
		"cache bytes":           c.cacheBytes,
	}
	for _, store := range c.stores {
		sizes["stored objects"] += len(store)
	}
	for name, size := range sizes {
		if size == 0 {
			delete(sizes, name)
		}
	}
	return sizes
}

const (
	ChangeLogSize    = changeLogSize
	MaxCacheBytes    = maxCacheBytes
	AttemptsPerSweep = attemptsPerSweep
)
