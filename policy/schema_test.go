package policy_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/policy"
)

func schema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(policy.Schema()))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("policy.schema.json", document) != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("policy.schema.json")
}

func validate(t *testing.T, s *jsonschema.Schema, text string) error {
	t.Helper()
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return s.Validate(value)
}

func keysOfSchema(s *jsonschema.Schema, path string, keys map[string]bool) {
	if s.Ref != nil {
		s = s.Ref
	}
	if items, ok := s.Items.(*jsonschema.Schema); ok {
		keysOfSchema(items, path, keys)
	}
	for key, property := range s.Properties {
		keys[path+"."+key] = true
		keysOfSchema(property, path+"."+key, keys)
	}
}

func keysOfType(t reflect.Type, path string, keys map[string]bool) {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		keysOfType(t.Elem(), path, keys)
	} else if t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		for f := range t.Fields() {
			if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
				keys[path+"."+key] = true
				keysOfType(f.Type, path+"."+key, keys)
			}
		}
	}
}

func TestSchemaHasTheKeysOfTheTypes(t *testing.T) {
	got, want := map[string]bool{}, map[string]bool{".$schema": true}
	keysOfSchema(schema(t), "", got)
	keysOfType(reflect.TypeFor[policy.Policy](), "", want)
	// The two lists share one type of argument, but not all of its members.
	maps.DeleteFunc(want, func(key string, _ bool) bool {
		return slices.ContainsFunc([]string{
			".priorities.argument.serviceAffinity", ".priorities.argument.labelsPresence",
			".predicates.argument.serviceAntiAffinity", ".predicates.argument.labelPreference", ".predicates.argument.requestedTo",
		}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	// The argument of a newer rule has no field here. Its schema is generated from the rule's own type.
	maps.DeleteFunc(got, func(key string, _ bool) bool {
		steps := strings.Split(key, ".")
		return len(steps) > 3 && steps[2] == "argument" && !want[strings.Join(steps[:4], ".")]
	})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("keys (-types +schema):\n%s", diff)
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	texts := []string{
		strings.NewReplacer(`, "argument": null`, "", `{"name": "Own", "argument": {"sameLabel": {"key": "team"}}},`, "").Replace(everything),
		"predicates: [{name: PodFitsResource}]", "predicates: [{}]", "predicates: [{argument: {}}]", "predicates: [{argument: {cel: {}}}]",
		"predicates: [{argument: {labelPreference: {label: a}}}]", "predicates: [{relaxAfter: 2, argument: {serviceAffinity: {labels: []}}}]",
		"priorities: [{name: EqualPriority}]",
		"priorities: [{name: EqualPriority, weight: 2147483647}]",
		"priorities: [{name: EqualPriority, weight: 2147483648}]",
		"hardPodAffinitySymmetricWeight: 100", "hardPodAffinitySymmetricWeight: 101",
		"extends: Nobody", "apiVersion: v2", "extenders: [{httpTimeout: 5s}]",
	}
	recipes, _ := filepath.Glob("../examples/policies/*.*")
	for _, path := range recipes {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	s := schema(t)
	for _, text := range texts {
		p, loadErr := read(text)
		if loadErr == nil {
			_, loadErr = factory.NewRegistry().Build(p)
		}
		if schemaErr := validate(t, s, text); (loadErr == nil) != (schemaErr == nil) {
			t.Errorf("%s\nThe loader says %v, and the schema %v", text, loadErr, schemaErr)
		}
	}
}
