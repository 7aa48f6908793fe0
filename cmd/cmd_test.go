package cmd_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// clusters is for the tests that need no special flags, and leave the server running.
var clusters testcluster.Pool

// pooledTests stops the clusters after the tests, which TestMain cannot do: testscript.Main does not return.
type pooledTests struct{ m *testing.M }

func (p pooledTests) Run() int { return clusters.Run(p.m) }

// TestMain puts berth on the PATH, and with it a build that has rules for tests.
func TestMain(m *testing.M) {
	testscript.Main(pooledTests{m}, map[string]func(){
		"berth":         func() { cmd.Main(nil) },
		"kubectl-berth": func() { cmd.Main(nil) },
		"berth-with-rules": func() {
			rules := factory.NewRegistry()
			err := rules.RegisterFitPredicate("Broken", func(pod *v1.Pod, _ *algorithm.Node) (bool, string, error) {
				if pod.Name == "web" {
					return false, "", errors.New("the licence server is away")
				}
				return true, "", nil
			})
			if err := errors.Join(err, factory.AddPredicate(rules, "Weekdays", weekdays{})); err != nil {
				panic(err)
			}
			cmd.Main(rules)
		},
	})
}

type weekdays struct{}

func (weekdays) Filter(_ context.Context, _ *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	if v.Now().Weekday() == time.Sunday {
		return algorithm.Filter{Everywhere: &algorithm.Reason{Text: "closed on Sundays"}}, nil
	}
	return algorithm.Filter{}, nil
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			store, err := filepath.Abs("../examples/clusters/store.yaml")
			env.Setenv("STORE", store)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is the script command "exits STATUS PROGRAM ARGS...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// In the manual, a console block is a command after "$ ", and all that it prints. If the block
// ends with "$ echo $?", the next line is the command's exit status, which must otherwise be 0.
func TestManualShowsWhatCommandsPrint(t *testing.T) {
	t.Parallel()
	block := regexp.MustCompile("(?s)```console\n\\$ (.*?[^\\\\])\n(.*?)```")
	checked := 0
	for _, page := range manualPages(t) {
		text, err := os.ReadFile(filepath.Join("..", page))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range block.FindAllStringSubmatch(string(text), -1) {
			if testing.Short() && strings.HasPrefix(match[1], "go run ") { // linking a program takes seconds
				continue
			}
			want, wantStatus, hasStatus := strings.Cut(match[2], "$ echo $?\n")
			if !hasStatus {
				wantStatus = "0"
			}
			got, status := runWithoutCluster(t, match[1])
			if got != want || strconv.Itoa(status) != strings.TrimSpace(wantStatus) {
				t.Errorf("%s: %s exits with %d and prints:\n%s", page, match[1], status, got)
			}
			checked++
		}
	}
	if checked < 2 {
		t.Errorf("found %d commands, want the README's and the manual's", checked)
	}
}
