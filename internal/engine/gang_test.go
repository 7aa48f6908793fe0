package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func defaultRules() *algorithm.Profile { return Must(factory.NewRegistry().Build(nil)) }

// placeGang places the objects that are pods without a node.
func placeGang(t testing.TB, objects ...Object) engine.GangPlacement {
	t.Helper()
	profile := defaultRules()
	return Must(Cluster(objects...).PlaceGang(t.Context(), func(*v1.Pod) *algorithm.Profile { return profile }, pendingAmong(objects), 0))
}

func pendingAmong(objects []Object) (pods []*v1.Pod) {
	for _, obj := range objects {
		if pod, ok := obj.Object().(*v1.Pod); ok && pod.Spec.NodeName == "" {
			pods = append(pods, pod)
		}
	}
	return pods
}

func nodesOf(p engine.GangPlacement) string {
	var nodes []string
	for _, m := range p.Members {
		nodes = append(nodes, m.Node)
	}
	slices.Sort(nodes)
	return strings.TrimSpace(strings.Join(nodes, " "))
}

func namesOf(victims []algorithm.AssignedPod) (names []string) {
	for _, victim := range victims {
		names = append(names, victim.Name)
	}
	slices.Sort(names)
	return names
}

func racks(sizes ...int) (nodes []Object) {
	for rack, size := range sizes {
		for i := range size {
			nodes = append(nodes, Node(fmt.Sprintf("%c%d", 'a'+rack, i)).Labels(fmt.Sprintf("rack=%c", 'a'+rack)))
		}
	}
	return nodes
}

func cores(n int) PodBuilder { return Pod("").Requests(fmt.Sprint("cpu=", n)) }

func TestWhereAGangGoes(t *testing.T) {
	member := func(name string, pod PodBuilder) Object { return pod.Named(name).InGang(gang.Kubernetes, "job") }
	inRack := PodGroup("job", 2).With(func(g *schedulingv1beta1.PodGroup) {
		byRack := []schedulingv1beta1.TopologyConstraint{{Key: "rack"}}
		g.Spec.SchedulingConstraints = &schedulingv1beta1.PodGroupSchedulingConstraints{Topology: byRack}
	})
	tasks := Plain(&gang.VolcanoPodGroup{
		ObjectMeta: PodGroup("job", 0).Build().ObjectMeta, Spec: gang.CustomSpec{MinMember: 2, MinTaskMember: map[string]int32{"ps": 1}},
	})
	task := func(name, task string, size int) Object {
		return cores(size).Named(name).InGang(gang.Volcano, "job").Annotation(gang.VolcanoTask, task)
	}
	for name, tc := range map[string]struct {
		objects []Object
		want    string
	}{
		"the tightest rack":  {append(racks(4, 1, 2, 3), inRack, member("p", cores(4)), member("q", cores(4))), "c0 c1"},
		"no rack is enough":  {append(racks(1, 1), inRack, member("p", cores(4)), member("q", cores(4))), ""},
		"no node has a rack": {[]Object{Node("a"), inRack, member("p", cores(1)), member("q", cores(1))}, ""},
		"the rack of its bound pod": {
			append(racks(1, 2), inRack, member("p", cores(4).On("b0")), member("q", cores(4))), "b1",
		},
		"more than the minimum, as far as they fit": {
			append(racks(2), PodGroup("job", 1), member("p", cores(4)), member("q", cores(4)), member("r", cores(4))), "a0 a1",
		},
		"pods that fit only if they are packed": {
			[]Object{
				Node("large").Has("cpu=8"), Node("small"), PodGroup("job", 4),
				member("p", cores(4)), member("q", cores(3)), member("r", cores(3)), member("s", cores(2)),
			}, "large large large small",
		},
		"a pod that follows a later one": {
			[]Object{
				Node("a"), PodGroup("job", 2),
				member("p", cores(2).Near(Required, Term(v1.LabelHostname, "role=lead"))), member("q", cores(1).Labels("role=lead")),
			}, "a a",
		},
		"enough pods, but not of each task": {append(racks(2), tasks, task("p", "worker", 4), task("q", "worker", 4), task("r", "ps", 5)), ""},
		"a replacement, when the others have finished": {
			append(racks(2), PodGroup("job", 4), member("p", cores(4).On("a0")), member("q", cores(4))), "a1",
		},
	} {
		if got := placeGang(t, tc.objects...); nodesOf(got) != tc.want {
			t.Errorf("%s: got %q, want %q (%+v)", name, nodesOf(got), tc.want, got.Rejection)
		}
	}
}

func TestPodsThatAreAlikeArePlacedExactlyIfARackHasRoom(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		size, each := 1+rng.IntN(6), 1+rng.IntN(3)
		objects, room := racks(3, 3, 3), map[byte]int{}
		for _, obj := range racks(3, 3, 3) {
			node, used := obj.Object().GetName(), rng.IntN(5)
			objects, room[node[0]] = append(objects, cores(used).Named(node).On(node)), room[node[0]]+(4-used)/each
		}
		got := placeGang(t, append(objects, Gang(gang.Coscheduling, "job", size, "rack", cores(each))...)...)
		most := max(room['a'], room['b'], room['c'])
		if got.Fit != min(most, size) || (got.Rejection == nil) != (most >= size) {
			t.Errorf("seed %d: %d of %d fit, with room for %d: %+v", seed, got.Fit, size, most, got.Rejection)
		}
	}
}

func TestAGangEvictsNoMoreThanItNeeds(t *testing.T) {
	got := placeGang(t, append(Gang(gang.Kubernetes, "job", 2, "", cores(2).Priority(9)),
		Node("a").Has("cpu=2"), cores(2).Named("cheap").On("a"), Node("b"), cores(4).Named("large").Priority(1).On("b"))...)
	if diff := cmp.Diff([]string{"large"}, namesOf(got.Preemption.Victims)); diff != "" || !slices.Equal(got.Nominations, []string{"b", "b"}) {
		t.Errorf("the nominations are %v, and the victims:\n%s", got.Nominations, diff)
	}
}

func TestAVictimTakesItsGangWithIt(t *testing.T) {
	running := func(dialect gang.Dialect, pod PodBuilder, nodes ...string) []Object {
		objects := Gang(dialect, "old", len(nodes), "", pod)
		for i, node := range nodes {
			objects[i+1] = objects[i+1].(PodBuilder).On(node)
		}
		return append(objects, Node("a"), Node("b"))
	}
	all := PodGroup("old", 1).With(func(g *schedulingv1beta1.PodGroup) {
		g.Spec.DisruptionMode = &schedulingv1beta1.DisruptionMode{All: &schedulingv1beta1.AllDisruptionMode{}}
	})
	half := cores(2).Named("half")
	for name, tc := range map[string]struct {
		objects []Object
		victims int
	}{
		"the whole gang goes":               {running(gang.Volcano, cores(4), "a", "b"), 2},
		"unless its PodGroup says not":      {running(gang.Kubernetes, cores(4), "a", "b"), 1},
		"or even if enough would be left":   {append(running(gang.Kubernetes, cores(4), "a", "b"), all), 2},
		"a single pod is cheaper":           {append(running(gang.Volcano, cores(4), "a", "b"), Node("c"), cores(4).Named("one").On("c")), 1},
		"the room of its fellows is enough": {append(running(gang.Volcano, cores(2), "c", "c")[:3], Node("c").Has("cpu=6"), half.On("c")), 2},
	} {
		c, profile, pod := Cluster(tc.objects...), defaultRules(), cores(4).Named("urgent").Priority(9).Build()
		rejection := Must(c.Place(t.Context(), profile, pod, 0)).Rejection
		got := namesOf(Must(c.Preempt(t.Context(), profile, pod, rejection, 0)).Victims)
		if len(got) != tc.victims || slices.Contains(got, "half") {
			t.Errorf("%s: the victims are %v", name, got)
		}
	}
}

func TestPodsBeyondTheMinimumPreemptOneAtATime(t *testing.T) {
	member := cores(4).Priority(9).InGang(gang.Kubernetes, "job")
	got := placeGang(t, PodGroup("job", 1), Node("a"), Node("b"), Node("c"), member.Named("first").On("a"),
		cores(4).Named("low").On("b"), cores(4).Named("higher").Priority(1).On("c"), member.Named("second"), member.Named("third"))
	if victims := namesOf(got.Preemption.Victims); !slices.Equal(victims, []string{"low"}) || strings.Join(got.Nominations, "") != "b" {
		t.Errorf("the victims are %v, and the nominations %q", victims, got.Nominations)
	}
}

func TestAGangThatIsBeingEvictedTakesNoSingleReplacement(t *testing.T) {
	member, profile := cores(4).InGang(gang.Kubernetes, "job"), defaultRules()
	c := Cluster(PodGroup("job", 2), Node("a"), Node("b"), member.Named("last").On("a"))
	c.MarkPreempted(algorithm.IDOf(member.Named("last").Build()), true)
	got := Must(c.PlaceGang(t.Context(), func(*v1.Pod) *algorithm.Profile { return profile }, []*v1.Pod{member.Named("new").Build()}, 0))
	if !got.LacksPods {
		t.Errorf("the replacement goes to %q", nodesOf(got))
	}
}

func TestNoRoomIsKeptBehindAGangThatWaitsForAReplacement(t *testing.T) {
	old := cores(4).With(func(p *v1.Pod) { p.CreationTimestamp = metav1.NewTime(time.Now().Add(-time.Hour)) })
	newer := cores(4).Named("newer").InGang(gang.Kubernetes, "other").On("a").With(func(p *v1.Pod) {
		p.Spec.RestartPolicy, p.Status.StartTime = v1.RestartPolicyNever, new(metav1.Now())
	})
	for minimum, isKept := range map[int32]bool{1: true, 2: false} {
		got := placeGang(t, append(Gang(gang.Kubernetes, "job", 2, "", old), Node("a"), Node("b"), PodGroup("other", minimum), newer)...)
		if (got.Nominations != nil) != isKept {
			t.Errorf("beside a gang that needs %d and has 1, the nominations are %q", minimum, got.Nominations)
		}
	}
}
