package engine_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A fakeExtender is an extender with fixed replies.
type fakeExtender struct {
	refuses    string // names of nodes
	scores     map[string]int64
	err        error
	wantsNoPod bool // Wants returns false
	meanwhile  func()
	amend      func(*algorithm.Candidate)

	filtered, scored string // the nodes that it was offered
}

func names(nodes []*v1.Node) string {
	var list []string
	for _, n := range nodes {
		list = append(list, n.Name)
	}
	slices.Sort(list)
	return strings.Join(list, " ")
}

func (a *fakeExtender) Wants(*v1.Pod) bool { return !a.wantsNoPod }

func (a *fakeExtender) Filter(_ context.Context, _ *v1.Pod, nodes []*v1.Node) (map[string]algorithm.Reason, error) {
	a.filtered = names(nodes)
	if a.meanwhile != nil {
		a.meanwhile()
	}
	refusals := map[string]algorithm.Reason{}
	for name := range strings.FieldsSeq(a.refuses) {
		refusals[name] = algorithm.Reason{Text: "not there"}
	}
	return refusals, a.err
}

func (a *fakeExtender) Prioritize(_ context.Context, _ *v1.Pod, nodes []*v1.Node) (map[string]int64, error) {
	a.scored = names(nodes)
	return a.scores, a.err
}

func (a *fakeExtender) Preempt(_ context.Context, _ *v1.Pod, candidates []algorithm.Candidate) ([]algorithm.Candidate, error) {
	kept := slices.DeleteFunc(slices.Clone(candidates), func(c algorithm.Candidate) bool { return strings.Contains(a.refuses, c.Node.Name) })
	if a.amend != nil {
		a.amend(&kept[0])
	}
	return kept, a.err
}

// withExtenders returns a cluster in which the built-in rules refuse d and rank a, b, c, and a way to place a pod in it.
func withExtenders(t *testing.T, extenders ...algorithm.NamedExtender) (*engine.Cluster, func() string) {
	c := Cluster(Node("a").Has("cpu=10"), Node("b").Has("cpu=4"), Node("c").Has("cpu=2"), Node("d").Has("cpu=0"))
	profile := only(predicates.Resources{})
	profile.Priorities = []algorithm.WeightedPriority{{Name: "Least", Weight: 1, Priority: priorities.LeastRequested{}}}
	profile.Extenders = extenders
	return c, func() string {
		placement, err := c.Place(t.Context(), profile, Pod("p").Requests("cpu=1").Build(), 0)
		switch {
		case err != nil:
			return err.Error()
		case placement.Rejection != nil:
			return placement.Rejection.Message
		default:
			return placement.Node
		}
	}
}

func TestExtendersFilterAndScore(t *testing.T) {
	down := errors.New("it is down")
	for name, tc := range map[string]struct {
		extender  fakeExtender
		weight    int64
		ignorable bool
		want      string
	}{
		"a refusal stands": {extender: fakeExtender{refuses: "a"}, want: "b"},
		"refusals are counted": {
			extender: fakeExtender{refuses: "a b c"},
			want:     "0/4 nodes are available: 1 Insufficient cpu, 3 not there.",
		},
		"a low score loses":       {extender: fakeExtender{scores: map[string]int64{"c": 10}}, weight: 1, want: "a"},
		"its weight makes it win": {extender: fakeExtender{scores: map[string]int64{"c": 10}}, weight: 3, want: "c"},
		"a score cannot overflow": {
			extender: fakeExtender{scores: map[string]int64{"c": math.MaxInt64}}, weight: math.MaxInt32, want: "c",
		},
		"a score for a refused node is wasted": {extender: fakeExtender{scores: map[string]int64{"d": 100}}, weight: 1, want: "a"},
		"a failure fails the attempt":          {extender: fakeExtender{err: down}, want: "extender x: it is down"},
		"an ignorable failure changes nothing": {
			extender: fakeExtender{err: down, refuses: "a", scores: map[string]int64{"c": 100}}, weight: 1, ignorable: true, want: "a",
		},
		"an ignorable refusal stands": {extender: fakeExtender{refuses: "a"}, ignorable: true, want: "b"},
		"an unwanted pod is not sent": {extender: fakeExtender{err: down, wantsNoPod: true}, want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			_, place := withExtenders(t, algorithm.NamedExtender{Name: "x", Weight: tc.weight, Ignorable: tc.ignorable, Extender: &tc.extender})
			if got := place(); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestEachExtenderIsOfferedWhatIsLeft(t *testing.T) {
	for refused, want := range map[string][]string{
		"a":     {"a b c", "b c", "b c", "b c"},
		"a b":   {"a b c", "c", "", ""},
		"a b c": {"a b c", "", "", ""},
	} {
		first, second := &fakeExtender{refuses: refused}, &fakeExtender{}
		_, place := withExtenders(t, algorithm.NamedExtender{Weight: 1, Extender: first}, algorithm.NamedExtender{Weight: 1, Extender: second})
		place()
		if diff := cmp.Diff(want, []string{first.filtered, second.filtered, first.scored, second.scored}); diff != "" {
			t.Errorf("with %s refused, the two filters and two scorers got (-want +got):\n%s", refused, diff)
		}
	}
}

func TestChangesDuringACallNeverGiveAWrongNode(t *testing.T) {
	a := &fakeExtender{refuses: "b c"}
	c, place := withExtenders(t, algorithm.NamedExtender{Extender: a})
	a.meanwhile = func() {
		c.Set(Pod("hog").Requests("cpu=10").On("a").Build())
		c.Set(Node("late").Build())
	}
	want := "0/5 nodes are available: 1 node(s) changed while extenders were being asked, 2 Insufficient cpu, 2 not there."
	if got := place(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := place(); got != "late" {
		t.Errorf("the next attempt gives %q, want late", got)
	}
}
