package engine

import "cmp"

// maxColumnBytes bounds the memory of all columns. Once it is reached, new keys
// go without a column until idle ones have been dropped.
const maxColumnBytes = 64 << 20

// A column keeps one rule's answers, by slot, for the pods that share one key.
// It holds no logic of the rule's: an answer stands until its node changes.
type column struct {
	recency
	known    NodeSet // the nodes whose answer stands
	fits     NodeSet // a filter's answers
	refusals refusalTally
	scores
	// The ends of the change logs, of nodes and of readers of objects, when known was last right.
	read, readObjects uint64
	bytes             int // 0 until the key is seen for the second time
}

// A refusalTally tells whether all of a filter's refusals so far have had one verdict.
type refusalTally struct {
	first Verdict
	mixed bool
}

func (t *refusalTally) add(verdict Verdict) {
	t.first = cmp.Or(t.first, verdict)
	t.mixed = t.mixed || verdict != t.first
}

// refusesAlike reports whether one of the nodes that a stage refused can stand for them all.
// Checks that read objects are the ones too slow to repeat on each node for the sake of a message.
func (c *Cluster) refusesAlike(s *stage) bool {
	if !s.Reads.objects || s.Reads.stricter != nil {
		return false
	}
	col := c.columns[keyOf(s.rule, s.Reads, bitAnswers)]
	isCurrent := col != nil && col.read == c.logFor(s.Reads).end && col.readObjects == c.readers.changes.end
	return isCurrent && !col.refusals.mixed && s.refused.Minus(col.known).isEmpty()
}

// logFor returns the log of the changes to nodes that can affect what a rule reads.
func (c *Cluster) logFor(reads Reads) *changeLog {
	if reads.scope == nodeObject {
		return &c.nodeChanges
	}
	return &c.anyChanges
}

// scores are a scorer's answers by slot, in one of two widths.
type scores struct {
	points []uint8 // from 0 to MaxScore
	raw    []int64 // to be normalised
}

type columnKey struct {
	rule    *string // the address of its name in its profile; nil for View.Select
	scope   scope
	objects bool
	key     any
	width   width
}

func keyOf(rule *string, reads Reads, w width) columnKey {
	return columnKey{rule, reads.scope, reads.objects, reads.key, w}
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
	log := c.logFor(reads)
	if len(col.known.words) > 0 {
		log.strike(&col.known, col.read)
		if reads.objects {
			c.readers.changes.strike(&col.known, col.readObjects)
		}
	}
	col.read, col.readObjects = log.end, c.readers.changes.end
	return col
}

// points returns, by slot, what a scorer that needs no normalising gives some nodes.
func (v *View) points(rule *string, scorer Scorer, among candidates) []uint8 {
	nodes := v.cluster.nodes
	return v.scored(rule, scorer.Reads, pointAnswers, among, func(s *scores, slots []int32) {
		points := grown(s.points, len(nodes))
		for _, slot := range slots {
			score := scorer.Score(&nodes[slot])
			if points[slot] = uint8(score); uint64(score) > MaxScore {
				v.Fail(CheckScore(score))
			}
		}
		s.points = points
	}).points
}

// rawScores is like points, for any scorer.
func (v *View) rawScores(rule *string, scorer Scorer, among candidates) []int64 {
	nodes := v.cluster.nodes
	return v.scored(rule, scorer.Reads, rawAnswers, among, func(s *scores, slots []int32) {
		s.raw = grown(s.raw, len(nodes))
		for _, slot := range slots {
			s.raw[slot] = scorer.Score(&nodes[slot])
		}
	}).raw
}

// scored has the scores filled in that a rule's column lacks, or all of them if it has none.
func (v *View) scored(rule *string, reads Reads, w width, among candidates, fill func(*scores, []int32)) *scores {
	col := v.cluster.column(rule, reads, w)
	if col == nil {
		fill(&v.cluster.scratch.scores, among.slots)
		return &v.cluster.scratch.scores
	}
	lacking := v.candidates(among.Minus(col.known))
	if fill(&col.scores, lacking.slots); v.keepsAnswers() {
		col.known.addAll(lacking.NodeSet)
	}
	return &col.scores
}
