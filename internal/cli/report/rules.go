package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
)

// A Rule is one that a Policy can ask for.
type Rule struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name,omitempty"`
	Aliases  []string `json:"aliases,omitempty"`
	Argument string   `json:"argument,omitempty"`
	Default  bool     `json:"default"`
	Weight   int64    `json:"weight,omitzero"`
	Summary  string   `json:"summary"`
}

// WriteRules prints the rules of each kind: first those that a name asks for, then those that an argument defines.
func WriteRules(w io.Writer, format Format, rules []Rule) error {
	if format.IsData() {
		return writeData(w, format, struct {
			Rules []Rule `json:"rules"`
		}{rules})
	}
	t := newTerminal(w)
	for _, kind := range []string{"predicate", "priority"} {
		t.row(strings.ToUpper(kind), "DEFAULT", map[string]string{"predicate": "REFUSES", "priority": "FAVOURS"}[kind])
		for _, r := range rules {
			if r.Kind == kind && r.Name != "" {
				t.row(r.Name, r.defaultColumn(), r.summary())
			}
		}
		t.row()
		t.row("A " + kind + " of any name, with one of these as its argument:")
		for _, r := range rules {
			if r.Kind == kind && r.Argument != "" {
				t.row("  " + r.Argument)
				t.row("      " + r.Summary)
			}
		}
		if kind == "predicate" {
			t.row()
		}
	}
	return t.Flush()
}

func (r Rule) defaultColumn() string {
	switch {
	case !r.Default:
		return ""
	case r.Weight > 0:
		return fmt.Sprint("weight ", r.Weight)
	}
	return "yes"
}

func (r Rule) summary() string {
	if r.Aliases == nil {
		return r.Summary
	}
	return r.Summary + " (also " + strings.Join(r.Aliases, ", ") + ")"
}

// WriteProfile prints the rules that a Policy resolves to.
func WriteProfile(w io.Writer, profile *algorithm.Profile, extenders int) error {
	var predicates, priorities []string
	for _, p := range profile.Predicates {
		if p.RelaxAfter > 0 {
			p.Name += fmt.Sprintf(" (relaxes after %v)", p.RelaxAfter)
		}
		if !slices.Contains(predicates, p.Name) {
			predicates = append(predicates, p.Name)
		}
	}
	for _, p := range profile.Priorities {
		priorities = append(priorities, fmt.Sprintf("%s (%d)", p.Name, p.Weight))
	}
	t := newTerminal(w)
	t.row("The Policy loads.")
	t.row("Predicates:", cmp.Or(strings.Join(predicates, ", "), "none"))
	t.row("Priorities:", cmp.Or(strings.Join(priorities, ", "), "none"))
	if len(profile.Audited) > 0 {
		t.row("In audit mode:", strings.Join(each(profile.Audited, func(p algorithm.NamedPredicate) string { return p.Name }), ", "))
	}
	t.row("Digest:", profile.Digest)
	if extenders > 0 {
		t.row("Extenders:", strconv.Itoa(extenders))
	}
	return t.Flush()
}
