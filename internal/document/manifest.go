package document

import (
	"fmt"
	"slices"
	"strings"
)

// A Quarry is a kind of document to be found in a file, which may be a manifest
// of several objects, with the document inside a ConfigMap.
type Quarry struct {
	Kind string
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
// outright, and then each later one that looks like it draws a warning. No documents at
// all stand for an empty one.
func (q Quarry) Find(name string, documents []*Value) (found *Value, warnings, faults Faults) {
	if len(documents) == 0 {
		return &Value{Place: Place{File: name}}, nil, nil
	}
	if first := documents[0]; first.TextAt("kind") == "" && first.Get("data") == nil || q.is(first) {
		for _, later := range documents[1:] {
			if q.is(later) {
				warnings = append(warnings, later.Fault("only the first document is read, so this one is ignored", "move its entries into the first"))
			}
		}
		return first, warnings, nil
	}

	var matches []*Value
	objects := unlisted(documents)
	for _, object := range objects {
		if q.is(object) {
			matches = append(matches, object)
		} else if kind := object.TextAt("kind"); kind == "ConfigMap" || kind == "" {
			inside, insideWarnings, insideFaults := q.inConfigMap(object.Get("data"))
			matches, warnings, faults = append(matches, inside...), append(warnings, insideWarnings...), append(faults, insideFaults...)
		}
	}
	switch {
	case faults != nil:
		return nil, nil, faults
	case len(matches) > 1:
		return nil, nil, Faults{matches[1].Fault(fmt.Sprintf("this is a second %s", q.Kind), "keep only the one to use")}
	case len(matches) == 0:
		return nil, nil, Faults{q.notFound(append(objects, documents[0]))}
	}
	return matches[0], warnings, nil
}

func (q Quarry) is(v *Value) bool {
	kind := v.TextAt("kind")
	return kind == q.Kind || kind == "" && q.Resembles != nil && q.Resembles(v)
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

func (q Quarry) inConfigMap(data *Value) (matches []*Value, warnings, faults Faults) {
	if data == nil {
		return nil, nil, nil
	}
	members := data.Members
	i := slices.IndexFunc(members, func(m Member) bool { return m.Key == q.Key })
	if i >= 0 {
		members = members[i : i+1]
	}
	for _, m := range members {
		switch documents, syntax := m.Value.Documents(m.Key); {
		case m.Value.Kind == Object && (i >= 0 || q.is(m.Value)):
			faults = append(faults, m.Fault(fmt.Sprintf("the value of %q is an object, which no ConfigMap can hold", m.Key), "put | after the key, to make it text"))
		case syntax != nil && (i >= 0 || strings.Contains(strings.ToLower(m.Key), q.Hint) || strings.Contains(m.Value.Text, q.Kind)):
			faults = append(faults, syntax...)
		case syntax == nil && (i >= 0 || len(documents) > 0 && q.is(documents[0])):
			found, innerWarnings, innerFaults := q.Find(m.File, documents)
			matches, warnings, faults = append(matches, found), append(warnings, innerWarnings...), append(faults, innerFaults...)
		}
	}
	return matches, warnings, faults
}

// notFound blames the first ConfigMap, or else the first object.
func (q Quarry) notFound(objects []*Value) Fault {
	fix := fmt.Sprintf("give a file whose kind is %q", q.Kind)
	object := objects[max(0, slices.IndexFunc(objects, func(v *Value) bool { return v.TextAt("kind") == "ConfigMap" }))]
	kind := object.Get("kind")
	if kind == nil {
		return object.Fault("this has no kind", fix)
	}
	cause, kinds := fmt.Sprintf("this is a %.80q", kind.Text), []string{kind.Text}
	if data := object.Get("data"); kind.Text == "ConfigMap" {
		cause, fix = fmt.Sprintf("%s with no %s in it", cause, q.Kind), fmt.Sprintf("put one under the key %q", q.Key)
		for i := 0; data != nil && i < len(data.Members); i++ {
			if inside, _ := data.Members[i].Value.Documents(""); len(inside) > 0 && inside[0].TextAt("kind") != "" {
				kinds = append(kinds, inside[0].TextAt("kind"))
				cause += fmt.Sprintf(", but a %.80q", inside[0].TextAt("kind"))
			}
		}
	}
	for _, other := range kinds {
		if instead := q.Instead[other]; instead != "" {
			fix = instead
		}
	}
	f := kind.Fault(cause, fix)
	f.Path = "kind"
	return f
}
