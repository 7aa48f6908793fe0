package cmd_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A knownCase is the case.json of a folder in testdata/cases, which also has the case's input.
type knownCase struct {
	// What says what a real cluster does.
	What string
	Run  []string
	Exit *int
	// Says and Never are regular expressions for all that berth prints, in any letter case.
	Says, Never []string
	// Counts are the lengths of arrays in the JSON output.
	Counts map[string]int
}

func TestAnswersAgreeWithWhatRealClustersDid(t *testing.T) {
	t.Parallel()
	files := Must(filepath.Glob("testdata/cases/*/case.json"))
	if len(files) == 0 {
		t.Fatal("found no cases")
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			var c knownCase
			if err := json.Unmarshal(Must(os.ReadFile(file)), &c); err != nil {
				t.Fatal(err)
			}
			var stdout, stderr bytes.Buffer
			command := exec.CommandContext(t.Context(), "berth", c.Run...)
			command.Dir, command.Stdout, command.Stderr = filepath.Dir(file), &stdout, &stderr
			command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
			if err := command.Run(); command.ProcessState == nil {
				t.Fatal(err)
			}
			c.check(t, command.ProcessState.ExitCode(), stdout.Bytes(), stdout.String()+stderr.String())
			if t.Failed() {
				t.Logf("%s\nberth printed:\n%s%s", c.What, &stdout, &stderr)
			}
		})
	}
}

func (c knownCase) check(t *testing.T, status int, stdout []byte, printed string) {
	t.Helper()
	if c.Exit != nil && status != *c.Exit {
		t.Errorf("exit status = %d, want %d", status, *c.Exit)
	}
	says := func(pattern string) bool { return regexp.MustCompile("(?i)" + pattern).MatchString(printed) }
	for _, pattern := range c.Says {
		if !says(pattern) {
			t.Errorf("it does not say /%s/", pattern)
		}
	}
	for _, pattern := range c.Never {
		if says(pattern) {
			t.Errorf("it says /%s/", pattern)
		}
	}
	for key, want := range c.Counts {
		var answer map[string]json.RawMessage
		var items []json.RawMessage
		err := json.Unmarshal(stdout, &answer)
		if answer[key] != nil {
			err = json.Unmarshal(answer[key], &items)
		}
		if err != nil || len(items) != want {
			t.Errorf("%s has %d items (%v), want %d", key, len(items), err, want)
		}
	}
}

// This is the guide's command for Helm, with a chart that has hooks, a CRD, an autoscaler and a budget.
func TestTheGateTakesAChartsOutput(t *testing.T) {
	t.Parallel()
	const gate = " | berth simulate -f ../examples/clusters/store.yaml --apply - -n shop --fail-on-pending"
	for values, want := range map[string]string{
		"minReplicas=2":  "OK: ",
		"minReplicas=4":  "NOT OK: shop/shop-new-4 would be newly Pending",
		"migrationCPU=9": "NOT OK: shop/shop-migrate-new-1 would be newly Pending",
	} {
		command := testcluster.Shell(t, "", "helm template shop testdata/charts/shop --include-crds --set "+values+gate)
		output, err := command.Output()
		if !strings.HasPrefix(string(output), want) || (err == nil) != (want == "OK: ") {
			t.Errorf("with %s: got %v and\n%s\nwant %q", values, err, output, want)
		}
	}
}
