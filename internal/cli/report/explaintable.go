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
	// nodesShown is how many of the best nodes are listed without -o wide.
	nodesShown = 5
)

// explanation adds the methods that describe a [diagnose.Explanation] on a terminal or a page.
type explanation diagnose.Explanation

func (a Answer) writeTables(w io.Writer, wide bool) error {
	t := newTerminal(w)
	written := false
	for pod := range a.Pods {
		(*explanation)(&pod).write(t, wide)
		t.row()
		written = true
		if t.Flush() != nil {
			break
		}
	}
	for i := range a.DaemonSets {
		ds := daemonSet(a.DaemonSets[i])
		t.row(ds.Headline())
		if ds.Nodes != nil {
			t.row()
			t.writeTable(ds.table(wide), indent, wide)
		}
		t.row()
	}
	if written || a.DaemonSets != nil {
		t.row("Policy: " + a.Policy)
	}
	return t.Flush()
}

// Headline is the cause if one is known, and otherwise the verdict.
func (e *explanation) Headline() string { return cmp.Or(e.Cause, e.verdict()) }

// verdict is what the rules say, in a sentence.
func (e *explanation) verdict() string {
	fits := fmt.Sprintf("fits %d of %s, and would go to %s.", len(e.feasible()), count(len(e.Nodes), "node"), e.Node)
	switch {
	case e.Unjudged:
		return fmt.Sprintf("%s was not judged: %s.", e.Pod, e.Message)
	case e.RunsOn != "" && e.Node != "":
		return fmt.Sprintf("%s is on %s. As a new pod, it %s", e.Pod, e.RunsOn, fits)
	case e.RunsOn != "":
		return fmt.Sprintf("%s is on %s, but could not be placed again: %s", e.Pod, e.RunsOn, e.Message)
	case e.Node != "":
		return e.Pod + " " + fits
	}
	return e.Pod + " cannot be placed: " + e.Message
}

// Remarks returns the sentences that follow the headline.
func (e *explanation) Remarks() (lines []string) {
	if e.Cause != "" {
		lines = append(lines, e.verdict())
	}
	if e.Like != nil {
		lines = append(lines, fmt.Sprintf("It stands for %s like it: %s.", count(len(e.Like), "other pod"), listSome(e.Like)))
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

func (e *explanation) write(t terminal, wide bool) {
	t.row(e.Headline())
	for _, line := range e.Remarks() {
		t.row(line)
	}
	if ranking := e.ranking(); len(ranking) > 0 {
		t.row()
		e.writeRanking(t, ranking, wide)
	}
	for _, tab := range []*table{e.pools(), e.causes(wide), e.suggestions()} {
		if tab.Rows != nil {
			t.row()
			t.writeTable(tab, indent, wide)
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

// decidingRules returns the rules that do not give all the nodes the same score.
func (e *explanation) decidingRules(nodes []*diagnose.Node) []string {
	return slices.DeleteFunc(slices.Clone(e.Rules), func(rule string) bool {
		return !slices.ContainsFunc(nodes, func(n *diagnose.Node) bool { return n.Scores.Of(rule) != nodes[0].Scores.Of(rule) })
	})
}

func (e *explanation) writeRanking(t terminal, ranking []*diagnose.Node, wide bool) {
	nodes, rules := ranking, e.Rules
	if !wide {
		nodes = e.best(ranking, nodesShown)
		rules = e.decidingRules(nodes)
		if len(rules) == 0 { // a tie, or one node: show what its score is made of
			rules = slices.DeleteFunc(slices.Clone(e.Rules), func(rule string) bool { return nodes[0].Scores.Of(rule) == 0 })
		}
	}
	tab := newTable("", append([]string{"NODE", "SCORE"}, rules...)...)
	for _, node := range nodes {
		scores := each(rules, func(rule string) string { return fmt.Sprint(node.Scores.Of(rule)) })
		tab.Rows = append(tab.Rows, append([]string{node.Name, fmt.Sprint(*node.Score)}, scores...))
	}
	t.writeTable(tab, indent, true)
	t.more(indent, len(ranking)-len(nodes))
}

// A refusal is a reason, with the node that it applies to.
type refusal struct {
	node string
	diagnose.Reason
}

func (e *explanation) refusals() (all []refusal) {
	for _, node := range e.Nodes {
		for _, reason := range slices.Concat(node.Reasons, node.Errors) {
			if e.Only == "" || e.Only == node.Name {
				all = append(all, refusal{node.Name, reason})
			}
		}
	}
	return all
}

// causes lists the reasons, the commonest first. A reason gets one row for each of its
// distinct details if there are only a few, and otherwise a single row.
func (e *explanation) causes(wide bool) *table {
	if wide {
		tab := newTable("", "NODE", "RULE", "REASON", "DETAIL")
		for _, r := range e.refusals() {
			tab.add(r.node, r.Rule, r.Reason.Reason, r.Detail)
		}
		return tab
	}
	const few = 4
	tab := newTable("Causes", "NODES", "RULE", "REASON", "DETAILS")
	causes := groupBy(e.refusals(), func(r refusal) diagnose.Reason { return diagnose.Reason{Rule: r.Rule, Reason: r.Reason.Reason} })
	slices.SortStableFunc(causes, largestFirst)
	for _, cause := range causes {
		alike := groupBy(cause, func(r refusal) string { return r.Detail })
		slices.SortStableFunc(alike, largestFirst)
		particulars := func(same []refusal) string {
			nodes := listSome(each(same, func(r refusal) string { return r.node }))
			return strings.TrimSuffix(nodes+": "+same[0].Detail, ": ")
		}
		if len(alike) > few || len(tab.Rows)+len(alike) > rowsShown/2 && len(alike) > 1 {
			tab.add(len(cause), cause[0].Rule, cause[0].Reason.Reason, fmt.Sprintf("%s; and %d other cases", particulars(alike[0]), len(alike)-1))
			continue
		}
		for _, same := range alike {
			tab.add(len(same), same[0].Rule, same[0].Reason.Reason, particulars(same))
		}
	}
	return tab
}

func (e *explanation) suggestions() *table {
	tab := newTable("Changes that were tried, and work", "IT WOULD FIT", "IF YOU")
	for _, s := range e.Suggestions {
		tab.add(s.Node, strings.Join(s.Changes, ", and "))
	}
	return tab
}
