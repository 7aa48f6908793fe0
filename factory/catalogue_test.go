package factory

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/policy"
)

func TestRulesListsEveryNameAndAWorkingExampleOfEveryArgument(t *testing.T) {
	r := NewRegistry()
	got := map[string]sets.Set[string]{"predicate": {}, "priority": {}}
	for _, rule := range r.Rules() {
		if rule.Argument == "" {
			got[rule.Kind].Insert(rule.Name).Insert(rule.Aliases...)
			continue
		}
		got[rule.Kind].Insert(strings.Split(rule.Argument, `"`)[1])
		entry := `{"predicates": [{"argument": %s}]}`
		if rule.Kind == "priority" {
			entry = `{"priorities": [{"weight": 1, "argument": %s}]}`
		}
		p, err := policy.Read("example", strings.NewReader(fmt.Sprintf(entry, rule.Argument)))
		if err == nil {
			_, err = r.Build(p)
		}
		if err != nil || p.Warnings() != nil {
			t.Errorf("%s gives %v", rule.Argument, err)
		}
	}
	want := map[string]sets.Set[string]{
		"predicate": sets.New(slices.Concat(r.predicates.builtinNames, r.predicates.argumentKeys)...),
		"priority":  sets.New(slices.Concat(r.priorities.builtinNames, r.priorities.argumentKeys)...),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("names and arguments (-known +listed):\n%s", diff)
	}
}
