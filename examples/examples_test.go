package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// A copy outside this module can import only what an outsider can.
func TestExtenderPassesItsTestAsAModuleOfItsOwn(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests that link a program")
	}
	berth, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	module := t.TempDir()
	if err := os.CopyFS(module, os.DirFS("extender")); err != nil {
		t.Fatal(err)
	}
	// Under the same flags as this test, the packages are compiled already.
	build, _ := debug.ReadBuildInfo()
	race := fmt.Sprint("-race=", slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))

	for _, args := range [][]string{{"mod", "init", "example.com/own"}, {"work", "init", ".", berth}, {"test", "-vet=off", race, "."}} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = module, append(os.Environ(), "GOFLAGS=", "GOWORK=")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, output)
		}
	}
}
