package algorithm

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// An Explanation is a [Placement] with the reasoning for every node.
type Explanation struct {
	Placement
	// Nodes are sorted by name.
	Nodes []NodeReport
}

// A NodeReport is what the rules made of one node.
type NodeReport struct {
	Name string
	// Refusals come from every predicate that refuses the node, in running
	// order. A node that has none is feasible.
	Refusals []Refusal
	// Scores are a feasible node's weighted scores, in the order of
	// [Profile.Priorities] and then [Profile.Extenders]. Total is their sum.
	Scores []int64
	Total  int64
}

// A Refusal is a reason, with the rule that gave it.
type Refusal struct {
	Rule string
	Reason
}

// Explain is [Cluster.Place], and also reports on every node.
func (c *Cluster) Explain(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Explanation, error) {
	var out Explanation
	err := c.shortlist(ctx, profile, pod, func(v *View, list *shortlist) {
		out.Placement = v.place(ctx, list, seed)
		out.Nodes = v.scoreReports(ctx, list)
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

func (v *View) scoreReports(ctx context.Context, list *shortlist) []NodeReport {
	feasible := v.candidates(list.feasible)
	priorities, slots := list.profile.Priorities, feasible.slots
	reports := make([]NodeReport, len(slots))
	for j, slot := range slots {
		r := &reports[j]
		r.Name, r.Scores = v.cluster.nodes[slot].Name, make([]int64, len(priorities)+len(list.profile.Extenders))
		for _, o := range list.advice.opinions {
			score := o.weightedScore(r.Name)
			r.Scores[len(priorities)+o.index], r.Total = score, r.Total+score
		}
	}
	scores := make([]int64, len(v.cluster.nodes))
	for i := 0; i < len(priorities) && len(reports) > 0 && v.err == nil; i++ {
		clear(scores)
		v.addScores(ctx, &priorities[i], list.pod, feasible, scores, true)
		for j, slot := range slots {
			reports[j].Scores[i] = scores[slot]
			reports[j].Total += scores[slot]
		}
	}
	return reports
}

// refusals asks every stage about a node that one of them refused. Placing would
// not have asked the later ones, so their faults are shown but fail nothing.
func (v *View) refusals(stages []stage, n *Node) []Refusal {
	var out []Refusal
	for i := range stages {
		s := &stages[i]
		if verdict := v.check(s, n); v.err != nil {
			out = append(out, Refusal{*s.rule, Reason{Text: "node(s) could not be checked", Detail: v.err.Error()}})
			v.err = nil
		} else if verdict != Fits {
			for _, reason := range s.reasons(n, verdict) {
				out = append(out, Refusal{*s.rule, reason})
			}
		}
	}
	return out
}
