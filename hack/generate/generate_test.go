package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-scheduler/berth/algorithm"
)

func TestGeneratedFilesAreUpToDate(t *testing.T) {
	const root = "../.."
	for _, f := range files() {
		want, err := f.updated(root)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(root, f.path)); string(got) != want {
			t.Errorf(`%s is out of date; run "make generate"`, f.path)
		}
	}
}

func TestANewRulesSettingsAndKindsReachTheSchemaAndTheChart(t *testing.T) {
	type settings struct {
		Labels []string          `json:"labels"`
		Most   *int32            `json:"most,omitempty"`
		Size   resource.Quantity `json:"size"`
	}
	added := []rule{{algorithm.Description{Argument: "few", Summary: "busy nodes"}, reflect.TypeFor[settings](), []algorithm.Kind{"Job"}}}

	want := `"few": {"description":"Busy nodes.","type":"object","additionalProperties":false,` +
		`"properties":{"labels":{"type":"array","items":{"type":"string"}},"most":{"type":"integer"},"size":{}}},`
	if got := strings.TrimSpace(arguments(added)); got != want {
		t.Errorf("the schema gets %s, want %s", got, want)
	}
	want = `"few" (include "berth.policy" .) }}` + "\n" + `- {apiGroups: ["batch"], resources: [jobs], verbs: [list, watch]}`
	if got := chartWatches(added); !strings.Contains(got, want) {
		t.Errorf("the chart gets %s, which lacks %s", got, want)
	}
}
