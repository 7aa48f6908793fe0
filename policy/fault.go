package policy

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/config/document"
)

// A Fault is one thing wrong with a Policy. It is an error, with these fields:
//
//	File         string // these three are unset for a Policy that was not read from text
//	Line, Column int
//	Path         string // such as "priorities[2].weight"; empty for the whole Policy
//	Cause, Fix   string
type Fault = document.Fault

// Faults is a slice of [Fault], and an error that lists them, a line each. Its
// method Err returns them in the order of the file, or nil if there are none.
type Faults = document.Faults

// FaultAt returns a fault with the line and column of a path in the file. If the key is missing, it uses the position
// of the object that lacks it.
func (p *Policy) FaultAt(path *field.Path, cause, fix string) Fault {
	return p.source.FaultAt(path, cause, fix)
}

// Warnings returns what is suspect in the file but does not stop it from loading.
func (p *Policy) Warnings() Faults { return p.source.Warnings }
