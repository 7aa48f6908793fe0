package document

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Finder picks the document of one kind out of a file. The file can be a manifest
// of several objects, with the document inside a ConfigMap.
type Finder struct {
	Kind string
	// Group is the kind's API group. A document whose apiVersion names another group does not match.
	Group string
	// Key is the usual key of the document in a ConfigMap.
	Key string
	// Hint is a word such as "policy". A syntax error under a ConfigMap key that contains it is reported, not skipped.
	Hint string
	// Resembles, if set, reports whether a document that states no kind matches.
	Resembles func(*Value) bool
	// Instead has, for other kinds, the advice to give when the file holds one of them.
	Instead map[string]string
}

// Find returns the one document of the kind. If the first document matches, it is used, as in kube-scheduler, and later
// matches get a warning. Otherwise a ConfigMap's value under Key is preferred to any other match. An empty file gives a null value.
func (f Finder) Find(name string, documents []*Value) (found *Value, warnings, faults Faults) {
	if len(documents) == 0 {
		return &Value{Place: Place{File: name}}, nil, nil
	}
	first := documents[0]
	if f.matches(first) {
		for _, later := range filter(documents[1:], f.matches) {
			warning := later.Fault("only the first document is read, so this one is ignored", "move its entries into the first")
			warnings = append(warnings, warning)
		}
		return first, warnings, nil
	}

	objects := flattenLists(documents)
	s := f.search(objects)
	kind := first.TextAt("kind")
	switch {
	case s.faults != nil:
		return nil, nil, s.faults
	case len(s.found) > 1:
		return nil, nil, Faults{s.found[1].Fault("this is a second "+f.Kind, "keep only the one to use")}
	case len(s.found) == 1:
		return s.found[0], s.warnings, nil
	case kind == f.Kind, kind == "" && len(documents) == 1 && first.Get("data") == nil:
		return first, nil, nil // the caller's validation gives a better message than "not found"
	}
	return nil, nil, Faults{s.notFound(append(objects, first))}
}

func (f Finder) matches(v *Value) bool {
	kind := v.TextAt("kind")
	if kind == "" {
		return f.Resembles != nil && f.Resembles(v)
	}
	group, _, hasGroup := strings.Cut(v.TextAt("apiVersion"), "/")
	return kind == f.Kind && (!hasGroup || group == f.Group)
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(element T) bool { return !keep(element) })
}

// flattenLists replaces each List by its items.
func flattenLists(documents []*Value) (objects []*Value) {
	for _, v := range documents {
		items := v.Get("items")
		if items != nil && strings.HasSuffix(v.TextAt("kind"), "List") {
			objects = append(objects, items.Elements...)
		} else {
			objects = append(objects, v)
		}
	}
	return objects
}

func configMapEntries(objects []*Value) (entries []Member) {
	for _, object := range objects {
		kind := object.TextAt("kind")
		data := object.Get("data")
		if data != nil && (kind == "ConfigMap" || kind == "") {
			entries = append(entries, data.Members...)
		}
	}
	return entries
}

// A search is what a Finder has met in the objects of a manifest and inside its ConfigMaps.
type search struct {
	Finder
	found            []*Value
	warnings, faults Faults
	otherKinds       []string // of the documents inside ConfigMaps that did not match
}

func (f Finder) search(objects []*Value) *search {
	s := &search{Finder: f}
	all := configMapEntries(objects)
	entries := filter(all, func(m Member) bool { return m.Key == f.Key })
	if len(entries) == 0 {
		entries = all
		s.found = filter(objects, f.matches)
	}
	for _, entry := range entries {
		s.searchEntry(entry)
		if s.faults != nil {
			break
		}
	}
	return s
}

// searchEntry looks inside one value of a ConfigMap.
func (s *search) searchEntry(m Member) {
	isUsualKey := m.Key == s.Key
	if m.Value.Kind != String && m.Value.Kind != Null && (isUsualKey || s.matches(m.Value)) {
		cause := fmt.Sprintf("the value of %q is %s, which no ConfigMap can hold", m.Key, m.Value.describe())
		s.faults = append(s.faults, m.Fault(cause, "put | after the key, to make it text"))
		return
	}
	documents, syntaxFaults := m.Value.parseEmbedded(m.Key)
	switch {
	case syntaxFaults != nil:
		if isUsualKey || strings.Contains(strings.ToLower(m.Key), s.Hint) || strings.Contains(m.Value.Text, s.Kind) {
			s.faults = append(s.faults, syntaxFaults...)
		}
	case isUsualKey, len(documents) > 0 && s.matches(documents[0]):
		found, warnings, faults := s.Find(m.File, documents)
		s.found = append(s.found, found)
		s.warnings = append(s.warnings, warnings...)
		s.faults = append(s.faults, faults...)
	case len(documents) > 0 && documents[0].TextAt("kind") != "":
		s.otherKinds = append(s.otherKinds, documents[0].TextAt("kind"))
	}
}

// notFound returns a fault that points at the first ConfigMap, or else at the first object.
func (s *search) notFound(objects []*Value) Fault {
	configMap := slices.IndexFunc(objects, func(v *Value) bool { return v.TextAt("kind") == "ConfigMap" })
	object := objects[max(0, configMap)]
	fix := fmt.Sprintf("give a file whose kind is %q", s.Kind)
	kindValue := object.Get("kind")
	if kindValue == nil {
		return object.Fault("this has no kind", fix)
	}
	kind := kindValue.Text
	cause := fmt.Sprintf("this is a %.80q", kind)
	if kind == "ConfigMap" {
		cause += fmt.Sprintf(" with no %s in it", s.Kind)
		fix = fmt.Sprintf("put one under the key %q", s.Key)
	}
	if s.otherKinds != nil {
		kind = s.otherKinds[0]
		cause += fmt.Sprintf(", but a %.80q", kind)
	}
	return kindValue.FaultIn(field.NewPath("kind"), cause, cmp.Or(s.Instead[kind], fix))
}
