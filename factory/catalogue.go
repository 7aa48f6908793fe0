package factory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
)

// A Rule describes one that a Policy can ask for, by its Name, with its Argument, or both.
type Rule struct {
	// Kind is "predicate" or "priority".
	Kind    string
	Name    string
	Aliases []string
	// Argument is an example, in JSON.
	Argument string
	// Default says that it runs under [DefaultProvider], and Weight with what weight.
	Default bool
	Weight  int64
	// Summary says which nodes it refuses, or favours.
	Summary string
}

// Rules lists the built-in rules, and then the registered ones. A rule that can be asked
// for both by name and by an argument comes twice.
func (r *Registry) Rules() []Rule {
	noEffect := namesWithoutEffect()
	return slices.Concat(
		r.predicates.groups(),
		r.predicates.builtinRules(),
		[]Rule{
			{Kind: r.predicates.noun, Name: noEffect[0], Aliases: noEffect[1:], Summary: "nothing, without an argument"},
			{
				Kind:     r.predicates.noun,
				Argument: `{"cel": {"expression": "peers.countOn(node) < 2", "when": "has(pod.metadata.labels.app)", "message": "node(s) had two"}}`,
				Summary:  "nodes for which the expression is not true; when and message are optional",
			},
		},
		r.priorities.builtinRules(),
		[]Rule{{
			Kind:     r.priorities.noun,
			Argument: `{"cel": {"expression": "100 * node.free('cpu') / node.allocatable('cpu')", "when": "pod.request('cpu') > 0"}}`,
			Summary:  "nodes by the expression's value, from 0 to 100; when is optional",
		}},
		r.predicates.registeredRules(),
		r.priorities.registeredRules(),
	)
}

func (s ruleSet[T]) builtinRules() (list []Rule) {
	for _, d := range s.builtin {
		if d.Names != nil && d.Summary != "" {
			rule := Rule{Kind: s.noun, Name: d.Names[0], Default: d.Runs != algorithm.IfListed || d.Weight > 0, Weight: d.Weight, Summary: d.Summary}
			rule.Aliases = append(rule.Aliases, d.Names[1:]...)
			list = append(list, rule)
		}
		if d.Argument != "" {
			list = append(list, Rule{Kind: s.noun, Argument: fmt.Sprintf("{%q: %s}", d.Argument, d.Example), Summary: d.Summary})
		}
	}
	return list
}

// groups returns the names that ask for several rules at once.
func (s ruleSet[T]) groups() (list []Rule) {
	members := map[string][]string{}
	for _, d := range s.builtin {
		if d.PartOf != "" && d.Summary != "" {
			members[d.PartOf] = append(members[d.PartOf], d.Names[0])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		list = append(list, Rule{Kind: s.noun, Name: name, Summary: "the same as " + strings.Join(members[name], ", ") + " together"})
	}
	return list
}

func (s ruleSet[T]) registeredRules() (list []Rule) {
	for _, name := range slices.Sorted(maps.Keys(s.registered)) {
		rule := Rule{Kind: s.noun, Name: name, Summary: "as this program has registered it"}
		defaults, err := s.registered[name](nil)
		if err == nil {
			rule.Argument = exampleArgument(name, defaults)
		}
		if described, ok := any(defaults).(algorithm.Describer); ok {
			rule.Summary = cmp.Or(described.Describe().Summary, rule.Summary)
		}
		list = append(list, rule)
	}
	return list
}
