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
)

// A stray is a member that its object's type has no field for, but that may mean something.
type stray struct {
	path *field.Path // of the object
	document.Member
}

func decode(root *document.Value, warnings Faults) *Policy {
	p := &Policy{}
	var singular *stray
	arguments := map[*Argument][]stray{}
	d := document.Decoder{Warnings: warnings}
	d.Unknown = func(path *field.Path, into reflect.Value, m document.Member) bool {
		switch into := into.Interface().(type) {
		case *Policy:
			if strings.EqualFold(m.Key, "extender") && m.Value.Kind == document.Object {
				singular = &stray{path, m}
				return true
			}
			return m.Key == "$schema" // which is for editors
		case *Extender:
			if strings.EqualFold(m.Key, "url") && into.URLPrefix == "" {
				document.Decode(&d, path.Child("urlPrefix"), m.Value, &into.URLPrefix)
				return true
			}
		case *Argument:
			arguments[into] = append(arguments[into], stray{path, m})
			return true
		case *CEL:
			if strings.EqualFold(m.Key, "relaxAfter") {
				return p.takeRelaxAfter(&d, stray{path, m}, func(a *Argument) bool { return a.CEL == into })
			}
		}
		return false
	}
	document.Decode(&d, nil, root, p)

	if singular != nil { // as in Kubernetes' own example, until 2016
		p.Extenders = append(p.Extenders, Extender{})
		last := len(p.Extenders) - 1
		document.Decode(&d, field.NewPath("extenders").Index(last), singular.Value, &p.Extenders[last])
		d.Warnings = append(d.Warnings, singular.Fault("kube-scheduler never called a lone \"extender\", but berth does", `list it under "extenders", or remove it`))
	}
	for _, argument := range slices.SortedFunc(maps.Keys(arguments), func(a, b *Argument) int { return arguments[a][0].Line - arguments[b][0].Line }) {
		for _, s := range arguments[argument] {
			p.takeArgument(&d, argument, s)
		}
	}
	for i, e := range p.Extenders {
		if e.EnableHTTPS && strings.HasPrefix(e.URLPrefix, "http://") {
			at := field.NewPath("extenders").Index(i).Child("urlPrefix")
			d.Warnings = append(d.Warnings, d.FaultAt(at, "pods are sent to an http:// address unencrypted, in spite of enableHttps", "write https://, or remove enableHttps"))
		}
	}
	slices.SortStableFunc(d.Warnings, func(a, b Fault) int { return a.Line - b.Line })
	d.Unknown = nil
	p.source = d
	return p
}

// takeRelaxAfter forgives its being written inside the argument, where ignoring it could leave pods Pending for good.
func (p *Policy) takeRelaxAfter(d *document.Decoder, s stray, isMeant func(*Argument) bool) bool {
	i := slices.IndexFunc(p.Predicates, func(entry Predicate) bool { return entry.Argument != nil && isMeant(entry.Argument) })
	if i < 0 || p.Predicates[i].RelaxAfter != nil {
		return false
	}
	document.Decode(d, field.NewPath("predicates").Index(i).Child("relaxAfter"), s.Value, &p.Predicates[i].RelaxAfter)
	d.Warnings = append(d.Warnings, s.FaultIn(s.path, "relaxAfter is taken to be the predicate's", "move it beside the name"))
	return true
}

// takeArgument leaves a key to the registry, unless the argument has a built-in member already.
func (p *Policy) takeArgument(d *document.Decoder, a *Argument, s stray) {
	forPredicates, forPriorities := a.keys()
	switch {
	case strings.EqualFold(s.Key, "relaxAfter") && p.takeRelaxAfter(d, s, func(other *Argument) bool { return other == a }):
	case forPredicates != nil || forPriorities != nil || a.CEL != nil:
		d.Warnings = append(d.Warnings, s.FaultIn(s.path, fmt.Sprintf("the argument is another kind of rule, so the key %.80q is ignored", s.Key), "remove it, or give it an entry of its own"))
	default:
		if a.Registered == nil {
			a.Registered = map[string]json.RawMessage{}
		}
		d.Mark(s.path.Child(s.Key), s.Place)
		a.Registered[s.Key] = s.Value.JSON()
	}
}
