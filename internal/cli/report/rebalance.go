package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

// WriteRebalance prints a plan of moves. The origin is for a page.
func WriteRebalance(w io.Writer, format Format, p *rebalance.Plan, origin Origin) error {
	if format.IsData() {
		return writeData(w, format, p)
	}
	moves := newTable("Moves, in order", "STEP", "POD", "FROM", "TO", "WHY")
	for i, m := range p.Moves {
		why := m.Why
		if m.Goal == rebalance.Consolidate {
			why = "it frees the node"
		}
		moves.add(i+1, m.Pod, m.From, m.To, why)
	}
	freed := newTable("Freed nodes", "FREED")
	for _, name := range p.Freed {
		freed.add(name)
	}
	placed := newTable("Pending pods that get a node", "PLACED", "NODE")
	for _, pod := range p.Placed {
		placed.add(pod.Pod, pod.Node)
	}
	tables := []*table{
		moves, freed, placed, noteTable("Pods that stay Pending", "STILL PENDING", p.StillPending),
		noteTable("Pods that still break a rule", "NOT REPAIRED", p.Unrepaired), noteTable("Nodes that stay", "STAYS", p.Kept),
		deviceTable(p.Devices),
	}
	if format == HTML {
		out := &page{Title: "berth rebalance", Summary: achievements(p), Origin: origin, Basis: p.Basis, Tables: tables, Nodes: p.Nodes}
		return out.write(w)
	}
	return writeTables(w, tables, format == Wide, achievements(p)...)
}

func noteTable(title, subject string, notes []rebalance.Note) *table {
	t := newTable(title, subject, "WHY")
	for _, note := range notes {
		t.add(note.Name, note.Why)
	}
	return t
}

// achievements gives a line for each goal.
func achievements(p *rebalance.Plan) (lines []string) {
	movesFor := func(goal rebalance.Goal) string {
		return count(len(slices.DeleteFunc(slices.Clone(p.Moves), func(m rebalance.Move) bool { return m.Goal != goal })), "move")
	}
	if slices.Contains(p.Goals, rebalance.MakeRoom) {
		const line = "With %s, %d of %s get a node."
		pending := count(len(p.Placed)+len(p.StillPending), "pending pod")
		lines = append(lines, fmt.Sprintf(line, movesFor(rebalance.MakeRoom), len(p.Placed), pending))
	}
	if slices.Contains(p.Goals, rebalance.Repair) {
		lines = append(lines, fmt.Sprintf("After %s, a rule is broken by %s.", movesFor(rebalance.Repair), count(len(p.Unrepaired), "pod")))
	}
	if c := p.Cost; c != nil && c.Before > 0 {
		const line = "With %s, %d of %s are freed. That lowers the cost from %.6g to %.6g, and saves %.1f%%."
		nodes := count(len(p.Freed)+len(p.Kept), "node")
		saving := 100 - 100*c.After/c.Before
		lines = append(lines, fmt.Sprintf(line, movesFor(rebalance.Consolidate), len(p.Freed), nodes, c.Before, c.After, saving))
		lines = append(lines, describeBound(c.After, c.LowerBound))
	}
	return lines
}

func describeBound(cost, bound float64) string {
	if bound == 0 {
		return "The lower bound on the cost is 0."
	}
	return fmt.Sprintf("The cost is %.1f%% above %.6g, a lower bound that no plan can beat.", max(0, 100*cost/bound-100), bound)
}
