package factory

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/rules/celrule"
	"github.com/berth-scheduler/berth/policy"
)

const celKey = "cel"

// compiled returns the rule that an entry's expression defines, and the name to show it under.
func compiled[Rule any](
	b *builder,
	compile func(*celrule.Compiler, celrule.Source) (Rule, []celrule.Fault),
	entry *field.Path, name string, a *policy.CEL,
) (rule Rule, shownAs string) {
	path := entry.Child("argument", celKey)
	shownAs = cmp.Or(name, celKey)
	if !b.needCompiler(path) {
		return rule, shownAs
	}
	rule, faults := compile(b.compiler, celrule.Source{Name: shownAs, Expression: a.Expression, When: a.When, Message: a.Message})
	b.addFaults(path, faults)
	return rule, shownAs
}

func (b *builder) defineVariables() {
	for i, variable := range b.policy.Variables {
		if path := field.NewPath("variables").Index(i); b.needCompiler(path) {
			b.addFaults(path, b.compiler.Define(variable.Name, variable.Expression))
		}
	}
}

// needCompiler sets up the compiler for the entry at a path, and reports whether that worked.
func (b *builder) needCompiler(path *field.Path) bool {
	if b.compiler != nil {
		return true
	}
	compiler, err := celrule.NewCompiler()
	if err != nil {
		b.fault(path, "CEL cannot be set up: "+err.Error(), "build berth with the module versions in its go.mod")
		return false
	}
	b.compiler = compiler
	return true
}

func (b *builder) addFaults(path *field.Path, faults []celrule.Fault) {
	for _, f := range faults {
		b.fault(path.Child(f.Key), f.Cause, f.Fix)
	}
}
