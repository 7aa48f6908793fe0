package engine

// scratch is working memory that each attempt reuses, to avoid allocations.
type scratch struct {
	scores
	totals      []int64 // by slot
	table       []int64
	slots       []int32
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

func (s *scratch) tally() *Tally {
	if s.talliesUsed == len(s.tallies) {
		s.tallies = append(s.tallies, &Tally{})
	}
	s.talliesUsed++
	return s.tallies[s.talliesUsed-1]
}

// A scratchMark is how much of the scratch is in use.
type scratchMark struct{ slots, tallies int }

func (s *scratch) mark() scratchMark { return scratchMark{len(s.slots), s.talliesUsed} }

// rewind frees all that was taken since the mark.
func (s *scratch) rewind(to scratchMark) {
	for _, t := range s.tallies[to.tallies:s.talliesUsed] {
		t.reset()
	}
	s.talliesUsed, s.slots = to.tallies, s.slots[:to.slots]
}
