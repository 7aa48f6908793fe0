package released_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth-scheduler/berth/cmd"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"berth": func() { cmd.Main(nil) }})
}

func TestReleasedProgramsStillCompile(t *testing.T) {
	dependOnTheSource(t)
	// Unlike go build, this compiles without linking.
	run(t, "go", "list", "-export", raceFlag(),
		"./programs/extender", "./programs/ownrules", "./programs/unschedulable", "./programs/manual")
}

func TestReleasedSnapshotAndPoliciesGiveTheSameAnswers(t *testing.T) {
	policies := []string{"default", "bin-packing", "gpu-nodes", "max-per-node-and-zone", "spot-share", "start-limit", "zone-and-racks"}
	for _, name := range policies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantRecordedAnswers(t, "berth", name)
		})
	}
}

func TestReleasedRulesInGoGiveTheSameAnswers(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests that link a program")
	}
	dependOnTheSource(t)
	program := filepath.Join(t.TempDir(), "ownrules")
	run(t, "go", "build", raceFlag(), "-ldflags=-s -w", "-o", program, "./programs/ownrules")
	wantRecordedAnswers(t, program, "ownrules")
}

// An answer is the part of the output of explain or simulate that must not change.
// It does not use berth's own types, so that a renamed key is noticed.
type answer struct {
	Pods []explanation

	Placed, Pending, Preempted, Evicted, Deleted, Lost []podOutcome
}

type explanation struct {
	Pod, Node, Message string
	Waived             []string
	Preemption         *struct {
		Node    string
		Victims []string
	}
	Nodes []struct {
		Name     string
		Feasible bool
		Score    int64
		Scores   map[string]int64
		Reasons  []struct{ Rule, Reason string }
	}
}

type podOutcome struct{ Pod, Node, From, By, Message string }

// isNewAndZero allows for the two priorities that both providers have gained, which score nothing on Kubernetes 1.34.
func isNewAndZero(priority string, score int64) bool {
	return score == 0 && (priority == "DeviceChoicePriority" || priority == "StorageCapacityPriority")
}

func wantRecordedAnswers(t *testing.T, program, name string) {
	t.Helper()
	recordings := Must(os.ReadFile(filepath.Join("testdata", "answers", name+".jsonl")))
	if commands := bytes.Count(recordings, []byte("\n")); commands != 4 {
		t.Fatalf("found %d commands, want explain, and simulate as it is, with a drain and with a scale", commands)
	}
	for line := range bytes.Lines(recordings) {
		var recorded struct {
			Args   string
			Output answer
		}
		if err := json.Unmarshal(line, &recorded); err != nil {
			t.Fatal(err)
		}
		var got answer
		if err := json.Unmarshal(run(t, program, strings.Fields(recorded.Args)...), &got); err != nil {
			t.Fatal(err)
		}
		byPod := cmpopts.SortSlices(func(a, b podOutcome) bool { return a.Pod < b.Pod })
		if diff := cmp.Diff(recorded.Output, got, byPod, cmpopts.IgnoreMapEntries(isNewAndZero)); diff != "" {
			t.Errorf("berth %s (-released +now):\n%s", recorded.Args, diff)
		}
	}
}

// run returns the output of a command, which runs in testdata and must succeed.
func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = "testdata"
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return output
}

// raceFlag is as this test was built, so that the packages are compiled already.
func raceFlag() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprint("-race=", slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

// dependOnTheSource lists the module's folders, so that go test does not reuse a result after a file has changed.
// It would not notice otherwise that a name has gone which only the programs use.
func dependOnTheSource(t *testing.T) {
	t.Helper()
	err := filepath.WalkDir("../../..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
