package testing_test

import (
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/berth-scheduler/berth/"

// layers are those of docs/architecture.md, from the top. Every folder is in one.
var layers = [][]string{
	{"hack", "examples", "internal/testing"},
	{"cmd", "internal/cli"},
	{"internal/planner"},
	{"internal/model"},
	{"internal/input"},
	{"factory", "listers"},
	{"extender", "internal/scheduler"},
	{"internal/kube"},
	{"policy", "internal/config"},
	{"algorithm/predicates", "algorithm/priorities", "algorithm/internal", "internal/rules"},
	{"algorithm"},
	{"internal/engine"},
}

func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool {
		return slices.ContainsFunc(layer, func(top string) bool { return strings.HasPrefix(folder+"/", top+"/") })
	})
}

// A package that imports nothing else of berth's can be imported from any layer.
func TestImportsPointDownTheLayers(t *testing.T) {
	imports := importsByFolder(t)
	for folder, imported := range imports {
		if layerOf(folder) < 0 {
			t.Errorf("%s is in no layer", folder)
		}
		for _, other := range imported {
			if layerOf(other) < layerOf(folder) && len(imports[other]) > 0 {
				t.Errorf("%s imports %s, which is in a layer above it", folder, other)
			}
		}
	}
	if !slices.Contains(imports["algorithm"], "internal/engine") {
		t.Errorf("the imports were not found: %v", imports)
	}
}

// importsByFolder leaves out tests, and the packages of other modules.
func importsByFolder(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	for name, file := range sources(t, token.NewFileSet()) {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		own := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // which the parser has checked
			if folder, ok := strings.CutPrefix(imported, module); ok && !slices.Contains(own, folder) {
				own = append(own, folder)
			}
		}
		imports[path.Dir(name)] = own
	}
	return imports
}
