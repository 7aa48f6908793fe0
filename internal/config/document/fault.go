package document

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Fault is one thing wrong with a document.
type Fault struct {
	// File, Line and Column are unset if they are not known.
	File         string
	Line, Column int
	// Path is such as "priorities[2].weight". It is empty for the whole document.
	Path       string
	Cause, Fix string
}

// FixWrongFile is the advice for input that is beyond a limit.
const FixWrongFile = "check that this is the right file"

const (
	fixJSON     = "correct the JSON"
	fixYAML     = "correct the YAML"
	fixTemplate = "this looks like a template, so render it first"
)

// Fault returns a fault at this place, with no path.
func (p Place) Fault(cause, fix string) Fault {
	return Fault{File: p.File, Line: p.Line, Column: p.Column, Cause: cause, Fix: fix}
}

// InvalidJSON returns the fault for a JSON syntax error at this place.
func (p Place) InvalidJSON(cause string) Fault {
	return p.Fault(fmt.Sprintf("%.120s", cause), fixJSON)
}

func tooDeep(at Place) Fault {
	return at.Fault(fmt.Sprintf("values can be nested %d deep at most", maxDepth), FixWrongFile)
}

// withTemplateHint points out that a text which does not parse may be a Helm template, unless the fault has better advice.
func withTemplateHint(faults Faults, text string) Faults {
	if faults != nil && strings.Contains(text, "{{") && (faults[0].Fix == fixJSON || faults[0].Fix == fixYAML) {
		faults[0].Fix = fixTemplate
	}
	return faults
}

// Error gives the place, the cause and the fix.
func (f Fault) Error() string {
	var b strings.Builder
	switch {
	case f.Line > 0 && f.Column == 0:
		fmt.Fprintf(&b, "%s, line %d: ", f.File, f.Line)
	case f.Line > 0:
		fmt.Fprintf(&b, "%s, line %d, column %d: ", f.File, f.Line, f.Column)
	case f.File != "":
		b.WriteString(f.File + ": ")
	}
	if f.Path != "" {
		b.WriteString(f.Path + ": ")
	}
	return b.String() + f.Cause + "; " + f.Fix
}

// Faults is an error that lists faults, a line each, up to maxListed.
type Faults []Fault

const maxListed = 100

func (faults Faults) Error() string {
	var lines []string
	for _, f := range faults[:min(len(faults), maxListed)] {
		lines = append(lines, f.Error())
	}
	if len(faults) > maxListed {
		lines = append(lines, fmt.Sprintf("and %d more", len(faults)-maxListed))
	}
	return strings.Join(lines, "\n")
}

// Err returns the faults, once each and in the order of the file, or nil if there are none.
func (faults Faults) Err() error {
	var out Faults
	seen := map[Fault]bool{}
	for _, f := range faults {
		if !seen[f] {
			seen[f] = true
			out = append(out, f)
		}
	}
	if len(out) == 0 {
		return nil
	}
	slices.SortStableFunc(out, func(a, b Fault) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return out
}
