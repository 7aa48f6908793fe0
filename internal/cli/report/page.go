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

// A page has no scripts and loads nothing. Long lists are folded away, and share a budget of rows.
type page struct {
	Title, Headline string
	inventory.Basis
	Simulation *Simulation
	Grids      []*grid
	Pods       stream
	DaemonSets []diagnose.DaemonSet

	rowsLeft int
}

const (
	pageRows   = 30_000
	rowsUnfold = 10 // and no more stay in view
)

func (a Answer) writePage(w io.Writer) error {
	return (&page{Title: "berth explain", Basis: a.Basis, Pods: a.Pods, DaemonSets: a.DaemonSets}).write(w)
}

func (s *Simulation) writePage(w io.Writer) error {
	p := &page{Title: "berth simulate", Headline: s.Headline(), Basis: s.Basis, Simulation: s, Pods: s.Why}
	brief := s.grids(false)
	p.Grids = slices.Concat(s.outlook(true), brief[1:], brief[:1])
	if len(s.Placed) > rowsShown {
		each := s.placed(true)
		each.Title, p.Grids = "Placed, pod by pod", append(p.Grids, each)
	}
	return p.write(w)
}

func (p *page) write(w io.Writer) error {
	p.rowsLeft = pageRows
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"text": Printable, "lower": strings.ToLower, "join": func(texts []string) string { return strings.Join(texts, ", and ") },
		"foldRows": fold[[]string](p), "foldBars": fold[bar](p), "foldUsage": fold[plan.NodeUsage](p),
		"matrix": (*explanation).matrix, "chart": (*explanation).chart, "causes": func(e *explanation) *grid { return e.causes(false) },
		"daemons": daemonSet.grid, "daemonSet": func(d diagnose.DaemonSet) daemonSet { return daemonSet(d) },
		"explanation": func(e diagnose.Explanation) *explanation { return (*explanation)(&e) },
	}).Parse(pageTemplate)).Execute(w, p)
}

// A folding is a list in three parts: in view, a click away, and only counted.
type folding[T any] struct {
	Shown, Folded []T
	Omitted       int
}

func fold[T any](p *page) func([]T) folding[T] {
	return func(rows []T) folding[T] {
		if len(rows) <= 2*rowsUnfold {
			return folding[T]{Shown: rows}
		}
		kept := min(len(rows), rowsUnfold+p.rowsLeft)
		p.rowsLeft -= kept - rowsUnfold
		return folding[T]{rows[:rowsUnfold], rows[rowsUnfold:kept], len(rows) - kept}
	}
}

// A matrix has a row for each set of nodes that the same rules refuse, and a column for each rule.
type matrix struct {
	Rules []string
	Rows  []matrixRow
	Nodes *grid // each refused one
}

type matrixRow struct {
	Count   int
	Names   string
	Reasons []string // by rule, and "" where it passes
}

func (e *explanation) matrix() (m matrix) {
	m.Nodes = e.causes(true)
	for _, objections := range groupBy(e.objections(), func(o objection) string { return o.Rule }) {
		m.Rules = append(m.Rules, objections[0].Rule)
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
		m.Rows = append(m.Rows, matrixRow{len(nodes), some(each(nodes, func(n diagnose.Node) string { return n.Name })), reasons(nodes[0])})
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
	rules, longest := e.telling(ranking), int64(1)
	if len(rules) == 0 {
		rules = e.Rules
	}
	for i, rule := range rules {
		c.Parts = append(c.Parts, part{Rule: rule, Colour: i % colours})
	}
	for _, node := range ranking {
		var length int64
		for _, rule := range rules {
			length += node.Scores.Of(rule)
		}
		longest = max(longest, length)
	}
	first := e.best(ranking, rowsUnfold-1)
	for _, node := range slices.Concat(first, slices.DeleteFunc(ranking[min(len(ranking), rowsUnfold-1):], func(n *diagnose.Node) bool { return n.Name == e.RunsOn })) {
		b := bar{Node: node.Name, Score: *node.Score, Mark: map[string]string{e.Node: "chosen", e.RunsOn: "it is here"}[node.Name]}
		for _, p := range c.Parts {
			if p.Score = node.Scores.Of(p.Rule); p.Score > 0 {
				p.Percent = float64(1000*p.Score/longest) / 10
				b.Parts = append(b.Parts, p)
			}
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}
