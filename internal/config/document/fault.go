package document

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Fault is one thing wrong with a document.
type Fault struct {
	// File, Line and Column are unset for what was not read from text.
	File         string
	Line, Column int
	// Path is such as "priorities[2].weight". It is empty for the whole document.
	Path       string
	Cause, Fix string
}

// Fault returns one that has no path.
func (p Place) Fault(cause, fix string) Fault {
	return Fault{File: p.File, Line: p.Line, Column: p.Column, Cause: cause, Fix: fix}
}

// Error gives the place, the cause and the fix.
func (f Fault) Error() string {
	var b strings.Builder
	switch {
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
	if more := len(faults) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// Err returns the faults, once each and in the order of the file, or nil if there are none.
func (faults Faults) Err() error {
	var out Faults
	seen := map[Fault]bool{}
	for _, f := range faults {
		if !seen[f] {
			out, seen[f] = append(out, f), true
		}
	}
	if len(out) == 0 {
		return nil
	}
	slices.SortStableFunc(out, func(a, b Fault) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return out
}
