package algorithm

import (
	"context"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
)

// An Extender has a say in placing pods from outside the process. Unlike a rule
// it may block: it is called without the cluster's lock. It must not modify its arguments.
type Extender interface {
	// Wants reports whether the extender is to be asked about this pod at all.
	Wants(pod *v1.Pod) bool
	// Filter returns, by name, the nodes that it refuses.
	Filter(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]Reason, error)
	// Prioritize returns scores by name, on the scale of [MaxScore] but not held
	// to it. A node left out gets 0, and so does every node after an error.
	Prioritize(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]int64, error)
}

// A NamedExtender is an extender with its part in a [Profile].
type NamedExtender struct {
	Name string
	// Weight multiplies its scores. At 0 it is not asked for any.
	Weight int64
	// Ignorable lets an attempt go on when its Filter fails.
	Ignorable bool
	Extender
}

// advice is what a profile's extenders said of a pod. The zero advice changes nothing.
type advice struct {
	offered  map[string]bool // the nodes that the predicates passed at the time
	opinions []opinion
}

type opinion struct {
	*NamedExtender
	index    int // in the profile
	refusals map[string]Reason
	scores   map[string]int64
}

// consult offers the extenders the nodes that pass the predicates. The cluster
// moves on meanwhile, so the caller must run the predicates again.
func (c *Cluster) consult(ctx context.Context, profile *Profile, p *Pod) (advice, error) {
	var a advice
	for i := range profile.Extenders {
		if e := &profile.Extenders[i]; e.Wants(p.Pod) {
			a.opinions = append(a.opinions, opinion{NamedExtender: e, index: i})
		}
	}
	if a.opinions == nil {
		return a, nil
	}
	var nodes []*v1.Node
	err := c.judge(func(v *View) {
		feasible, _ := v.filter(ctx, profile, p, v.All())
		for n := range v.Nodes(feasible) {
			nodes = append(nodes, n.Node)
		}
	})
	if err != nil {
		return advice{}, err
	}
	a.offered = make(map[string]bool, len(nodes))
	for _, node := range nodes {
		a.offered[node.Name] = true
	}

	for i := 0; i < len(a.opinions) && len(nodes) > 0; i++ {
		o := &a.opinions[i]
		if refusals, err := o.Filter(ctx, p.Pod, nodes); err == nil {
			o.refusals = refusals
		} else if !o.Ignorable || ctx.Err() != nil {
			return advice{}, fmt.Errorf("extender %s: %w", o.Name, err)
		}
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
			_, refused := o.refusals[node.Name]
			return refused
		})
	}

	var calls sync.WaitGroup
	for i := range a.opinions {
		if o := &a.opinions[i]; o.Weight != 0 && len(nodes) > 1 {
			calls.Go(func() {
				if scores, err := o.Prioritize(ctx, p.Pod, nodes); err == nil {
					o.scores = scores
				}
			})
		}
	}
	calls.Wait()
	return a, nil
}

// narrow adds a stage for each extender that refused a node, after one for the
// nodes that came to pass the predicates too late to be offered.
func (a advice) narrow(v *View, feasible NodeSet, stages []stage) (NodeSet, []stage) {
	add := func(rule *string, refusal func(*Node) (Reason, bool)) {
		var reasons verdictTable[Reason]
		s := stage{rule: rule, external: true, Filter: Filter{
			Check: func(n *Node) Verdict {
				if reason, refused := refusal(n); refused {
					return reasons.verdictFor(reason)
				}
				return Fits
			},
			Why: func(_ *Node, verdict Verdict) []Reason { return []Reason{reasons.at(verdict)} },
		}}
		s.refused = feasible.Minus(v.passing(rule, Reads{}, s.Check, feasible))
		feasible, stages = feasible.Minus(s.refused), append(stages, s)
	}
	if passed := feasible; a.opinions != nil {
		add(&a.opinions[0].Name, func(n *Node) (Reason, bool) {
			return Reason{Text: "node(s) changed while extenders were being asked", Unresolvable: true}, passed.Has(n) && !a.offered[n.Name]
		})
	}
	for _, o := range a.opinions {
		if len(o.refusals) > 0 {
			add(&o.Name, func(n *Node) (Reason, bool) {
				reason, refused := o.refusals[n.Name]
				return reason, refused
			})
		}
	}
	return feasible, stages
}

// maxExtenderScore keeps a total from overflowing, whatever an extender replies.
const maxExtenderScore = 1 << 24

func (o opinion) weightedScore(node string) int64 {
	return o.Weight * min(max(o.scores[node], -maxExtenderScore), maxExtenderScore)
}
