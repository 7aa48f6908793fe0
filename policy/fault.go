package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Fault is one thing wrong with a Policy.
type Fault struct {
	// File, Line and Column are unset for a Policy that was not read from text.
	File         string
	Line, Column int
	// Path is such as "priorities[2].weight". It is empty for the whole Policy.
	Path       string
	Cause, Fix string

	unread bool // the value is of the wrong type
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

// Faults is an error that lists faults, a line each.
type Faults []Fault

func (faults Faults) Error() string {
	lines := make([]string, len(faults))
	for i, f := range faults {
		lines[i] = f.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns the faults in the order of the file, or nil if there are none.
// A value that could not be read is not reported again for what it lacks.
func (faults Faults) Err() error {
	var out Faults
	unread := map[[2]int]bool{}
	for _, f := range faults {
		if place := [2]int{f.Line, f.Column}; !unread[place] {
			out, unread[place] = append(out, f), f.unread
		}
	}
	if len(out) == 0 {
		return nil
	}
	slices.SortStableFunc(out, func(a, b Fault) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return out
}

// FaultAt returns a fault at the path's place in the file. A key that is
// missing takes the place of the object that lacks it.
func (p *Policy) FaultAt(path *field.Path, cause, fix string) Fault {
	name := nameOf(path)
	for at := name; ; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
		if offset, ok := p.source.offsets[at]; ok || at == "" {
			return p.source.fault(offset, name, cause, fix)
		}
	}
}

// Warnings returns what is suspect in the file but does not stop it from loading.
func (p *Policy) Warnings() Faults { return p.source.warnings }

// source is what a Policy remembers of the text it was read from.
type source struct {
	name       string
	lineStarts []int
	offsets    map[string]int // by path
	faults     Faults
	warnings   Faults
}

func (s *source) fault(offset int, path, cause, fix string) Fault {
	f := Fault{File: s.name, Path: path, Cause: cause, Fix: fix}
	if f.Line, _ = slices.BinarySearch(s.lineStarts, offset+1); f.Line > 0 {
		f.Column = offset - s.lineStarts[f.Line-1] + 1
	}
	return f
}

func nameOf(path *field.Path) string {
	if path == nil {
		return ""
	}
	return path.String()
}
