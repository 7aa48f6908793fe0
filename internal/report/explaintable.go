package report

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// nodesShown is how many of the best nodes a table that is not wide ranks.
const nodesShown = 5

func writeExplanationTables(w io.Writer, pods iter.Seq[Explanation], wide bool) error {
	t, first := newTable(w), true
	for pod := range pods {
		if !first {
			t.row()
		}
		first = false
		pod.write(t, wide)
		if err := t.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (e *Explanation) write(t table, wide bool) {
	var feasible, remarked []Node
	for _, node := range e.Nodes {
		if node.Feasible {
			feasible = append(feasible, node)
		}
		if node.Reasons = slices.Concat(node.Reasons, node.Errors); node.Reasons != nil {
			remarked = append(remarked, node)
		}
	}
	if e.Node == "" {
		t.row(e.Pod + " cannot be placed: " + e.Message)
	} else {
		t.row(fmt.Sprintf("%s fits %d of %d nodes, and would go to %s.", e.Pod, len(feasible), len(e.Nodes), e.Node))
		if e.Waived != nil {
			t.row("It has waited long enough to go against " + strings.Join(e.Waived, ", ") + ".")
		}
		e.writeRanking(t, feasible, wide)
	}
	if p := e.Preemption; p != nil {
		t.row(fmt.Sprintf("It would go to %s after evicting %s.", p.Node, strings.Join(p.Victims, ", ")))
	}
	if len(remarked) > 0 && wide {
		writeRefusals(t, remarked)
	} else if len(remarked) > 0 {
		writeCauses(t, remarked)
	}
}

// writeRanking shows the best nodes, with a column for each rule that tells any of them apart.
func (e *Explanation) writeRanking(t table, nodes []Node, wide bool) {
	isChosen := func(n Node) int {
		if n.Name == e.Node {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Or(isChosen(b)-isChosen(a), cmp.Compare(*b.Score, *a.Score)) })
	rules, hidden := e.rules, 0
	if !wide {
		hidden = max(0, len(nodes)-nodesShown)
		nodes = nodes[:len(nodes)-hidden]
		rules = slices.DeleteFunc(slices.Clone(rules), func(rule string) bool {
			return !slices.ContainsFunc(nodes, func(n Node) bool { return n.Scores[rule] != nodes[0].Scores[rule] })
		})
	}
	t.row()
	t.row(append([]string{"  NODE", "SCORE"}, rules...)...)
	for _, node := range nodes {
		cells := []string{"  " + node.Name, strconv.FormatInt(*node.Score, 10)}
		for _, rule := range rules {
			cells = append(cells, strconv.FormatInt(node.Scores[rule], 10))
		}
		t.row(cells...)
	}
	if hidden > 0 {
		t.row(fmt.Sprintf("  and %d more; -o wide shows all", hidden))
	}
}

func writeRefusals(t table, nodes []Node) {
	t.row()
	t.row("  NODE", "RULE", "REASON", "DETAIL")
	for _, node := range nodes {
		for _, r := range node.Reasons {
			t.row("  "+node.Name, r.Rule, r.Reason, r.Detail)
		}
	}
}

// writeCauses shows each reason once, commonest first, with one node as an example.
func writeCauses(t table, nodes []Node) {
	type cause struct {
		Reason
		example string
		nodes   int
	}
	var causes []*cause
	byText := map[Reason]*cause{}
	for _, node := range nodes {
		for _, r := range node.Reasons {
			key := Reason{Rule: r.Rule, Reason: r.Reason}
			if byText[key] == nil {
				byText[key] = &cause{Reason: r, example: node.Name}
				causes = append(causes, byText[key])
			}
			byText[key].nodes++
		}
	}
	slices.SortStableFunc(causes, func(a, b *cause) int { return b.nodes - a.nodes })
	t.row()
	t.row("  NODES", "RULE", "REASON", "FOR EXAMPLE")
	for _, c := range causes {
		if c.Detail != "" {
			c.example += ": " + c.Detail
		}
		t.row("  "+strconv.Itoa(c.nodes), c.Rule, c.Reason.Reason, c.example)
	}
}
