package conformance_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/policy"
)

type recording struct {
	Tags            []string
	Policy, Cluster json.RawMessage
	Decisions       []decision
}

type decision struct {
	Pod      string
	Feasible []string
	Scores   map[string]int64
	Message  string
}

func TestDecisionsAreKubeSchedulers(t *testing.T) {
	files, err := filepath.Glob("testdata/*.json.gz")
	if err != nil || len(files) != 60 {
		t.Fatalf("found %d recordings (%v), want 60", len(files), err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			r := read(t, file)
			d, profile := r.load(t)
			explainer := diagnose.Explainer{Inventory: d, ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
			for _, want := range r.Decisions {
				pending := d.Pending()
				pod := pending[slices.IndexFunc(pending, func(p *v1.Pod) bool { return algorithm.IDOf(p).String() == want.Pod })]
				got, err := d.Cluster.Explain(t.Context(), profile, pod, 0)
				if err != nil {
					t.Fatalf("%s: %v", want.Pod, err)
				}
				compare(t, want, got, slices.Contains(r.Tags, "current"))
				if got.Rejection != nil {
					checkAdvice(t, explainer, pod, got.Rejection.Message)
				}
			}
		})
	}
}

// checkAdvice has changes tried out for a pod, as berth explain does. One that was not undone would show in later decisions.
func checkAdvice(t *testing.T, explainer diagnose.Explainer, pod *v1.Pod, message string) {
	t.Helper()
	if got, err := explainer.Explain(t.Context(), diagnose.Case{Pod: pod}); err != nil || got.Message != message {
		t.Errorf("%s: explain says %q (%v), want %q", pod.Name, got.Message, err, message)
	}
}

func compare(t *testing.T, want decision, e algorithm.Explanation, sameWords bool) {
	t.Helper()
	got := decision{Pod: want.Pod, Scores: map[string]int64{}}
	for _, node := range e.Nodes {
		if len(node.Refusals) == 0 {
			got.Feasible = append(got.Feasible, node.Name)
			got.Scores[node.Name] = node.Total
		}
	}
	if want.Scores == nil {
		got.Scores = nil
	} else {
		got.Scores, want.Scores = behindBest(got.Scores), behindBest(want.Scores)
		if want.Scores[e.Node] != 0 {
			t.Errorf("%s went to %s, which is not among kube-scheduler's best", want.Pod, e.Node)
		}
	}

	// What follows is about preemption and devices.
	want.Message, _, _ = strings.Cut(want.Message, " preemption:")
	want.Message = strings.TrimSuffix(want.Message, " no new claims to deallocate,")
	if strings.HasSuffix(want.Message, ". not found") { // which kube-scheduler puts after a sentence about a claim
		want.Message = strings.TrimSuffix(want.Message, " not found")
	}
	if !sameWords {
		want.Message = ""
	} else if e.Rejection != nil {
		got.Message = e.Rejection.Message
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-kube-scheduler +berth:\n%s", diff)
	}
}

// behindBest removes what is the same for all nodes, which decides nothing.
func behindBest(scores map[string]int64) map[string]int64 {
	best := slices.Max(slices.AppendSeq([]int64{0}, maps.Values(scores)))
	behind := map[string]int64{}
	for node, score := range scores {
		behind[node] = best - score
	}
	return behind
}

func read(t *testing.T, path string) (r recording) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.NewDecoder(text).Decode(&r); err != nil || len(r.Decisions) != 20 {
		t.Fatalf("read %d decisions (%v), want 20", len(r.Decisions), err)
	}
	return r
}

func (r recording) load(t *testing.T) (*inventory.Inventory, *algorithm.Profile) {
	t.Helper()
	d := inventory.New(clock.RealClock{}, nil)
	loader := admission.NewLoader(d)
	summary, err := dump.Read([]string{"-"}, dump.Options{Sink: loader.Add, Stdin: bytes.NewReader(r.Cluster), Namespace: "default"})
	if err != nil {
		t.Fatal(err)
	}
	loader.Close(summary.Coverage)
	p, err := policy.Read("policy", bytes.NewReader(r.Policy))
	if err != nil {
		t.Fatal(err)
	}
	profile, err := factory.NewRegistry().BuildAsWritten(p)
	if err != nil {
		t.Fatal(err)
	}
	return d, profile
}
