package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/config/nearest"
)

// An unknownMember is a key and value for which the Go type has no field, but which may still mean something.
type unknownMember struct {
	path *field.Path // of the object that has it
	document.Member
}

// A decoder fills in a Policy. It accepts some keys that the Go types lack.
type decoder struct {
	document.Decoder
	policy *Policy

	// These are put aside until the known keys have been decoded.
	loneExtender *unknownMember
	arguments    map[*Argument][]unknownMember
}

func decode(root *document.Value, warnings Faults) *Policy {
	p := &Policy{}
	d := &decoder{Decoder: document.Decoder{Warnings: warnings}, policy: p, arguments: map[*Argument][]unknownMember{}}
	d.Unknown = d.takeUnknown
	document.Decode(&d.Decoder, nil, root, p)

	if lone := d.loneExtender; lone != nil { // Kubernetes' own example had this mistake until 2016
		p.Extenders = append(p.Extenders, Extender{})
		last := len(p.Extenders) - 1
		document.Decode(&d.Decoder, field.NewPath("extenders").Index(last), lone.Value, &p.Extenders[last])
		d.warn(lone.Fault(`kube-scheduler never called a lone "extender", but berth does`, `list it under "extenders", or remove it`))
	}
	byLine := func(a, b *Argument) int { return d.arguments[a][0].Line - d.arguments[b][0].Line }
	for _, argument := range slices.SortedFunc(maps.Keys(d.arguments), byLine) {
		for _, m := range d.arguments[argument] {
			d.takeArgument(argument, m)
		}
	}
	for i, e := range p.Extenders {
		if e.EnableHTTPS && strings.HasPrefix(e.URLPrefix, "http://") {
			at := field.NewPath("extenders").Index(i).Child("urlPrefix")
			const cause = "pods are sent to an http:// address unencrypted, in spite of enableHttps"
			d.warn(d.FaultAt(at, cause, "write https://, or remove enableHttps"))
		}
	}
	slices.SortStableFunc(d.Warnings, func(a, b Fault) int { return a.Line - b.Line })
	d.Unknown = nil
	p.source = d.Decoder
	return p
}

func (d *decoder) warn(warning Fault) { d.Warnings = append(d.Warnings, warning) }

// takeUnknown is called for each key that the Go type lacks. It reports whether the key has a meaning.
func (d *decoder) takeUnknown(path *field.Path, into reflect.Value, m document.Member) bool {
	_, meansMode := nearest.Among(m.Key, []string{"mode", "action", "enforcementAction"})
	if meansMode && strings.EqualFold(m.Value.Text, string(Audit)) { // ignoring it would enforce a rule that was only to be audited
		cause := fmt.Sprintf("%.80q has no effect here", m.Key+": "+m.Value.Text)
		d.Faults = append(d.Faults, m.FaultIn(path, cause, `write "mode": "audit" beside the name of a predicate`))
		return true
	}
	switch into := into.Interface().(type) {
	case *Policy:
		if strings.EqualFold(m.Key, "extender") && m.Value.Kind == document.Object {
			d.loneExtender = &unknownMember{path, m}
			return true
		}
		return m.Key == "$schema" // only editors read it
	case *Extender:
		if strings.EqualFold(m.Key, "url") && into.URLPrefix == "" {
			document.Decode(&d.Decoder, path.Child("urlPrefix"), m.Value, &into.URLPrefix)
			return true
		}
	case *Argument:
		d.arguments[into] = append(d.arguments[into], unknownMember{path, m})
		return true
	case *CEL:
		if strings.EqualFold(m.Key, "relaxAfter") {
			return d.takeRelaxAfter(unknownMember{path, m}, func(a *Argument) bool { return a.CEL == into })
		}
	}
	return false
}

// takeRelaxAfter accepts a relaxAfter that was written inside a predicate's argument, and reports whether
// it did. Ignoring it could leave pods Pending for good.
func (d *decoder) takeRelaxAfter(m unknownMember, isMeant func(*Argument) bool) bool {
	p := d.policy
	i := slices.IndexFunc(p.Predicates, func(entry Predicate) bool { return entry.Argument != nil && isMeant(entry.Argument) })
	if i < 0 || p.Predicates[i].RelaxAfter != nil {
		return false
	}
	document.Decode(&d.Decoder, field.NewPath("predicates").Index(i).Child("relaxAfter"), m.Value, &p.Predicates[i].RelaxAfter)
	d.warn(m.FaultIn(m.path, "relaxAfter is taken to be the predicate's", "move it beside the name"))
	return true
}

// takeArgument keeps an unknown key of an argument as the name of a registered rule. If the argument
// already has a built-in member, it warns instead.
func (d *decoder) takeArgument(a *Argument, m unknownMember) {
	forPredicates, forPriorities := a.keys()
	switch {
	case strings.EqualFold(m.Key, "relaxAfter") && d.takeRelaxAfter(m, func(other *Argument) bool { return other == a }):
	case forPredicates != nil || forPriorities != nil || a.CEL != nil:
		cause := fmt.Sprintf("the argument is another kind of rule, so the key %.80q is ignored", m.Key)
		d.warn(m.FaultIn(m.path, cause, "remove it, or give it an entry of its own"))
	default:
		if a.Registered == nil {
			a.Registered = map[string]json.RawMessage{}
		}
		d.Mark(m.path.Child(m.Key), m.Place)
		a.Registered[m.Key] = m.Value.JSON()
	}
}
