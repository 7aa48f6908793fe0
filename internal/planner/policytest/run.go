package policytest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/policy"
)

// A Result is that of one case. Its JSON keys are a contract.
type Result struct {
	File string `json:"file"`
	Name string `json:"name"`
	// Failures are the expectations that were not met. If there are any, the result has the Explanation too.
	Failures    []string              `json:"failures"`
	Explanation *diagnose.Explanation `json:"explanation,omitempty"`

	exercised []string
}

// Run runs the cases. Predicates in audit mode count as enforced, so that a rule's cases hold in both modes.
// An error is a mistake in the suite.
func (s *Suite) Run(ctx context.Context, profile *algorithm.Profile) (results []Result, _ error) {
	profile = profile.Enforced()
	for i, c := range s.Cases {
		objects, pod, err := s.Read(c)
		if err != nil {
			return nil, err
		}
		inv := inventory.New(inventory.StoppedClock(s.Time(c)), func(*v1.Pod) bool { return true })
		loader := admission.NewLoader(inv)
		for _, obj := range append(objects, pod) {
			loader.Add(obj)
		}
		loader.Close(inventory.Coverage{Listed: true})
		if err := s.checkNames(i, inv, profile).Err(); err != nil {
			return nil, err
		}

		result := Result{File: s.File, Name: cmp.Or(c.Name, fmt.Sprint("case ", i+1))}
		explainer := diagnose.Explainer{Inventory: inv, ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }, Now: s.Time(c)}
		explanation, err := explainer.Explain(ctx, diagnose.Case{Pod: inv.Pod(pod.Namespace, pod.Name).Object()})
		if err != nil || explanation.Unjudged {
			result.fail("the pod could not be judged: %s", explanation.Message)
		} else {
			result.compare(c, explanation)
		}
		if result.Failures != nil {
			result.Explanation = &explanation
		}
		results = append(results, result)
	}
	return results, nil
}

// checkNames finds the nodes and rules that a case names, and that do not exist.
func (s *Suite) checkNames(index int, inv *inventory.Inventory, profile *algorithm.Profile) (faults document.Faults) {
	var nodes, rules []string
	for _, node := range inventory.List[*v1.Node](inv, "") {
		nodes = append(nodes, node.Name)
	}
	for _, predicate := range profile.Predicates {
		rules = append(rules, predicate.Name)
	}
	check := func(path *field.Path, noun, name string, known []string) {
		fix := "use one of " + strings.Join(known, ", ")
		if meant, ok := nearest.Among(name, known); ok {
			fix = fmt.Sprintf("did you mean %q?", meant)
		}
		if !slices.Contains(known, name) {
			faults = append(faults, s.source.FaultAt(path, fmt.Sprintf("there is no %s %.80q", noun, name), fix))
		}
	}
	c, path := s.Cases[index], casePath(index)
	for i, node := range c.Pass {
		check(path.Child("pass").Index(i), "node", node, nodes)
	}
	for _, node := range slices.Sorted(maps.Keys(c.Fail)) {
		check(path.Child("fail"), "node", node, nodes)
		check(path.Child("fail"), "predicate", c.Fail[node], rules)
	}
	if c.Win != "" {
		check(path.Child("win"), "node", c.Win, nodes)
	}
	for _, p := range inv.Pods("", func(p *inventory.Pod) bool { return p.Node != "" }) {
		check(path, "node", p.Node, nodes)
	}
	return faults
}

func (r *Result) fail(format string, args ...any) {
	r.Failures = append(r.Failures, fmt.Sprintf(format, args...))
}

func (r *Result) compare(c Case, e diagnose.Explanation) {
	for _, node := range e.Nodes {
		if !node.Feasible && (slices.Contains(c.Pass, node.Name) || c.Win == node.Name) {
			r.fail("%s should pass, but %s refuses it", node.Name, node.Reasons[0].Rule)
		}
		if rule, listed := c.Fail[node.Name]; listed {
			r.expectRefusal(node, rule)
		}
		if node.Feasible && c.Win == node.Name {
			r.expectWin(node, e)
		}
	}
}

func (r *Result) expectRefusal(node diagnose.Node, rule string) {
	i := slices.IndexFunc(node.Reasons, func(reason diagnose.Reason) bool { return reason.Rule == rule })
	switch {
	case node.Feasible:
		r.fail("%s should fail %s, but passes", node.Name, rule)
	case i < 0:
		r.fail("%s should fail %s, but passes that and fails %s", node.Name, rule, node.Reasons[0].Rule)
	case node.Reasons[i].IsError:
		r.fail("%s should fail %s, but that meets an error: %s", node.Name, rule, cmp.Or(node.Reasons[i].Detail, node.Reasons[i].Reason))
	default:
		r.exercised = append(r.exercised, rule)
	}
}

// expectWin takes a tie as a failure, since a scheduler breaks ties at random.
func (r *Result) expectWin(winner diagnose.Node, e diagnose.Explanation) {
	var rival *diagnose.Node
	for i, other := range e.Nodes {
		if !other.Feasible || other.Name == winner.Name {
			continue
		}
		if rival == nil || *other.Score > *rival.Score {
			rival = &e.Nodes[i]
		}
		for _, rule := range e.Rules {
			if other.Scores.Of(rule) != winner.Scores.Of(rule) {
				r.exercised = append(r.exercised, strings.Split(rule, "+")...) // some classic priorities are scored as one
			}
		}
	}
	if rival != nil && *rival.Score >= *winner.Score {
		r.fail("%s should win, but scores %d against %d for %s", winner.Name, *winner.Score, *rival.Score, rival.Name)
	}
}

// Unexercised returns the rules that a Policy lists, and that no result depended on. A predicate is exercised
// by a node that must fail it. A priority is exercised if it gives a node that must win another score than a rival.
func Unexercised(p *policy.Policy, profile *algorithm.Profile, results []Result) (rules []string) {
	listed, exercised := sets.New[string](), sets.New[string]()
	for _, entry := range p.Predicates {
		listed.Insert(entry.Name)
	}
	for _, entry := range p.Priorities {
		listed.Insert(entry.Name)
	}
	for _, result := range results {
		exercised.Insert(result.exercised...)
	}
	consider := func(names string, custom bool) {
		for name := range strings.SplitSeq(names, "+") {
			if (custom || listed.Has(name)) && !exercised.Has(name) && !slices.Contains(rules, name) {
				rules = append(rules, name)
			}
		}
	}
	for _, rule := range profile.Enforced().Predicates {
		consider(rule.Name, rule.Custom)
	}
	for _, rule := range profile.Priorities {
		consider(rule.Name, rule.Custom)
	}
	return rules
}
