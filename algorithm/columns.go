package algorithm

// maxColumnBytes bounds the memory of all columns. Once it is reached, new keys
// go without a column until idle ones have been dropped.
const maxColumnBytes = 64 << 20

// A column keeps one rule's answers, by slot, for the pods that share one key.
// It holds no logic of the rule's: an answer stands until its node changes.
type column struct {
	recency
	known  NodeSet // the nodes whose answer stands
	fits   NodeSet // a filter's answers
	scores []int64 // a scorer's answers
	read   uint64  // the change log's end when known was last right
	bytes  int     // 0 until the key is seen for the second time
}

type columnKey struct {
	rule  *string // the address of its name in its profile; nil for View.Select
	scope scope
	key   any
}

// column returns the up-to-date column for what a rule reads, or nil if its
// answers are not kept. Many keys are seen only once, so the first sighting
// only leaves a note.
func (c *Cluster) column(rule *string, reads Reads, bitsPerNode int) *column {
	if reads.scope != nodeObject && reads.scope != nodeAndPods || c.exhaustive {
		return nil
	}
	key := columnKey{rule, reads.scope, reads.key}
	col := c.columns[key]
	if col == nil {
		col = &column{}
		col.touch()
		c.columns[key] = col
		return nil
	}
	col.touch()

	if growth := len(c.nodes)*(bitsPerNode+1)/8 + 1 - col.bytes; growth > 0 {
		if c.columnBytes+growth > maxColumnBytes {
			return nil
		}
		col.bytes += growth
		c.columnBytes += growth
	}
	log := &c.anyChanges
	if reads.scope == nodeObject {
		log = &c.objectChanges
	}
	if len(col.known.words) > 0 {
		log.strike(&col.known, col.read)
	}
	col.read = log.end
	return col
}
