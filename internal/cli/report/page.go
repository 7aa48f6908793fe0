package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

//go:embed page.html
var pageTemplate string

// A page is an HTML report. It has no scripts and loads nothing. Long lists are folded, and together have at most pageRows rows.
type page struct {
	Title, Headline string
	Origin          Origin
	inventory.Basis
	Summary    []string
	Simulation *Simulation
	Nodes      []plan.NodeUsage
	Tables     []*table
	Pods       stream
	DaemonSets []diagnose.DaemonSet

	rowsLeft int
}

const (
	pageRows   = 30_000
	rowsInView = 10 // how many rows of a folded list stay in view
)

func (a Answer) writePage(w io.Writer) error {
	return (&page{Title: "berth explain", Origin: a.Origin, Basis: a.Basis, Pods: a.Pods, DaemonSets: a.DaemonSets}).write(w)
}

func (s *Simulation) writePage(w io.Writer) error {
	p := &page{Title: "berth simulate", Headline: s.Headline(), Origin: s.Origin, Basis: s.Basis, Simulation: s, Pods: s.Why}
	p.Nodes = s.Nodes
	brief := s.tables(false)
	p.Tables = slices.Concat(s.whatIfTables(true), brief[1:], brief[:1])
	if len(s.Placed) > rowsShown {
		byPod := s.placed(true)
		byPod.Title = "Placed, pod by pod"
		p.Tables = append(p.Tables, byPod)
	}
	return p.write(w)
}

func (p *page) write(w io.Writer) error {
	p.rowsLeft = pageRows
	funcs := template.FuncMap{
		"text":        Printable,
		"lower":       strings.ToLower,
		"join":        func(texts []string) string { return strings.Join(texts, ", and ") },
		"foldRows":    fold[[]string](p),
		"foldBars":    fold[bar](p),
		"foldUsage":   fold[plan.NodeUsage](p),
		"matrix":      (*explanation).matrix,
		"pools":       (*explanation).pools,
		"chart":       (*explanation).chart,
		"causes":      func(e *explanation) *table { return e.causes(false) },
		"daemons":     daemonSet.table,
		"daemonSet":   func(d diagnose.DaemonSet) daemonSet { return daemonSet(d) },
		"explanation": func(e diagnose.Explanation) *explanation { return (*explanation)(&e) },
	}
	parsed := template.Must(template.New("page").Funcs(funcs).Parse(pageTemplate))
	return parsed.Execute(w, p)
}

// A folding is a list in three parts: in view, a click away, and only counted.
type folding[T any] struct {
	Shown, Folded []T
	Omitted       int
}

func fold[T any](p *page) func([]T) folding[T] {
	return func(rows []T) folding[T] {
		if len(rows) <= 2*rowsInView {
			return folding[T]{Shown: rows}
		}
		kept := min(len(rows), rowsInView+p.rowsLeft)
		p.rowsLeft -= kept - rowsInView
		return folding[T]{rows[:rowsInView], rows[rowsInView:kept], len(rows) - kept}
	}
}

// A matrix has a row for each set of nodes that the same rules refuse, and a column for each rule.
type matrix struct {
	Rules []string
	Rows  []matrixRow
	Nodes *table // lists each refused node
}

type matrixRow struct {
	Count   int
	Names   string
	Reasons []string // by rule, and "" where it passes
}

func (e *explanation) matrix() (m matrix) {
	m.Nodes = e.causes(true)
	for _, refusals := range groupBy(e.refusals(), func(r refusal) string { return r.Rule }) {
		m.Rules = append(m.Rules, refusals[0].Rule)
	}
	reasons := func(n diagnose.Node) []string {
		return each(m.Rules, func(rule string) string {
			own := slices.DeleteFunc(slices.Concat(n.Reasons, n.Errors), func(r diagnose.Reason) bool { return r.Rule != rule })
			return strings.Join(each(own, func(r diagnose.Reason) string { return strings.TrimPrefix(r.Reason, "node(s) ") }), ", ")
		})
	}
	shown := slices.DeleteFunc(slices.Clone(e.Nodes), func(n diagnose.Node) bool { return e.Only != "" && e.Only != n.Name })
	groups := groupBy(shown, func(n diagnose.Node) string { return strings.Join(reasons(n), "\n") })
	slices.SortStableFunc(groups, largestFirst)
	for _, nodes := range groups[:min(len(groups), 2*rowsShown)] {
		names := each(nodes, func(n diagnose.Node) string { return n.Name })
		m.Rows = append(m.Rows, matrixRow{Count: len(nodes), Names: listSome(names), Reasons: reasons(nodes[0])})
	}
	return m
}

// A chart has a bar for each feasible node, with a part for each rule that tells any of them apart.
type chart struct {
	Parts []part
	Bars  []bar
}

type bar struct {
	Node, Mark string
	Score      int64
	Parts      []part
}

type part struct {
	Rule    string
	Colour  int
	Score   int64
	Percent float64
}

func (e *explanation) chart() (c chart) {
	const colours = 8
	ranking := e.ranking()
	rules := e.decidingRules(ranking)
	if len(rules) == 0 {
		rules = e.Rules
	}
	for i, rule := range rules {
		c.Parts = append(c.Parts, part{Rule: rule, Colour: i % colours})
	}
	longest := int64(1)
	for _, node := range ranking {
		var length int64
		for _, rule := range rules {
			length += node.Scores.Of(rule)
		}
		longest = max(longest, length)
	}
	first := e.best(ranking, rowsInView-1)
	rest := ranking[min(len(ranking), rowsInView-1):]
	rest = slices.DeleteFunc(rest, func(n *diagnose.Node) bool { return n.Name == e.RunsOn })
	for _, node := range slices.Concat(first, rest) {
		b := bar{Node: node.Name, Score: *node.Score}
		switch node.Name {
		case e.RunsOn:
			b.Mark = "it is here"
		case e.Node:
			b.Mark = "chosen"
		}
		for _, p := range c.Parts {
			p.Score = node.Scores.Of(p.Rule)
			if p.Score > 0 {
				p.Percent = float64(1000*p.Score/longest) / 10
				b.Parts = append(b.Parts, p)
			}
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}
