package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
)

// An Explanation is a [Placement] with the reasoning for every node.
type Explanation struct {
	Placement
	// Nodes are sorted by name.
	Nodes []NodeReport
	// Scorers name the priorities, then the extenders that have a weight, and then
	// the predicates that have been relaxed. They are nil if no node is feasible.
	Scorers []string
}

// A NodeReport has the refusals or the scores of one node.
type NodeReport struct {
	Name string
	// Refusals come from every predicate that refuses the node, in running
	// order. A node that has none is feasible.
	Refusals []Refusal
	// Scores are a feasible node's weighted scores, in the order of
	// [Explanation.Scorers]. Total is their sum.
	Scores []int64
	Total  int64
	// Warnings come from the priorities that could not rate the node.
	Warnings []Warning
}

// A Warning is a rule's [View.Warn].
type Warning struct {
	Rule, Text string
}

// A Refusal is a reason, with the rule that gave it.
type Refusal struct {
	Rule string
	Reason
}

// Explain is [Cluster.Place], and also reports on every node.
func (c *Cluster) Explain(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Explanation, error) {
	var out Explanation
	err := c.attempt(ctx, profile, pod, func(v *View, input attemptInput) {
		filtered := v.filterNodes(ctx, input, v.All())
		out = Explanation{Placement: v.placementFrom(ctx, filtered, seed)}
		if v.isDiscarded() {
			return
		}
		if out.Node != "" {
			v.explainScores(ctx, filtered, &out)
		}
		for n := range v.Nodes(v.All().Minus(filtered.feasible)) {
			if v.err == nil {
				out.Nodes = append(out.Nodes, NodeReport{Name: n.Name, Refusals: v.refusals(filtered.filters, n)})
			}
		}
	})
	if err != nil {
		return Explanation{}, err
	}
	slices.SortFunc(out.Nodes, func(input, b NodeReport) int { return cmp.Compare(input.Name, b.Name) })
	return out, nil
}

func (v *View) explainScores(ctx context.Context, filtered *filterResult, out *Explanation) {
	nodes, feasible := v.cluster.nodes, v.nodeList(filtered.feasible)
	columns := v.scoreColumns(ctx, filtered, feasible)
	width := len(columns)
	table := make([]int64, width*len(feasible.slots))
	out.Nodes = make([]NodeReport, len(feasible.slots), len(v.cluster.slots))
	for i, slot := range feasible.slots {
		out.Nodes[i] = NodeReport{Name: nodes[slot].Name, Scores: table[i*width : (i+1)*width : (i+1)*width]}
	}
	for j, column := range columns {
		v.rule = column.rule
		out.Scorers = append(out.Scorers, *column.rule)
		for i, slot := range feasible.slots {
			r := &out.Nodes[i]
			r.Scores[j] = column.at(slot)
			r.Total += r.Scores[j]
			if warning := v.warningFor(column.scorer, &nodes[slot], r.Scores[j]); warning != nil {
				r.Warnings = append(r.Warnings, Warning{*column.rule, warning.Error()})
			}
		}
	}
}

// warningFor returns the warning, if any, behind a score of 0. It scores the node again, since a cached score gives none.
func (v *View) warningFor(scorer Scorer, n *Node, score int64) error {
	v.warning = nil
	wasScored := scorer.Score != nil && !scorer.Skip.Has(n) && v.err == nil
	if wasScored && score == 0 {
		scorer.Score(n)
	}
	return v.warning
}

// Refusals is like [Cluster.Explain] for one node, but runs only the predicates. It returns no refusals for a
// node that the cluster does not have.
func (c *Cluster) Refusals(ctx context.Context, profile *Profile, pod *v1.Pod, node string) (refusals []Refusal, err error) {
	p := NewPod(pod)
	err = c.judge(ctx, func(v *View) {
		refusals = nil
		if n := c.node(node); n != nil {
			if filtered := v.runPredicates(ctx, profile, p, setOf(n)); v.err == nil && !filtered.feasible.Has(n) {
				refusals = v.refusals(filtered.filters, n)
			}
		}
	})
	return refusals, err
}

const uncheckedText = "node(s) could not be checked"

// refusals runs every filter on a node that one of them refused. Placing would have stopped at the first
// refusal, so an error from a filter is shown as a refusal, and does not fail the attempt.
func (v *View) refusals(filters []preparedFilter, n *Node) []Refusal {
	defer v.askOptionally()()
	var out []Refusal
	v.explaining = true
	for i := range filters {
		f := &filters[i]
		if verdict := v.check(f, n); v.err != nil {
			out = append(out, Refusal{*f.rule, Reason{Text: uncheckedText, Detail: v.err.Error(), IsError: true}})
			v.err = nil
		} else if verdict != Fits {
			for _, reason := range f.reasons(n, verdict) {
				if f.isRelaxable() {
					left := f.relaxesAt.Sub(v.now).Round(time.Second)
					reason.Detail = strings.TrimPrefix(fmt.Sprint(reason.Detail, "; the rule gives way in ", left), "; ")
				}
				out = append(out, Refusal{*f.rule, reason})
			}
		}
	}
	return out
}
