package factory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/rules/celrule"
	"github.com/berth-scheduler/berth/policy"
)

// Build turns a Policy into the rules that an [engine.Cluster] judges by,
// leaving out its extenders. It adds the safety predicates, such as PodFitsResources,
// if the Policy lacks them. A nil Policy is the same as an empty one. The error
// is [policy.Faults], and lists every fault that the Policy has.
func (r *Registry) Build(p *policy.Policy) (*algorithm.Profile, error) {
	return (&builder{registry: r, policy: cmp.Or(p, &policy.Policy{}), implied: safetyPredicates()}).build()
}

// BuildAsWritten is [Registry.Build] without adding the safety predicates. That is how
// kube-scheduler 1.22 took a Policy, and it can put pods where they cannot run.
func (r *Registry) BuildAsWritten(p *policy.Policy) (*algorithm.Profile, error) {
	return (&builder{registry: r, policy: cmp.Or(p, &policy.Policy{})}).build()
}

// BuildExtender is [Registry.Build] for rules that follow kube-scheduler's. It has
// only those that the Policy lists: no provider's, and none that every Policy has.
func (r *Registry) BuildExtender(p *policy.Policy) (*algorithm.Profile, error) {
	return (&builder{registry: r, policy: cmp.Or(p, &policy.Policy{}), listedOnly: true}).build()
}

func (b *builder) build() (*algorithm.Profile, error) {
	b.faults = b.policy.Check()
	base := b.inherited()
	profile := &algorithm.Profile{
		Predicates:       b.predicates(base.Predicates),
		Priorities:       b.priorities(base.Priorities),
		CountAllRefusals: b.policy.AlwaysCheckAllPredicates,
	}
	profile.ReplicasAlike = !b.hasOwnPredicate
	if err := b.faults.Err(); err != nil {
		return nil, err
	}
	return profile, nil
}

type builder struct {
	registry   *Registry
	policy     *policy.Policy
	listedOnly bool
	implied    []policy.Predicate // which run whether or not the Policy lists them
	faults     policy.Faults

	hasOwnPredicate bool              // which may read anything of a pod
	compiler        *celrule.Compiler // once an entry needs it
}

func (b *builder) fault(path *field.Path, cause, fix string) {
	b.faults = append(b.faults, b.policy.FaultAt(path, cause, fix))
}

// unknown reports a word that is not among the known ones.
func (b *builder) unknown(path *field.Path, cause, word string, known []string, otherwise string) {
	if meant, ok := nearest.Among(word, known); ok {
		otherwise = fmt.Sprintf("did you mean %q?", meant)
	}
	b.fault(path, fmt.Sprintf("%s %.200q", cause, word), otherwise)
}

// inherited returns the provider's entries that come before the Policy's own.
func (b *builder) inherited() *policy.Policy {
	p := b.policy
	base := provider(cmp.Or(p.Extends, DefaultProvider))
	if base == nil {
		known := []string{DefaultProvider, ClusterAutoscalerProvider}
		b.unknown(field.NewPath("extends"), "there is no provider", p.Extends, known, fmt.Sprintf("use %q or %q", known[0], known[1]))
	}
	if base == nil || b.listedOnly {
		return &policy.Policy{}
	}
	if p.Extends == "" && p.Predicates != nil {
		base.Predicates = nil
	}
	if p.Extends == "" && p.Priorities != nil {
		base.Priorities = nil
	}
	return base
}

func (b *builder) predicates(inherited []policy.Predicate) []algorithm.NamedPredicate {
	var rules []algorithm.NamedPredicate
	ignored := b.policy.IgnoredResources()
	if b.listedOnly {
		ignored = nil // the extender that looks after them may be this one
	}
	for _, builtin := range builtinPredicates(ignored) {
		if b.listedOnly {
			builtin.always = ""
		}
		rules = append(rules, builtin.rulesFor(slices.Concat(inherited, b.policy.Predicates, b.implied))...)
	}
	for i, entry := range b.policy.Predicates {
		path := field.NewPath("predicates").Index(i)
		rule, name := lookUp(b, b.registry.predicates, path, entry.Name, entry.Argument)
		if entry.Argument != nil && entry.Argument.CEL != nil {
			rule, name = compiled(b, (*celrule.Compiler).Predicate, path, entry.Name, entry.Argument.CEL)
		}
		if entry.Argument == nil && entry.RelaxAfter != nil && slices.Contains(b.registry.predicates.builtins, entry.Name) {
			b.fault(path.Child("relaxAfter"), fmt.Sprintf("%s cannot be relaxed", entry.Name), "remove this, which is for rules with an argument and registered ones")
		}
		repeated := entry.Argument == nil && slices.ContainsFunc(b.policy.Predicates[:i], func(e policy.Predicate) bool { return e.Name == name && e.Argument == nil })
		if rule != nil && !repeated {
			rules = append(rules, algorithm.NamedPredicate{Name: name, Predicate: rule, Custom: true, RelaxAfter: relaxAfter(entry)})
		}
		b.hasOwnPredicate = b.hasOwnPredicate || rule != nil || entry.RelaxAfter != nil
	}
	return rules
}

func relaxAfter(entry policy.Predicate) time.Duration {
	return ptr.Deref(entry.RelaxAfter, metav1.Duration{}).Duration
}

func (b *builder) priorities(inherited []policy.Priority) []algorithm.WeightedPriority {
	var rules []algorithm.WeightedPriority
	builtins, places := builtinPriorities(b.policy), map[string]int{}
	for i, entry := range slices.Concat(inherited, b.policy.Priorities) {
		path := field.NewPath("priorities").Index(i - len(inherited)) // a provider's entries have no faults
		rule, name := lookUp(b, b.registry.priorities, path, entry.Name, entry.Argument)
		custom := rule != nil || entry.Argument != nil && entry.Argument.CEL != nil
		switch place, repeated := places[entry.Name]; {
		case entry.Argument != nil && entry.Argument.CEL != nil:
			rule, name = compiled(b, (*celrule.Compiler).Priority, path, entry.Name, entry.Argument.CEL)
		case entry.Argument != nil:
			if builtin, key := argumentPriority(entry.Argument); builtin != nil {
				rule, name = builtin, cmp.Or(entry.Name, key)
			}
		case repeated:
			rules[place].Weight = entry.Weight // the last one wins
			continue
		default:
			if places[entry.Name] = len(rules); rule == nil {
				rule, name = builtins[entry.Name], entry.Name
			}
		}
		rules = append(rules, algorithm.WeightedPriority{Name: name, Weight: entry.Weight, Priority: rule, Custom: custom})
	}
	return merged(rules)
}

// lookUp returns the registered rule that an entry asks for, and the name to show
// it under. For a built-in rule, and after a fault, it returns nil.
func lookUp[Rule any](b *builder, s shelf[Rule], path *field.Path, name string, argument *policy.Argument) (rule Rule, shownAs string) {
	build := func(path *field.Path, registeredAs string, settings json.RawMessage) {
		built, err := s.registered[registeredAs](settings)
		if err != nil {
			b.fault(path, err.Error(), fmt.Sprintf("correct the settings of %q", registeredAs))
			return
		}
		rule, shownAs = built, cmp.Or(name, registeredAs)
	}
	switch {
	case argument != nil:
		registered := slices.Collect(maps.Keys(s.registered))
		for _, key := range slices.Sorted(maps.Keys(argument.Registered)) {
			if at, known := path.Child("argument", key), spelling(key, registered); known != "" {
				build(at, known, argument.Registered[key])
			} else {
				b.unknown(at, fmt.Sprintf("in the argument of %.200q, there is no kind of %s", name, s.noun), key, slices.Concat(s.argumentKeys, registered), fmt.Sprintf("use one of %q", s.argumentKeys))
			}
		}
	case s.registered[name] != nil:
		build(path, name, nil)
	case name == "":
		b.fault(path.Child("name"), "the "+s.noun+" has no name", "name a rule, or give it an argument")
	case !slices.Contains(s.builtins, name):
		b.unknown(path.Child("name"), "there is no "+s.noun, name, s.names(), "name a built-in or registered one, or give it an argument")
	}
	return rule, shownAs
}
