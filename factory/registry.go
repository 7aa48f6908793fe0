package factory

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules"
	"github.com/berth-scheduler/berth/policy"
)

// A Registry knows the rules that a Policy can name. Register all rules before
// its first use; after that it is safe for concurrent use.
type Registry struct {
	predicates ruleSet[algorithm.Predicate]
	priorities ruleSet[algorithm.Priority]
	weights    map[string]int64
}

// NewRegistry returns a registry with the built-in rules.
func NewRegistry() *Registry {
	r := &Registry{
		predicates: newRuleSet[algorithm.Predicate]("predicate", rules.Describe(rules.Predicates(rules.Settings{}))),
		priorities: newRuleSet[algorithm.Priority]("priority", rules.Describe(rules.Priorities(rules.Settings{}))),
		weights:    map[string]int64{},
	}
	r.predicates.builtinNames = append(r.predicates.builtinNames, namesWithoutEffect()...)
	for _, entry := range r.provider(DefaultProvider).Priorities {
		r.weights[entry.Name] = entry.Weight
	}
	return r
}

// RegisterFitPredicate adds a predicate written as a plain function. It runs,
// after the built-in ones, under each Policy that names it.
func (r *Registry) RegisterFitPredicate(name string, fits algorithm.PredicateFunc) error {
	return AddPredicate(r, name, fits)
}

// RegisterPriorityFunction adds a priority written as a plain function. The
// weight is the one that [ConfigFactory.CreateFromKeys] gives it; a Policy
// states its own.
func (r *Registry) RegisterPriorityFunction(name string, score algorithm.PriorityFunc, weight int64) error {
	return AddPriority(r, name, score, weight)
}

// AddPredicate registers any kind of predicate. If it is a struct, its value
// holds the defaults of settings that a Policy can change:
//
//	{"name": "SameTier", "argument": {"SameLabel": {"key": "tier"}}}
//
// The argument is decoded, strictly, into a copy of rule. If the copy has a
// method Validate() error, that is called next.
func AddPredicate[T algorithm.Predicate](r *Registry, name string, rule T) error {
	return r.predicates.add(name, isNil(rule), func(settings json.RawMessage) (algorithm.Predicate, error) {
		return configured(rule, settings)
	})
}

// AddPriority is [AddPredicate] for a priority, with a weight as for
// [Registry.RegisterPriorityFunction].
func AddPriority[T algorithm.Priority](r *Registry, name string, rule T, weight int64) error {
	if weight < 1 || weight > policy.MaxWeight {
		return fmt.Errorf("cannot register the priority %q with weight %d; use 1 to %d", name, weight, policy.MaxWeight)
	}
	err := r.priorities.add(name, isNil(rule), func(settings json.RawMessage) (algorithm.Priority, error) {
		return configured(rule, settings)
	})
	if err == nil {
		r.weights[name] = weight
	}
	return err
}

func (r *Registry) defaultWeight(name string) int64 { return max(1, r.weights[name]) }

// A ruleSet has either the predicates or the priorities.
type ruleSet[Rule any] struct {
	noun         string
	builtin      []algorithm.Description
	builtinNames []string
	argumentKeys []string
	registered   map[string]func(settings json.RawMessage) (Rule, error)
}

func newRuleSet[Rule any](noun string, builtin []algorithm.Description) ruleSet[Rule] {
	s := ruleSet[Rule]{
		noun: noun, builtin: builtin, argumentKeys: []string{celKey},
		registered: map[string]func(json.RawMessage) (Rule, error){},
	}
	for _, d := range builtin {
		s.builtinNames = append(s.builtinNames, d.Names...)
		if d.PartOf != "" {
			s.builtinNames = append(s.builtinNames, d.PartOf)
		}
		if d.Argument != "" {
			s.argumentKeys = append(s.argumentKeys, d.Argument)
		}
	}
	return s
}

func (s ruleSet[Rule]) add(name string, isNil bool, build func(json.RawMessage) (Rule, error)) error {
	taken := spelling(name, slices.Concat(s.names(), s.argumentKeys))
	switch {
	case name == "":
		return errors.New("cannot register a " + s.noun + " without a name")
	case isNil:
		return fmt.Errorf("cannot register nil as the %s %q", s.noun, name)
	case taken != "":
		return fmt.Errorf("cannot register the %s %q, because %q is taken; choose another name", s.noun, name, taken)
	}
	s.registered[name] = build
	return nil
}

func (s ruleSet[Rule]) names() []string {
	return slices.AppendSeq(slices.Clone(s.builtinNames), maps.Keys(s.registered))
}

// spelling returns the name that equals word but for case, or "".
func spelling(word string, names []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, word) }); i >= 0 {
		return names[i]
	}
	return ""
}
