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

// A NodeReport is what the rules made of one node.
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
	err := c.attempt(ctx, profile, pod, func(v *View, a applicant) {
		list := v.shortlist(ctx, a, v.All())
		out = Explanation{Placement: v.settle(ctx, list, seed)}
		if v.isVoid() {
			return
		}
		if out.Node != "" {
			v.explainScores(ctx, list, &out)
		}
		for n := range v.Nodes(v.All().Minus(list.feasible)) {
			if v.err == nil {
				out.Nodes = append(out.Nodes, NodeReport{Name: n.Name, Refusals: v.refusals(list.stages, n)})
			}
		}
	})
	if err != nil {
		return Explanation{}, err
	}
	slices.SortFunc(out.Nodes, func(a, b NodeReport) int { return cmp.Compare(a.Name, b.Name) })
	return out, nil
}

func (v *View) explainScores(ctx context.Context, list *shortlist, out *Explanation) {
	nodes, feasible := v.cluster.nodes, v.candidates(list.feasible)
	width := len(list.profile.Priorities)
	table := make([]int64, width*len(feasible.slots))
	out.Nodes = make([]NodeReport, len(feasible.slots), len(v.cluster.slots))
	for i, slot := range feasible.slots {
		out.Nodes[i] = NodeReport{Name: nodes[slot].Name, Scores: table[i*width : i*width : (i+1)*width]}
	}
	add := func(scorer string, rate func(*Node, *NodeReport) int64) {
		out.Scorers = append(out.Scorers, scorer)
		for i, slot := range feasible.slots {
			r := &out.Nodes[i]
			score := rate(&nodes[slot], r)
			r.Scores, r.Total = append(r.Scores, score), r.Total+score
		}
	}

	scores := make([]int64, len(nodes))
	for i := 0; i < len(list.profile.Priorities) && v.err == nil; i++ {
		priority := &list.profile.Priorities[i]
		scorer := v.scorer(ctx, priority, list.pod, feasible)
		clear(scores)
		v.addScores(priority, scorer, feasible, scores, true)
		add(priority.Name, func(n *Node, r *NodeReport) int64 {
			if v.warning = nil; scores[n.slot] == 0 && scorer.Score != nil && !scorer.Skip.Has(n) && v.err == nil {
				scorer.Score(n) // a score that was reused has not warned
			}
			if v.warning != nil {
				r.Warnings = append(r.Warnings, Warning{priority.Name, v.warning.Error()})
			}
			return scores[n.slot]
		})
	}
	for i := range list.profile.Extenders {
		if e := &list.profile.Extenders[i]; e.Weight != 0 {
			given := list.advice.of(e)
			add(e.Name, func(n *Node, _ *NodeReport) int64 { return given.weightedScore(n.Name) })
		}
	}
	for _, preference := range v.preferences(ctx, list.profile, list.pod, list.feasible) {
		add(*preference.rule, func(n *Node, _ *NodeReport) int64 {
			if preference.passing.Has(n) {
				return list.profile.preferenceScore()
			}
			return 0
		})
	}
}

// Refusals is [Cluster.Explain] for one node, and the predicates alone. It returns
// none for a node that the cluster does not have.
func (c *Cluster) Refusals(ctx context.Context, profile *Profile, pod *v1.Pod, node string) (refusals []Refusal, err error) {
	p := NewPod(pod)
	err = c.judge(ctx, func(v *View) {
		refusals = nil
		if n := c.node(node); n != nil {
			if list := v.admit(ctx, profile, p, setOf(n)); v.err == nil && !list.feasible.Has(n) {
				refusals = v.refusals(list.stages, n)
			}
		}
	})
	return refusals, err
}

// refusals asks every stage about a node that one of them refused. Placing would
// not have asked the later ones, so their faults are shown but fail nothing.
func (v *View) refusals(stages []stage, n *Node) []Refusal {
	defer v.askOptionally()()
	var out []Refusal
	v.explaining = true
	for i := range stages {
		s := &stages[i]
		if verdict := v.check(s, n); v.err != nil {
			out = append(out, Refusal{*s.rule, Reason{Text: "node(s) could not be checked", Detail: v.err.Error()}})
			v.err = nil
		} else if verdict != Fits {
			for _, reason := range s.reasons(n, verdict) {
				if s.isRelaxable() {
					reason.Detail = strings.TrimPrefix(fmt.Sprint(reason.Detail, "; the rule gives way in ", s.relaxesAt.Sub(v.now).Round(time.Second)), "; ")
				}
				out = append(out, Refusal{*s.rule, reason})
			}
		}
	}
	return out
}
