package report

import (
	"fmt"
	"io"
)

// A Capacity is how many more replicas of a workload fit.
type Capacity struct {
	Workload string `json:"workload"`
	Replicas int    `json:"replicas"`
	Nodes    []Room `json:"nodes"`
	// LimitedBy and Message are why the next one does not. Without them, counting stopped at its limit.
	LimitedBy []Limit `json:"limitedBy"`
	Message   string  `json:"message"`
	// Varies says that the number can depend on how ties between nodes fall.
	Varies bool `json:"varies"`
	// Pending counts the replicas that it has already, and that do not fit.
	Pending int `json:"podsPending"`
	Basis
}

// Room is how many replicas one node takes.
type Room struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
}

// A Limit is something that some nodes have run out of.
type Limit struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Nodes  int    `json:"nodesRefused"`
}

// Write prints the capacity.
func (c *Capacity) Write(w io.Writer, format Format) error {
	if format.IsData() {
		return writeData(w, format, c)
	}
	nodes := newGrid("", "NODE", "REPLICAS")
	for _, n := range c.Nodes {
		nodes.add(n.Name, n.Replicas)
	}
	limits := newGrid("", "LIMITED BY", "RULE", "NODES")
	for _, l := range c.LimitedBy {
		limits.add(l.Reason, l.Rule, l.Nodes)
	}
	verdict := fmt.Sprintf("%s has room for %s", c.Workload, count(c.Replicas, "more replica"))
	if c.Message == "" {
		verdict += " at least, which is as far as berth counts"
	} else if c.Pending > 0 {
		verdict += fmt.Sprintf(", and has %d pending", c.Pending)
	}
	lines := []string{verdict + "."}
	if c.Varies {
		lines = append(lines, "Its pods constrain one another, so the number can depend on how ties fall; --seed shows other outcomes.")
	}
	return writeGrids(w, []*grid{nodes, limits}, format == Wide, lines...)
}

// A Growth is how many copies of a node the pending pods need.
type Growth struct {
	NodeLike    string `json:"nodeLike"`
	NodesNeeded int    `json:"nodesNeeded"`
	// Pending counts the pods that do not fit without them, and StillPending are those that no number would help.
	Pending      int       `json:"podsPending"`
	StillPending []Pending `json:"stillPending"`
	Basis
}

// Write prints the growth.
func (g *Growth) Write(w io.Writer, format Format) error {
	if format.IsData() {
		return writeData(w, format, g)
	}
	verdict := fmt.Sprintf("It takes %s like %s to place %s.", count(g.NodesNeeded, "more node"), g.NodeLike, count(g.Pending-len(g.StillPending), "pending pod"))
	lines := []string{verdict}
	if g.Pending == 0 {
		lines = []string{"No more nodes are needed: no pod is left pending."}
	} else if g.NodesNeeded == 0 {
		lines = nil
	}
	if n := len(g.StillPending); n > 0 {
		lines = append(lines, fmt.Sprintf("No number of nodes like %s would help %s.", g.NodeLike, count(n, "pod")))
	}
	return writeGrids(w, []*grid{pendingGrid(g.StillPending, format == Wide)}, format == Wide, lines...)
}
