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
	points []uint8 // a scorer's, from 0 to MaxScore
	raw    []int64 // a scorer's, to be normalised
	read   uint64  // the change log's end when known was last right
	bytes  int     // 0 until the key is seen for the second time
}

type columnKey struct {
	rule  *string // the address of its name in its profile; nil for View.Select
	scope scope
	key   any
	width width
}

func keyOf(rule *string, reads Reads, w width) columnKey {
	return columnKey{rule, reads.scope, reads.key, w}
}

// A width is the number of bits in one node's answer.
type width int

const (
	bitAnswers   width = 1
	pointAnswers width = 8
	rawAnswers   width = 64
)

// column returns the up-to-date column for what a rule reads, or nil if its
// answers are not kept. Many keys are seen only once, so the first sighting
// only leaves a note.
func (c *Cluster) column(rule *string, reads Reads, w width) *column {
	if !reads.hasKey() || c.exhaustive {
		return nil
	}
	key := keyOf(rule, reads, w)
	col := c.columns[key]
	if col == nil {
		col = &column{}
		col.touch()
		c.columns[key] = col
		return nil
	}
	col.touch()

	if growth := len(c.nodes)*(int(w)+1)/8 + 1 - col.bytes; growth > 0 {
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

// points returns, by slot, what a scorer that needs no normalising gives some nodes.
func (v *View) points(rule *string, scorer Scorer, among candidates) []uint8 {
	c := v.cluster
	store, unjudged := &c.scratch.points, among
	col := c.column(rule, scorer.Reads, pointAnswers)
	if col != nil {
		store, unjudged = &col.points, v.candidates(among.Minus(col.known))
	}
	*store = grown(*store, len(c.nodes))
	points, nodes := *store, c.nodes
	for _, slot := range unjudged.slots {
		score := scorer.Score(&nodes[slot])
		if points[slot] = uint8(score); uint64(score) > MaxScore {
			v.Fail(checkRange(score))
		}
	}
	if col != nil && v.err == nil {
		col.known.addAll(unjudged.NodeSet)
	}
	return points
}

// rawScores is like points, for any scorer.
func (v *View) rawScores(rule *string, scorer Scorer, among candidates) []int64 {
	c := v.cluster
	store, unjudged := &c.scratch.raw, among
	col := c.column(rule, scorer.Reads, rawAnswers)
	if col != nil {
		store, unjudged = &col.raw, v.candidates(among.Minus(col.known))
	}
	*store = grown(*store, len(c.nodes))
	raw := *store
	for _, slot := range unjudged.slots {
		raw[slot] = scorer.Score(&c.nodes[slot])
	}
	if col != nil && v.err == nil {
		col.known.addAll(unjudged.NodeSet)
	}
	return raw
}
