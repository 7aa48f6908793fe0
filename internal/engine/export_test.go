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
		"slots": len(c.slots), "resources": len(c.resources.others), "images": len(c.images),
		"pods": len(c.pods), "stranded": len(c.stranded), "groups": len(c.groups.byKey), "group marks": len(c.groups.byMark),
		"terms": len(c.terms), "term marks": len(c.termIndex), "namespaces": len(c.namespaces),
		"services": len(c.services), "service marks": len(c.serviceIndex), "controllers": len(c.controllers),
		"counts": len(c.counts), "count marks": len(c.countIndex), "partitions": len(c.partitions),
		"claim users": len(c.claimUsers), "priorities": len(c.priorities), "nominations": len(c.nominations), "nominees": len(c.nominees),
		"budgets": len(c.budgets.byName), "budget marks": len(c.budgets.index), "indexes": len(c.indexes), "derived": len(c.derived),
		"readers": len(c.readers.slots), "jobs": len(c.jobs.young) + len(c.jobs.old),
		"families": len(c.families), "columns": len(c.columns), "column bytes": c.columnBytes,
	}
	for _, shelf := range c.shelves {
		sizes["shelved"] += len(shelf)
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
	MaxColumnBytes   = maxColumnBytes
	AttemptsPerSweep = attemptsPerSweep
)
