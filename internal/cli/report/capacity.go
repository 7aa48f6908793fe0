package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// WriteCapacity prints how many more replicas fit.
func WriteCapacity(w io.Writer, format Format, c *plan.Capacity) error {
	if format.IsData() {
		return writeData(w, format, c)
	}
	nodes := newTable("", "NODE", "REPLICAS")
	for _, n := range c.Nodes {
		nodes.add(n.Name, n.Replicas)
	}
	limits := newTable("", "LIMITED BY", "RULE", "NODES")
	for _, l := range c.LimitedBy {
		limits.add(l.Reason, l.Rule, l.Nodes)
	}
	verdict := fmt.Sprintf("%s has room for %s", c.Workload, count(c.Replicas, "more replica"))
	if c.Relaxed.Pods > 0 {
		verdict += fmt.Sprintf(" (%s)", describeRelaxed(c.Relaxed))
	}
	if c.Message == "" {
		verdict += " at least, which is as far as berth counts"
	} else if c.Pending > 0 {
		verdict += fmt.Sprintf(", and has %d pending", c.Pending)
	}
	lines := []string{verdict + "."}
	if c.Varies {
		lines = append(lines, "Its pods constrain one another, so the number can depend on how ties fall; --seed shows other outcomes.")
	}
	return writeTables(w, []*table{nodes, limits}, format == Wide, lines...)
}

// WriteGrowth prints how many more nodes are needed.
func WriteGrowth(w io.Writer, format Format, g *plan.Growth) error {
	if format.IsData() {
		return writeData(w, format, g)
	}
	placed := g.Pending - len(g.StillPending)
	verdict := fmt.Sprintf("It takes %s like %s to place %s.", count(g.NodesNeeded, "more node"), g.NodeLike, count(placed, "pending pod"))
	lines := []string{verdict}
	if g.Pending == 0 {
		lines = []string{"No more nodes are needed: no pod is left pending."}
	} else if g.NodesNeeded == 0 {
		lines = nil
	}
	if n := len(g.StillPending); n > 0 {
		lines = append(lines, fmt.Sprintf("No number of nodes like %s would help %s.", g.NodeLike, count(n, "pod")))
	}
	return writeTables(w, []*table{pendingTable(g.StillPending, format == Wide)}, format == Wide, lines...)
}

// WriteMix prints which nodes to buy.
func WriteMix(w io.Writer, format Format, m *plan.Mix) error {
	if format.IsData() {
		return writeData(w, format, m)
	}
	purchases, nodes := newTable("", "TYPE", "COUNT", "COST"), 0
	for _, p := range m.Purchases {
		purchases.add(p.Type+inZones(p.Zones), p.Count, fmt.Sprintf("%.6g", p.Cost))
		nodes += p.Count
	}
	var lines []string
	if m.Pending == 0 {
		lines = append(lines, "No more nodes are needed: no pod is left pending.")
	} else if nodes > 0 {
		placed := count(m.Pending-len(m.StillPending), "pending pod")
		lines = append(lines, fmt.Sprintf("It takes %s, at a cost of %.6g, to place %s.", count(nodes, "node"), m.Cost, placed))
		lines = append(lines, describeBound(m.Cost, m.LowerBound))
	}
	if m.PendingInQueueOrder > 0 {
		const line = "That is with the largest pods scheduled first. In the order of the queue, %s would find no place."
		lines = append(lines, fmt.Sprintf(line, count(m.PendingInQueueOrder, "pod")))
	}
	if n := len(m.StillPending); n > 0 {
		lines = append(lines, fmt.Sprintf("No more nodes of these types would help %s.", count(n, "pod")))
	}
	return writeTables(w, []*table{purchases, pendingTable(m.StillPending, format == Wide)}, format == Wide, lines...)
}

// inZones returns a text such as " (2 in a, 1 in b)", or "" if any zone will do.
func inZones(counts map[string]int) string {
	if len(counts) == 0 {
		return ""
	}
	zones := each(slices.Sorted(maps.Keys(counts)), func(zone string) string { return fmt.Sprintf("%d in %s", counts[zone], zone) })
	return " (" + strings.Join(zones, ", ") + ")"
}
