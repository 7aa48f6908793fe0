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
	if b.compiler == nil {
		compiler, err := celrule.NewCompiler()
		if err != nil {
			b.fault(path, "CEL cannot be set up: "+err.Error(), "build berth with the module versions in its go.mod")
			return rule, shownAs
		}
		b.compiler = compiler
	}
	rule, faults := compile(b.compiler, celrule.Source{Name: shownAs, Expression: a.Expression, When: a.When, Message: a.Message})
	for _, f := range faults {
		b.fault(path.Child(f.Key), f.Cause, f.Fix)
	}
	return rule, shownAs
}
