package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/policy"
)

// schemaParts are the names of the rules, and the arguments that have no field in [policy.Argument].
func schemaParts(predicates, priorities []rule) []part {
	return []part{
		{`(?s)"enum": \[\n(.*?)\n *\]`, []string{names("predicate"), names("priority")}},
		{`"cel": \{"\$ref".*\n((?: *"\w+": \{".*\n)*)`, []string{arguments(predicates), arguments(priorities)}},
	}
}

func names(kind string) string {
	var lines []string
	for _, r := range factory.NewRegistry().Rules() {
		if r.Kind == kind && r.Name != "" {
			lines = append(lines, `                "`+strings.Join(append([]string{r.Name}, r.Aliases...), `", "`)+`"`)
		}
	}
	return strings.Join(lines, ",\n")
}

func arguments(list []rule) (lines string) {
	byHand := schemaOf(reflect.TypeFor[policy.Argument]()).Properties
	for _, r := range list {
		if r.Argument != "" && byHand[r.Argument] == nil {
			s := schemaOf(r.goType)
			s.Description = sentence(r.Summary) + "."
			text, _ := json.Marshal(s) // encoding a schema cannot fail
			lines += fmt.Sprintf("            %q: %s,\n", r.Argument, text)
		}
	}
	return lines
}

type schema struct {
	Description          string             `json:"description,omitempty"`
	Type                 string             `json:"type,omitempty"`
	AdditionalProperties *bool              `json:"additionalProperties,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	Items                *schema            `json:"items,omitempty"`
}

// schemaOf allows anything for a type that decodes itself.
func schemaOf(t reflect.Type) *schema {
	zero := reflect.Zero(t)
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return &schema{}
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem())}
	case t.Kind() == reflect.Struct:
		return schemaOfStruct(t)
	case zero.CanInt() || zero.CanUint():
		return &schema{Type: "integer"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	}
	return &schema{Type: map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Map: "object"}[t.Kind()]}
}

func schemaOfStruct(t reflect.Type) *schema {
	s := &schema{Type: "object", AdditionalProperties: new(false), Properties: map[string]*schema{}}
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() && key != "-" {
			s.Properties[cmp.Or(key, field.Name)] = schemaOf(field.Type)
		}
	}
	return s
}
