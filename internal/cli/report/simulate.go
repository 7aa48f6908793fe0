package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// A Simulation is the result of a plan, ready to be printed.
type Simulation struct {
	*plan.Result
	// Why explains the pending pods. Only a page shows that.
	Why stream `json:"-"`
}

// Objections returns the reasons why a check for newly pending pods fails.
func (s *Simulation) Objections() (objections []string) {
	if n := s.newlyPending(); n > 0 {
		objections = append(objections, count(n, "pod")+" would be newly Pending")
	}
	for _, loss := range s.Survive {
		if len(loss.Pending) > 0 {
			pods := count(len(loss.Pending), "pod")
			objections = append(objections, fmt.Sprintf("%s would be newly Pending without %s=%s", pods, loss.Label, loss.Value))
		}
	}
	for _, selector := range s.Unmatched {
		objections = append(objections, "no node matches "+selector)
	}
	if slices.ContainsFunc(s.Gaps, func(g inventory.Gap) bool { return g.Decisive }) {
		objections = append(objections, "the input is incomplete")
	}
	return objections
}

func (s *Simulation) newlyPending() int {
	return len(slices.DeleteFunc(slices.Clone(s.Pending), func(p plan.Pending) bool { return !p.New }))
}

// Write prints the simulation.
func (s *Simulation) Write(w io.Writer, format Format) error {
	switch {
	case format.IsData():
		return writeData(w, format, s)
	case format == HTML:
		return s.writePage(w)
	}
	wide := format == Wide
	return writeTables(w, slices.Concat(s.tables(wide), []*table{s.usage()}, s.whatIfTables(wide)), wide)
}
