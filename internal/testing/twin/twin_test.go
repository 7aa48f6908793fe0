package twin_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

var (
	seeds     = flag.Int("twin.seeds", 5, "how many seeds to try; any five in a row have every kind of change")
	firstSeed = flag.Int("twin.first", 1, "the first seed")
)

// asBerth is the variable that makes the test's program act as berth, since cmd.Main exits.
const asBerth = "BERTH_TWIN_AS_BERTH"

func TestMain(m *testing.M) {
	if os.Getenv(asBerth) != "" {
		cmd.Main(nil)
	}
	m.Run()
}

func TestTheGateNeverPassesAChangeThatReallyFails(t *testing.T) {
	plane := startControlPlane(t)
	var score tally
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, plane, seed)
			score.record(t, w.try(newScenario(seed)))
		})
	}
	t.Logf("false passes: %d of the %d changes that failed; false failures: %d of the %d that succeeded, %d of them put down to ties",
		score.falsePasses, score.failed, score.falseFailures, score.succeeded, score.tied)
}

// A trial is both sides of one seed.
type trial struct {
	scenario      *scenario
	change        change
	prediction    prediction
	failures      []string
	before, after state
}

func (w *world) try(s *scenario) trial {
	w.empty()
	w.build(s)
	tr := trial{scenario: s, change: s.pickChange()}
	// A prediction counts only if it was made from the cluster that is then changed.
	for seen := int64(-1); seen != w.podEvents.Load(); {
		w.settleUnless(func() bool { return w.observe(s).isComplete() })
		seen = w.podEvents.Load()
		tr.before = w.observe(s)
		tr.prediction = w.predict(tr.change)
	}
	blocked := tr.change.carryOut(w)
	w.settleUnless(func() bool { return len(w.observe(s).worseThan(tr.before)) == 0 })
	tr.after = w.observe(s)
	tr.failures = slices.Concat(blocked, tr.after.worseThan(tr.before))
	return tr
}

func (tr trial) String() string {
	return strings.Join([]string{
		fmt.Sprintf("replay: go test ./internal/testing/twin -run Gate -v -twin.first %d -twin.seeds 1", tr.scenario.seed),
		"change: " + tr.change.summary,
		fmt.Sprintf("really: %q", tr.failures),
		"berth: " + tr.prediction.text,
		tr.scenario.String(),
		"before:\n" + tr.before.layout,
		"after:\n" + tr.after.layout,
	}, "\n")
}

type tally struct{ failed, succeeded, falsePasses, falseFailures, tied int }

func (s *tally) record(t *testing.T, tr trial) {
	t.Helper()
	failed := len(tr.failures) > 0
	if failed {
		s.failed++
	} else {
		s.succeeded++
	}
	switch {
	case failed && tr.prediction.passes:
		s.falsePasses++
		t.Errorf("false pass at seed %d\n%s", tr.scenario.seed, tr)
	case !failed && !tr.prediction.passes:
		s.falseFailures++
		if tr.prediction.tied {
			s.tied++
		}
		t.Logf("false failure at seed %d\n%s", tr.scenario.seed, tr)
	default:
		t.Logf("agreed on %s: %q", tr.change.summary, tr.failures)
	}
}

type prediction struct {
	passes bool
	// tied says that berth found both outcomes, depending on ties, and went by the worse.
	tied bool
	text string
}

// A plan is the part of berth's JSON that says what would go wrong. An item of survive has the same shape.
type plan struct {
	Value   string `json:"value,omitempty"`
	Pending []struct {
		Pod     string `json:"pod"`
		Message string `json:"message"`
		New     bool   `json:"new"`
	} `json:"pending,omitempty"`
	Refused         []json.RawMessage `json:"refused,omitempty"`
	Stuck           []json.RawMessage `json:"stuck,omitempty"`
	FailedJobs      []json.RawMessage `json:"failedJobs,omitempty"`
	Lost            []json.RawMessage `json:"lost,omitempty"`
	BlockingBudgets []json.RawMessage `json:"blockingBudgets,omitempty"`
	Rollouts        []json.RawMessage `json:"rollouts,omitempty"`
	Upgrade         json.RawMessage   `json:"upgrade,omitempty"`
	Verdict         json.RawMessage   `json:"verdict,omitempty"`
	DependsOnTies   json.RawMessage   `json:"dependsOnTies,omitempty"`
	Survive         []plan            `json:"survive,omitempty"`
}

func (p plan) String() string { return string(fixture.Must(json.Marshal(p))) }

func (p plan) isHarmless() bool {
	for _, pod := range p.Pending {
		if pod.New {
			return false
		}
	}
	return len(p.Refused)+len(p.Stuck)+len(p.FailedJobs)+len(p.Lost) == 0
}

// predict goes by the exit status. That of --survive covers every value of the label, so an outage goes by its own item.
func (w *world) predict(c change) prediction {
	const exitGate = 3
	args := []string{"simulate", "--kubeconfig", w.Kubeconfig, "--namespace", w.namespace, "--fail-on-pending", "-o", "json"}
	berth := exec.CommandContext(w.t.Context(), fixture.Must(os.Executable()), slices.Concat(args, c.flags(w))...)
	berth.Env = append(os.Environ(), asBerth+"=1")
	var stderr bytes.Buffer
	berth.Stderr = &stderr
	stdout, err := berth.Output()
	if err != nil && berth.ProcessState.ExitCode() != exitGate {
		w.t.Fatalf("berth on %s: %v\n%s", c.summary, err, &stderr)
	}
	var p plan
	w.check(json.Unmarshal(stdout, &p))
	if c.lostValue == "" {
		return prediction{passes: err == nil, tied: p.DependsOnTies != nil, text: p.String()}
	}
	i := slices.IndexFunc(p.Survive, func(loss plan) bool { return loss.Value == c.lostValue })
	if i < 0 {
		w.t.Fatalf("berth says nothing of losing %s: %s", c.lostValue, p)
	}
	return prediction{passes: err == nil || p.Survive[i].isHarmless(), tied: p.DependsOnTies != nil, text: p.Survive[i].String()}
}
