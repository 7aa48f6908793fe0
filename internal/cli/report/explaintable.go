package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/planner/diagnose"
)

const (
	indent = "  "
	// nodesShown is how many of the best nodes a table that is not wide ranks.
	nodesShown = 5
)

// explanation adds the words for a terminal or a page.
type explanation diagnose.Explanation

func (a Answer) writeTables(w io.Writer, wide bool) error {
	t, written := newTable(w), false
	for pod := range a.Pods {
		(*explanation)(&pod).write(t, wide)
		t.row()
		if written = true; t.Flush() != nil {
			break
		}
	}
	for i := range a.DaemonSets {
		ds := daemonSet(a.DaemonSets[i])
		if t.row(ds.Headline()); ds.Nodes != nil {
			t.row()
			t.grid(ds.grid(wide), indent, wide)
		}
		t.row()
	}
	if written || a.DaemonSets != nil {
		t.row("Policy: " + a.Policy)
	}
	return t.Flush()
}

// Headline is the verdict, in a sentence.
func (e *explanation) Headline() string {
	fits := fmt.Sprintf("fits %d of %s, and would go to %s.", len(e.feasible()), count(len(e.Nodes), "node"), e.Node)
	switch {
	case e.Unjudged:
		return fmt.Sprintf("%s was not judged: %s.", e.Pod, e.Message)
	case e.RunsOn != "" && e.Node != "":
		return fmt.Sprintf("%s is on %s. Judged afresh, it %s", e.Pod, e.RunsOn, fits)
	case e.RunsOn != "":
		return fmt.Sprintf("%s is on %s, but could not be placed again: %s", e.Pod, e.RunsOn, e.Message)
	case e.Node != "":
		return e.Pod + " " + fits
	}
	return e.Pod + " cannot be placed: " + e.Message
}

// Remarks follow the headline.
func (e *explanation) Remarks() (lines []string) {
	if e.Like != nil {
		lines = append(lines, fmt.Sprintf("It stands for %s like it: %s.", count(len(e.Like), "other pod"), some(e.Like)))
	}
	if e.Unjudged && e.RunsOn != "" {
		lines = append(lines, "It is on "+e.RunsOn+".")
	}
	if e.Waived != nil {
		lines = append(lines, "It has waited long enough to go against "+strings.Join(e.Waived, ", ")+".")
	}
	if p := e.Preemption; p != nil {
		lines = append(lines, fmt.Sprintf("It would go to %s after evicting %s.", p.Node, strings.Join(p.Victims, ", ")))
	}
	return append(lines, e.Notes...)
}

func (e *explanation) write(t table, wide bool) {
	t.row(e.Headline())
	for _, line := range e.Remarks() {
		t.row(line)
	}
	if ranking := e.ranking(); len(ranking) > 0 {
		t.row()
		e.writeRanking(t, ranking, wide)
	}
	for _, g := range []*grid{e.causes(wide), e.suggestions()} {
		if g.Rows != nil {
			t.row()
			t.grid(g, indent, wide)
		}
	}
}

func (e *explanation) feasible() (nodes []*diagnose.Node) {
	for i := range e.Nodes {
		if e.Nodes[i].Feasible {
			nodes = append(nodes, &e.Nodes[i])
		}
	}
	return nodes
}

// ranking returns the feasible nodes, the chosen one first and then by score.
func (e *explanation) ranking() []*diagnose.Node {
	isChosen := func(n *diagnose.Node) int {
		if n.Name == e.Node {
			return 1
		}
		return 0
	}
	nodes := e.feasible()
	slices.SortFunc(nodes, func(a, b *diagnose.Node) int {
		return cmp.Or(isChosen(b)-isChosen(a), cmp.Compare(*b.Score, *a.Score), cmp.Compare(a.Name, b.Name))
	})
	return nodes
}

// best keeps the first few of a ranking, and the node that the pod is on.
func (e *explanation) best(ranking []*diagnose.Node, few int) (nodes []*diagnose.Node) {
	for i, node := range ranking {
		if i < few || node.Name == e.RunsOn {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// telling returns the rules that tell any of the nodes apart.
func (e *explanation) telling(nodes []*diagnose.Node) []string {
	return slices.DeleteFunc(slices.Clone(e.Rules), func(rule string) bool {
		return !slices.ContainsFunc(nodes, func(n *diagnose.Node) bool { return n.Scores.Of(rule) != nodes[0].Scores.Of(rule) })
	})
}

func (e *explanation) writeRanking(t table, ranking []*diagnose.Node, wide bool) {
	nodes, rules := ranking, e.Rules
	if !wide {
		if nodes = e.best(ranking, nodesShown); len(e.telling(nodes)) > 0 {
			rules = e.telling(nodes)
		} else { // a tie, or one node: show what its score is made of
			rules = slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return nodes[0].Scores.Of(rule) == 0 })
		}
	}
	g := newGrid("", append([]string{"NODE", "SCORE"}, rules...)...)
	for _, node := range nodes {
		g.Rows = append(g.Rows, append([]string{node.Name, fmt.Sprint(*node.Score)}, each(rules, func(rule string) string { return fmt.Sprint(node.Scores.Of(rule)) })...))
	}
	t.grid(g, indent, true)
	t.more(indent, len(ranking)-len(nodes))
}

// An objection is a reason, with its node.
type objection struct {
	node string
	diagnose.Reason
}

func (e *explanation) objections() (all []objection) {
	for _, node := range e.Nodes {
		for _, reason := range slices.Concat(node.Reasons, node.Errors) {
			if e.Only == "" || e.Only == node.Name {
				all = append(all, objection{node.Name, reason})
			}
		}
	}
	return all
}

// causes has each reason once, commonest first, unless a few sets of particulars cover all of its nodes.
func (e *explanation) causes(wide bool) *grid {
	if wide {
		g := newGrid("", "NODE", "RULE", "REASON", "DETAIL")
		for _, o := range e.objections() {
			g.add(o.node, o.Rule, o.Reason.Reason, o.Detail)
		}
		return g
	}
	const few = 4
	g := newGrid("Causes", "NODES", "RULE", "REASON", "PARTICULARS")
	causes := groupBy(e.objections(), func(o objection) diagnose.Reason { return diagnose.Reason{Rule: o.Rule, Reason: o.Reason.Reason} })
	slices.SortStableFunc(causes, largestFirst)
	for _, cause := range causes {
		alike := groupBy(cause, func(o objection) string { return o.Detail })
		slices.SortStableFunc(alike, largestFirst)
		particulars := func(same []objection) string {
			return strings.TrimSuffix(some(each(same, func(o objection) string { return o.node }))+": "+same[0].Detail, ": ")
		}
		if len(alike) > few || len(g.Rows)+len(alike) > rowsShown/2 && len(alike) > 1 {
			g.add(len(cause), cause[0].Rule, cause[0].Reason.Reason, fmt.Sprintf("%s; and %d other cases", particulars(alike[0]), len(alike)-1))
			continue
		}
		for _, same := range alike {
			g.add(len(same), same[0].Rule, same[0].Reason.Reason, particulars(same))
		}
	}
	return g
}

func (e *explanation) suggestions() *grid {
	g := newGrid("Changes that were tried, and work", "IT WOULD FIT", "IF YOU")
	for _, s := range e.Suggestions {
		g.add(s.Node, strings.Join(s.Changes, ", and "))
	}
	return g
}
