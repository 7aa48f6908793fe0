package factory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/rules"
	"github.com/berth-scheduler/berth/internal/rules/celrule"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/policy"
)

// Build turns a Policy into the rules that an [algorithm.Cluster] judges by,
// leaving out its extenders. It adds the safety predicates, such as PodFitsResources,
// if the Policy lacks them. A nil Policy is the same as an empty one. The error
// is [policy.Faults], and lists every fault that the Policy has.
func (r *Registry) Build(p *policy.Policy) (*algorithm.Profile, error) {
	b := r.newBuilder(p)
	b.implied = r.predicatesThatRun(algorithm.ForSafety)
	return b.build()
}

// BuildAsWritten is [Registry.Build] without adding the safety predicates. That is how
// kube-scheduler 1.22 took a Policy, and it can put pods where they cannot run.
func (r *Registry) BuildAsWritten(p *policy.Policy) (*algorithm.Profile, error) {
	return r.newBuilder(p).build()
}

// BuildExtender is [Registry.Build] for rules that follow kube-scheduler's. It has
// only those that the Policy lists: no provider's, and none that every Policy has.
func (r *Registry) BuildExtender(p *policy.Policy) (*algorithm.Profile, error) {
	b := r.newBuilder(p)
	b.listedOnly = true
	return b.build()
}

func (r *Registry) newBuilder(p *policy.Policy) *builder {
	return &builder{registry: r, policy: cmp.Or(p, &policy.Policy{})}
}

func (b *builder) build() (*algorithm.Profile, error) {
	b.faults = b.policy.Check()
	b.defineVariables()
	base := b.inherited()
	profile := &algorithm.Profile{
		Priorities:       b.priorities(base.Priorities),
		CountAllRefusals: b.policy.AlwaysCheckAllPredicates,
		Digest:           b.policy.Digest(),
	}
	for _, p := range append(b.builtinPredicates(base.Predicates), b.ownPredicates()...) {
		if p.mode == policy.Audit {
			profile.Audited = append(profile.Audited, p.NamedPredicate)
		} else {
			profile.Predicates = append(profile.Predicates, p.NamedPredicate)
		}
	}
	profile.ReplicasAlike = !slices.ContainsFunc(profile.Predicates, mayTellReplicasApart)
	if err := b.faults.Err(); err != nil {
		return nil, err
	}
	return profile, nil
}

// A builder turns one Policy into a profile, and collects its faults.
type builder struct {
	registry   *Registry
	policy     *policy.Policy
	listedOnly bool               // no provider's or default rules are added, as for an extender
	implied    []policy.Predicate // which run whether or not the Policy lists them
	faults     policy.Faults

	compiler *celrule.Compiler // once an entry needs it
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
	base := b.registry.provider(cmp.Or(p.Extends, DefaultProvider))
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

func (b *builder) settings() rules.Settings {
	s := rules.Settings{HardPodAffinityWeight: int64(b.policy.HardPodAffinitySymmetricWeight)}
	s.PacksDevices = slices.ContainsFunc(b.policy.Priorities, func(p policy.Priority) bool {
		return p.Name == devices.FragmentationName && p.Argument == nil && p.Weight > 0
	})
	if !b.listedOnly { // or else the extender that looks after them may be this one
		s.IgnoredResources = b.policy.IgnoredResources()
	}
	return s
}

// mayTellReplicasApart reports whether a predicate may read more of a pod than its labels, owners and spec.
func mayTellReplicasApart(p algorithm.NamedPredicate) bool {
	_, readsMore := p.Predicate.(algorithm.PartsReader)
	return p.Custom || p.RelaxAfter > 0 || readsMore
}

// A builtPredicate is a predicate with the mode that its entry gives it.
type builtPredicate struct {
	algorithm.NamedPredicate
	mode policy.Mode
}

func asListed(entry policy.Predicate, rule algorithm.NamedPredicate) builtPredicate {
	rule.RelaxAfter = ptr.Deref(entry.RelaxAfter, metav1.Duration{}).Duration
	return builtPredicate{rule, entry.Mode}
}

// builtinPredicates returns those that the Policy asks for, in running order.
func (b *builder) builtinPredicates(inherited []policy.Predicate) (list []builtPredicate) {
	entries := slices.Concat(inherited, b.policy.Predicates, b.implied)
	for _, builtin := range rules.Predicates(b.settings()) {
		for i, entry := range b.policy.Predicates {
			rule, name := withArgument(b, builtin, field.NewPath("predicates").Index(i), entry.Name, entry.Argument)
			if rule != nil {
				list = append(list, asListed(entry, algorithm.NamedPredicate{Name: name, Predicate: rule}))
			}
		}
		if name := b.nameFor(builtin.Describe(), entries); name != "" {
			list = append(list, builtPredicate{algorithm.NamedPredicate{Name: name, Predicate: builtin}, b.modeOf(builtin.Describe(), entries)})
		}
	}
	return list
}

// nameFor returns the name under which a built-in predicate runs without an argument, or "" if it does not.
func (b *builder) nameFor(d algorithm.Description, entries []policy.Predicate) string {
	for _, entry := range entries {
		if names(entry, d) {
			return entry.Name
		}
	}
	switch {
	case d.Runs != algorithm.Always || b.listedOnly:
		return ""
	case d.ShownAs != "":
		return d.ShownAs
	}
	return d.Names[0]
}

// names reports whether an entry asks for a built-in predicate by name.
func names(entry policy.Predicate, d algorithm.Description) bool {
	return entry.Argument == nil && entry.Name != "" && (entry.Name == d.PartOf || slices.Contains(d.Names, entry.Name))
}

// modeOf returns the mode of a built-in predicate that runs without an argument. It cannot be audited if anything else enforces it.
func (b *builder) modeOf(d algorithm.Description, entries []policy.Predicate) policy.Mode {
	audited := slices.IndexFunc(b.policy.Predicates, func(e policy.Predicate) bool { return names(e, d) && e.Mode == policy.Audit })
	if audited < 0 {
		return policy.Enforce
	}
	enforces := func(e policy.Predicate) bool { return names(e, d) && e.Mode != policy.Audit }
	if slices.ContainsFunc(entries, enforces) || d.Runs == algorithm.Always && !b.listedOnly {
		b.fault(field.NewPath("predicates").Index(audited).Child("mode"),
			b.policy.Predicates[audited].Name+" is enforced all the same, for safety, by the provider or by another entry", "remove the mode")
	}
	return policy.Audit
}

// ownPredicates returns the registered ones and those in CEL, in the Policy's order.
func (b *builder) ownPredicates() (list []builtPredicate) {
	for i, entry := range b.policy.Predicates {
		path := field.NewPath("predicates").Index(i)
		rule, name := lookUp(b, b.registry.predicates, path, entry.Name, entry.Argument)
		if entry.Argument != nil && entry.Argument.CEL != nil {
			rule, name = compiled(b, (*celrule.Compiler).Predicate, path, entry.Name, entry.Argument.CEL)
		}
		if entry.Argument == nil && entry.RelaxAfter != nil && slices.Contains(b.registry.predicates.builtinNames, entry.Name) {
			b.fault(path.Child("relaxAfter"), entry.Name+" cannot be relaxed",
				"remove this, or give the rule an argument if it takes one")
		}
		isSame := func(e policy.Predicate) bool { return e.Name == name && e.Argument == nil }
		repeated := entry.Argument == nil && slices.ContainsFunc(b.policy.Predicates[:i], isSame)
		if rule != nil && !repeated {
			list = append(list, asListed(entry, algorithm.NamedPredicate{Name: name, Predicate: rule, Custom: true}))
		}
	}
	return list
}

func (b *builder) priorities(inherited []policy.Priority) []algorithm.WeightedPriority {
	var list []algorithm.WeightedPriority
	builtins := rules.Priorities(b.settings())
	positions := map[string]int{} // of the entries without an argument
	for i, entry := range slices.Concat(inherited, b.policy.Priorities) {
		path := field.NewPath("priorities").Index(i - len(inherited)) // a provider's entries have no faults
		rule := b.priority(builtins, path, entry)
		position, repeated := positions[entry.Name]
		switch {
		case entry.Argument != nil:
			list = append(list, rule)
		case repeated:
			list[position].Weight = entry.Weight // the last one wins
		default:
			positions[entry.Name] = len(list)
			list = append(list, rule)
		}
	}
	return merged(list)
}

func (b *builder) priority(builtins []rules.Priority, path *field.Path, entry policy.Priority) algorithm.WeightedPriority {
	rule, name := lookUp(b, b.registry.priorities, path, entry.Name, entry.Argument)
	if entry.Argument != nil && entry.Argument.CEL != nil {
		rule, name = compiled(b, (*celrule.Compiler).Priority, path, entry.Name, entry.Argument.CEL)
	}
	if rule != nil {
		return algorithm.WeightedPriority{Name: name, Weight: entry.Weight, Priority: rule, Custom: true}
	}
	for _, builtin := range builtins {
		if entry.Argument == nil && slices.Contains(builtin.Describe().Names, entry.Name) {
			return algorithm.WeightedPriority{Name: entry.Name, Weight: entry.Weight, Priority: builtin}
		}
		rule, name := withArgument(b, builtin, path, entry.Name, entry.Argument)
		if rule != nil {
			return algorithm.WeightedPriority{Name: name, Weight: entry.Weight, Priority: rule}
		}
	}
	return algorithm.WeightedPriority{} // after a fault
}

// withArgument returns a copy of a built-in rule with an entry's settings in it, and the name
// to show it under. If the argument is for another rule, and after a fault, it returns nil.
func withArgument[Rule algorithm.Describer](b *builder, builtin Rule, path *field.Path, name string, a *policy.Argument) (Rule, string) {
	var none Rule
	key := builtin.Describe().Argument
	if a == nil || key == "" {
		return none, ""
	}
	if rule, ok := classicRule(a).(Rule); ok && rule.Describe().Argument == key {
		return rule, cmp.Or(name, key)
	}
	written := spelling(key, slices.Collect(maps.Keys(a.Registered)))
	if written == "" {
		return none, ""
	}
	rule, err := configured(builtin, a.Registered[written])
	if err != nil {
		b.fault(path.Child("argument", written), err.Error(), "write settings such as "+builtin.Describe().Example)
		return none, ""
	}
	return rule, cmp.Or(name, key)
}

// lookUp returns the registered rule that an entry asks for, and the name to show
// it under. For a built-in rule, and after a fault, it returns nil.
func lookUp[Rule any](b *builder, s ruleSet[Rule], path *field.Path, name string, argument *policy.Argument) (rule Rule, shownAs string) {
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
		keys := slices.AppendSeq(slices.Clone(s.argumentKeys), maps.Keys(s.registered))
		for _, key := range slices.Sorted(maps.Keys(argument.Registered)) {
			at, known := path.Child("argument", key), spelling(key, keys)
			if s.registered[known] != nil {
				build(at, known, argument.Registered[key])
			} else if known == "" {
				cause := fmt.Sprintf("in the argument of %.200q, there is no kind of %s", name, s.noun)
				b.unknown(at, cause, key, keys, fmt.Sprintf("use one of %q", s.argumentKeys))
			}
		}
	case s.registered[name] != nil:
		build(path, name, nil)
	case name == "":
		b.fault(path.Child("name"), "the "+s.noun+" has no name", "name a rule, or give it an argument")
	case !slices.Contains(s.builtinNames, name):
		b.unknown(path.Child("name"), "there is no "+s.noun, name, s.names(), "name a built-in or registered one, or give it an argument")
	}
	return rule, shownAs
}

func isBuiltin(rule algorithm.Predicate) bool {
	hasSameType := func(builtin rules.Predicate) bool { return reflect.TypeOf(builtin) == reflect.TypeOf(rule) }
	return slices.ContainsFunc(rules.Predicates(rules.Settings{}), hasSameType)
}
