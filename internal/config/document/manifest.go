package document

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Quarry is a kind of document to be found in a file, which may be a manifest
// of several objects, with the document inside a ConfigMap.
type Quarry struct {
	Kind string
	// Group is in the apiVersion of those that have a group, which tells them from other groups' kinds of the same name.
	Group string
	// Key, if a ConfigMap has it, is where the document is.
	Key string
	// Hint is in the key of a value that is likely to be one, such as "policy".
	Hint string
	// Resembles reports whether a document that states no kind is one.
	Resembles func(*Value) bool
	// Instead, by kind, says what to do with some other kinds of document.
	Instead map[string]string
}

// Find returns the one document of the kind. As in kube-scheduler, a first document wins
// outright, and then each later one that looks like it draws a warning. Next comes what
// a ConfigMap has under the Key. No documents at all stand for an empty one.
func (q Quarry) Find(name string, documents []*Value) (found *Value, warnings, faults Faults) {
	if len(documents) == 0 {
		return &Value{Place: Place{File: name}}, nil, nil
	}
	first := documents[0]
	if q.is(first) {
		for _, later := range documents[1:] {
			if q.is(later) {
				warnings = append(warnings, later.Fault("only the first document is read, so this one is ignored", "move its entries into the first"))
			}
		}
		return first, warnings, nil
	}

	s, objects := search{Quarry: q}, unlisted(documents)
	values := configMapValues(objects)
	if keyed := slices.DeleteFunc(slices.Clone(values), func(m Member) bool { return m.Key != q.Key }); len(keyed) > 0 {
		values = keyed
	} else {
		s.matches = slices.DeleteFunc(slices.Clone(objects), func(v *Value) bool { return !q.is(v) })
	}
	for i := 0; i < len(values) && s.faults == nil; i++ {
		s.look(values[i])
	}
	switch kind := first.TextAt("kind"); {
	case s.faults != nil:
		return nil, nil, s.faults
	case len(s.matches) > 1:
		return nil, nil, Faults{s.matches[1].Fault(fmt.Sprintf("this is a second %s", q.Kind), "keep only the one to use")}
	case len(s.matches) == 1:
		return s.matches[0], s.warnings, nil
	case kind == q.Kind || kind == "" && len(documents) == 1 && first.Get("data") == nil:
		return first, nil, nil // for its own checks to speak
	}
	return nil, nil, Faults{s.notFound(append(objects, first))}
}

func (q Quarry) is(v *Value) bool {
	group, _, hasGroup := strings.Cut(v.TextAt("apiVersion"), "/")
	kind := v.TextAt("kind")
	return kind == q.Kind && (!hasGroup || group == q.Group) || kind == "" && q.Resembles != nil && q.Resembles(v)
}

// unlisted replaces each List by its items.
func unlisted(documents []*Value) (objects []*Value) {
	for _, v := range documents {
		if items := v.Get("items"); items != nil && strings.HasSuffix(v.TextAt("kind"), "List") {
			objects = append(objects, items.Elements...)
		} else {
			objects = append(objects, v)
		}
	}
	return objects
}

func configMapValues(objects []*Value) (values []Member) {
	for _, object := range objects {
		if kind, data := object.TextAt("kind"), object.Get("data"); data != nil && (kind == "ConfigMap" || kind == "") {
			values = append(values, data.Members...)
		}
	}
	return values
}

// A search goes through the values of ConfigMaps.
type search struct {
	Quarry
	matches          []*Value
	warnings, faults Faults
	otherKinds       []string
}

func (s *search) look(m Member) {
	keyed := m.Key == s.Key
	switch documents, syntax := m.Value.documents(m.Key); {
	case m.Value.Kind != String && m.Value.Kind != Null && (keyed || s.is(m.Value)):
		s.faults = append(s.faults, m.Fault(fmt.Sprintf("the value of %q is %s, which no ConfigMap can hold", m.Key, m.Value.Describe()), "put | after the key, to make it text"))
	case syntax != nil && (keyed || strings.Contains(strings.ToLower(m.Key), s.Hint) || strings.Contains(m.Value.Text, s.Kind)):
		s.faults = append(s.faults, syntax...)
	case syntax == nil && (keyed || len(documents) > 0 && s.is(documents[0])):
		found, warnings, faults := s.Find(m.File, documents)
		s.matches, s.warnings, s.faults = append(s.matches, found), append(s.warnings, warnings...), append(s.faults, faults...)
	case len(documents) > 0 && documents[0].TextAt("kind") != "":
		s.otherKinds = append(s.otherKinds, documents[0].TextAt("kind"))
	}
}

// notFound blames the first ConfigMap, or else the first object.
func (s *search) notFound(objects []*Value) Fault {
	fix := fmt.Sprintf("give a file whose kind is %q", s.Kind)
	object := objects[max(0, slices.IndexFunc(objects, func(v *Value) bool { return v.TextAt("kind") == "ConfigMap" }))]
	kind := object.Get("kind")
	if kind == nil {
		return object.Fault("this has no kind", fix)
	}
	cause := fmt.Sprintf("this is a %.80q", kind.Text)
	if kind.Text == "ConfigMap" {
		cause, fix = fmt.Sprintf("%s with no %s in it", cause, s.Kind), fmt.Sprintf("put one under the key %q", s.Key)
	}
	if s.otherKinds != nil {
		cause, kind = fmt.Sprintf("%s, but a %.80q", cause, s.otherKinds[0]), &Value{Place: kind.Place, Text: s.otherKinds[0]}
	}
	return kind.FaultIn(field.NewPath("kind"), cause, cmp.Or(s.Instead[kind.Text], fix))
}
