package engine_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func defaults(t *testing.T) *algorithm.Profile {
	t.Helper()
	profile, err := factory.NewRegistry().Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func preempt(t *testing.T, c *engine.Cluster, profile *algorithm.Profile, pod PodBuilder) string {
	return describe(c.Preempt(t.Context(), profile, pod.Build(), &algorithm.Rejection{}, 0))
}

// describe returns "node: victims", "wait", "nobody" or an error's text.
func describe(p algorithm.Preemption, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case p.Wait:
		return "wait"
	case p.Node == "":
		return "nobody"
	default:
		words := []string{p.Node + ":"}
		for _, victim := range p.Victims {
			words = append(words, victim.Name)
		}
		return strings.Join(words, " ")
	}
}

// running returns a pod on the node that its name starts with.
func running(name string, priority int32, cpu int) PodBuilder {
	return Pod(name).On(name[:1]).Priority(priority).Requests(fmt.Sprint("cpu=", cpu))
}

func urgent(cpu int) PodBuilder { return Pod("urgent").Priority(10).Requests(fmt.Sprint("cpu=", cpu)) }

func TestVictimsAreTheLeastThatWillDo(t *testing.T) {
	of := func(objects ...Object) []Object { return objects }
	since := func(p PodBuilder, second int64) PodBuilder {
		return p.With(func(p *v1.Pod) { p.Status.StartTime = &metav1.Time{Time: time.Unix(second, 0)} })
	}
	preempted := func(p PodBuilder) PodBuilder {
		return p.Terminating().With(func(p *v1.Pod) {
			p.Status.Conditions = []v1.PodCondition{
				{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonPreemptionByScheduler},
			}
		})
	}
	once := BoundClaim("c", "v").With(func(c *v1.PersistentVolumeClaim) { c.Spec.AccessModes[0] = v1.ReadWriteOncePod })
	for name, tc := range map[string]struct {
		pod     PodBuilder
		objects []Object
		want    string
	}{
		"equals are safe":             {urgent(4), of(running("a1", 10, 4), running("b1", 11, 4)), "nobody"},
		"the important are spared":    {urgent(2), of(running("a1", 1, 2), running("a2", 2, 2), running("b1", 10, 4)), "a: a1"},
		"the lowest top priority":     {urgent(4), of(running("a1", 2, 4), running("b1", 1, 2), running("b2", 1, 2)), "b: b1 b2"},
		"then fewer, even below zero": {urgent(4), of(running("a1", -5, 4), running("b1", -5, 2), running("b2", -9, 2)), "a: a1"},
		"then the latest to start":    {urgent(4), of(since(running("a1", 1, 4), 1), since(running("b1", 1, 4), 2)), "b: b1"},
		"a budget counts each victim": {
			urgent(4),
			of(Budget("db", "app=db", 1), running("a1", 1, 2).Labels("app=db"), running("a2", 1, 2).Labels("app=db"), running("b1", 9, 4)),
			"b: b1",
		},
		"a budget spares first": {
			urgent(2), of(Budget("db", "app=db", 0), running("a1", 1, 2).Labels("app=db"), running("a2", 2, 2), running("b1", 10, 4)), "a: a2",
		},
		"a budget is no guarantee": {
			urgent(4), of(Budget("db", "app=db", 0), running("a1", 1, 4).Labels("app=db"), running("b1", 10, 4)), "a: a1",
		},
		"a budget can cover all pods": {urgent(4), of(Budget("all", "", 0), running("a1", 1, 4), running("b1", 2, 4).In("other")), "b: b1"},
		"and those without labels": {
			urgent(4), of(Budget("rest", "!spare", 0), running("a1", 1, 4), running("b1", 2, 4).Labels("spare=yes")), "b: b1",
		},
		"not where it cannot go": {urgent(4), of(Node("a").Cordoned(), running("a1", 1, 4), running("b1", 2, 4)), "b: b1"},
		"a pod that it avoids": {
			urgent(1).Avoids(Required, Term(v1.LabelHostname, "app=db")),
			of(running("a1", 1, 1), running("a2", 2, 1).Labels("app=db"), running("b1", 10, 4)), "a: a2",
		},
		"never a pod that it needs": {
			urgent(4).Near(Required, Term(v1.LabelHostname, "app=db")), of(running("a1", 1, 4).Labels("app=db")), "nobody",
		},
		"the holder of its claim": {
			urgent(1).Mounts("c"), of(once, Volume("v", "", "1Gi", ""), running("a1", 1, 1), running("b1", 2, 1).Mounts("c")), "b: b1",
		},
		"those that are going anyway": {urgent(2), of(preempted(running("a1", 5, 2)), running("a2", 1, 2), running("b1", 0, 4)), "a: a1"},
		"not if it says never": {
			urgent(4).With(func(p *v1.Pod) { p.Spec.PreemptionPolicy = new(v1.PreemptNever) }), of(running("a1", 1, 4), running("b1", 1, 4)), "wait",
		},
		"not if room has come free": {urgent(4), of(running("a1", 1, 4)), "wait"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := preempt(t, Cluster(append(of(Node("a"), Node("b")), tc.objects...)...), defaults(t), tc.pod); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestBackToBackPreemptorsDoNotShareOneBudget(t *testing.T) {
	db := func(name string) PodBuilder { return running(name, 1, 4).Labels("app=db") }
	c := Cluster(Node("a"), Node("b"), Node("c"), Budget("db", "app=db", 1), db("a1"), db("b1"), running("c1", 5, 4))
	c.Nominate(urgent(4).Named("first").Build(), "a")
	c.MarkPreempted(algorithm.IDOf(db("a1").Build()), true)
	got := []string{preempt(t, c, defaults(t), urgent(4).Named("first")), preempt(t, c, defaults(t), urgent(4))}
	c.Set(Budget("db", "app=db", 1).Build())
	if diff := cmp.Diff([]string{"wait", "c: c1", "b: b1"}, append(got, preempt(t, c, defaults(t), urgent(4)))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestARuleThatChangesItsMindEvictsNobody(t *testing.T) {
	calls := 0
	fickle := algorithm.PredicateFunc(func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) {
		calls++
		return len(n.Pods()) < 9 && calls > 2, "", nil
	})
	if got := preempt(t, Cluster(Node("a"), running("a1", 1, 1)), only(fickle), urgent(1)); got != "nobody" || calls < 4 {
		t.Errorf("got %q after %d calls, want nobody after the recheck's", got, calls)
	}
}

func TestExtendersCanNarrowAPreemptionButNotSpoilIt(t *testing.T) {
	for name, tc := range map[string]struct {
		extender  fakeExtender
		ignorable bool
		want      string
	}{
		"it refuses the best node":   {extender: fakeExtender{refuses: "a"}, want: "b: b1"},
		"it refuses all":             {extender: fakeExtender{refuses: "a b"}, want: "nobody"},
		"it fails":                   {extender: fakeExtender{err: errors.New("down")}, want: "extender x: down"},
		"it fails, and is ignorable": {extender: fakeExtender{err: errors.New("down")}, ignorable: true, want: "a: a1 a2"},
		"it leaves too few victims": {
			extender: fakeExtender{refuses: "b", amend: func(c *algorithm.Candidate) { c.Victims = c.Victims[1:] }}, want: "nobody",
		},
		"it adds one of high priority": {
			extender: fakeExtender{refuses: "b", amend: func(c *algorithm.Candidate) { c.Victims = append(c.Victims, c.Spared...) }}, want: "nobody",
		},
	} {
		t.Run(name, func(t *testing.T) {
			profile := defaults(t)
			profile.Extenders = []algorithm.NamedExtender{{Name: "x", Ignorable: tc.ignorable, Extender: &tc.extender}}
			c := Cluster(Node("a"), Node("b"), running("a1", 1, 2), running("a2", 1, 2), running("a3", 10, 0), running("b1", 2, 4))
			if got := preempt(t, c, profile, urgent(4)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestOnlyAPodOfHigherPriorityCanTakeANomineesRoom(t *testing.T) {
	nominee := urgent(3).Labels("app=db").Avoids(Required, Term(v1.LabelHostname, "app=web"))
	for want, pod := range map[string]PodBuilder{
		"Insufficient cpu":                  urgent(2).Named("equal"),
		"existing pods anti-affinity rules": Pod("p").Labels("app=web"),
		"didn't match pod affinity rules":   Pod("p").Near(Required, Term(v1.LabelHostname, "app=db")),
		"placed beside it":                  Pod("p").Requests("cpu=1"),
		"placed in its place":               urgent(4).Named("better").Priority(11),
		"placed itself":                     nominee,
	} {
		c := Cluster(Node("a"))
		c.Nominate(nominee.Build(), "a")
		if got := place(t, c, defaults(t), pod); !strings.Contains(got, want) && (got != "a" || !strings.HasPrefix(want, "placed")) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Whatever the rules, the victims must be enough and each must be needed. A cluster without
// history must choose the same ones, and choosing must leave the cluster unchanged.
func TestPreemptionsOnRandomClustersAreExactlyEnough(t *testing.T) {
	profiles, outcomes := churnProfiles(t), 0
	for seed := range 10 * *churnSeeds {
		w, profile := newWorld(seed, 4), profiles[seed%2]
		for i := range 16 {
			w.set(w.random.Pod(fmt.Sprint("filler-", i)).Priority(w.random.Int32N(4)).On(w.random.NodeName()).Build())
		}
		for range 8 {
			w.step()
			outcomes += w.checkPreemption(t, seed, profile)
		}
	}
	if outcomes < 50 {
		t.Errorf("only %d outcomes were checked", outcomes)
	}
}

// checkPreemption chooses victims for a random pod, and returns how many sets of evictions it has tried.
func (w *world) checkPreemption(t *testing.T, seed uint64, profile *algorithm.Profile) (outcomes int) {
	t.Helper()
	pod := w.withClaims(w.random.Pod("urgent")).Priority(3).Build()
	fresh := w.rebuild()
	got, err1 := w.cluster.Preempt(t.Context(), profile, pod, &algorithm.Rejection{}, 1)
	want, err2 := fresh.Preempt(t.Context(), profile, pod, &algorithm.Rejection{}, 1)
	victims := victimIDs(got)
	if err := errors.Join(err1, err2); err != nil || !slices.Equal(victims, victimIDs(want)) {
		t.Fatalf("seed %d: the victims are %v, and %v afresh (%v)", seed, victims, victimIDs(want), err)
	}
	if !reflect.DeepEqual(explain(t, w.cluster, profile, pod), explain(t, w.rebuild(), profile, pod)) {
		t.Fatalf("seed %d: choosing the victims %v changed the cluster", seed, victims)
	}
	if got.Node == "" {
		return 0
	}
	for spared := -1; spared < len(victims); spared++ { // at -1, all are evicted
		after := w.rebuild()
		for i, id := range victims {
			if i != spared {
				after.Delete(Pod(id.Name).In(id.Namespace).Build())
			}
		}
		fits := filterOffer(t, after, profile, engine.Offer{Pod: pod, Nodes: []string{got.Node}}).Passed != nil
		if fits != (spared < 0) {
			t.Fatalf("seed %d: with victim %d of %v spared, fits = %t", seed, spared, victims, fits)
		}
		outcomes++
	}
	return outcomes
}

func victimIDs(p algorithm.Preemption) (ids []algorithm.PodID) {
	for _, victim := range p.Victims {
		ids = append(ids, victim.PodID)
	}
	return ids
}

func TestRoomThatComesFreeWhileAnExtenderIsAskedSparesTheVictims(t *testing.T) {
	for gone, want := range map[string]string{"none": "a: a1 a2", "a2": "wait", "b1": "wait"} {
		c := Cluster(Node("a"), Node("b"), Node("c"), running("a1", 1, 2), running("a2", 1, 2), running("b1", 10, 4))
		a := &fakeExtender{refuses: "c"}
		a.amend = func(*algorithm.Candidate) { c.Delete(Pod(gone).Build()) }
		profile := defaults(t)
		profile.Extenders = []algorithm.NamedExtender{{Extender: a}}
		placement, err1 := c.Place(t.Context(), profile, urgent(4).Build(), 0)
		p, err2 := c.Preempt(t.Context(), profile, urgent(4).Build(), placement.Rejection, 0)
		if got := describe(p, errors.Join(err1, err2)); got != want {
			t.Errorf("with %s gone: got %q, want %q", gone, got, want)
		}
	}
}

func TestANomineeWhoseLastVictimHasJustGoneKeepsItsNomination(t *testing.T) {
	c := Cluster(Node("a"))
	c.Nominate(urgent(4).Build(), "a")
	if got := preempt(t, c, defaults(t), urgent(4)); got != "wait" {
		t.Errorf("got %q, want wait", got)
	}
}

// The limit on volumes reads the pods of b alone, and seeds decide which node is tried first.
func TestRuleThatReadsPodsOnOnlySomeNodesAffectsTheVictims(t *testing.T) {
	attached := func(name string) Object {
		return Volume(name, "", "1Gi", "").With(func(pv *v1.PersistentVolume) {
			pv.Spec.NodeAffinity, pv.Spec.CSI = nil, &v1.CSIPersistentVolumeSource{Driver: "d", VolumeHandle: name}
		})
	}
	c := Cluster(Node("a"), Node("b"), CSINode("b", "d", 1), attached("v1"), attached("v2"), BoundClaim("c1", "v1"), BoundClaim("c2", "v2"),
		running("a1", 5, 4), running("b1", 2, 2).Mounts("c1"), running("b2", 1, 2))
	for seed := range uint64(20) {
		if got := describe(c.Preempt(t.Context(), defaults(t), urgent(2).Mounts("c2").Build(), &algorithm.Rejection{}, seed)); got != "b: b1" {
			t.Errorf("seed %d: got %q, want the pod that holds the volume", seed, got)
		}
	}
}

func TestPassingOverProtectedNodesChangesNoVictim(t *testing.T) {
	profile := defaults(t)
	profile.Preemption.MinCandidates = 2
	for seed := range uint64(200) {
		r := NewRandom(seed, 12)
		var objects []Object
		for i := range r.Nodes {
			node := fmt.Sprint("n", i)
			objects = append(objects, Node(node), Budget(node, "app="+node, Pick[int32](r, 0, 0, 0, 0, 0, 1)))
			for j := range 2 {
				pod := Pod(fmt.Sprint(node, "-", j)).Labels("app=" + r.NodeName()).Priority(r.Int32N(3)).Requests(Pick(r, "cpu=1", "cpu=2"))
				objects = append(objects, pod.On(node).With(func(p *v1.Pod) { p.Status.StartTime = new(metav1.Unix(r.Int64N(3), 0)) }))
			}
		}
		urgent := Pod("urgent").Priority(5).Requests("cpu=3").Build()
		victims := func(c *engine.Cluster) string {
			return describe(c.Preempt(t.Context(), profile, urgent, &algorithm.Rejection{}, seed))
		}
		want := victims(Cluster(objects...).Exhaustive())
		if got := victims(Cluster(objects...)); got != want {
			t.Errorf("seed %d: the victims are %q, want %q", seed, got, want)
		}
	}
}
