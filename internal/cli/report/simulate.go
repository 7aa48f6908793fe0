package report

import (
	"io"
	"slices"

	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// A Simulation is the result of a plan, ready to be printed.
type Simulation struct {
	// Verdict is set by [Simulation.Write].
	Verdict Verdict `json:"verdict"`
	*plan.Result
	// Why explains the pending pods. Only a page shows that.
	Why stream `json:"-"`
	// Unexplained counts the groups of equivalent pods that Why leaves out.
	Unexplained int `json:"-"`
	// Origin is also only for a page.
	Origin Origin `json:"-"`
}

func (s *Simulation) newlyPending() int {
	return len(slices.DeleteFunc(slices.Clone(s.Pending), func(p plan.Pending) bool { return !p.New }))
}

// Write prints the simulation.
func (s *Simulation) Write(w io.Writer, format Format) error {
	s.Verdict = s.Judge()
	switch {
	case format.IsData():
		return writeData(w, format, s)
	case format == HTML:
		return s.writePage(w)
	}
	wide := format == Wide
	t := newTerminal(w)
	t.row(s.Verdict.String())
	t.row()
	if err := t.Flush(); err != nil {
		return err
	}
	return writeTables(w, slices.Concat(s.tables(wide), []*table{deviceTable(s.Devices), s.usage()}, s.whatIfTables(wide)), wide)
}
