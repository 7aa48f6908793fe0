package algorithm_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/fixture"
	"github.com/berth-scheduler/berth/policy"
)

var churnSeeds = flag.Uint64("churn.seeds", 12, "how many seeds TestKeptAnswersEqualFreshOnes tries")

// After each random change, a long-lived cluster must say of every node, and of victims,
// exactly what a new one says that holds the same objects and reuses nothing. The seed
// is the subtest's name, so -run replays a failure.
func TestKeptAnswersEqualFreshOnes(t *testing.T) {
	profiles := churnProfiles(t)
	for seed := range *churnSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			// Few nodes make for clashes; many, for large domains and sets of several words.
			w := newWorld(seed, []int{4, 14, 14, 70}[seed%4])
			probes := make([]*v1.Pod, 6)
			for i := range probes {
				probes[i] = w.withClaims(w.random.Pod(fmt.Sprint("probe-", i)).Priority(int32(i))).UnscheduledSince(w.clock.Now().Add(time.Duration(i) * time.Hour)).Build()
			}
			for step := range 100 {
				change := w.step()
				if w.random.OneIn(4) {
					probes[step%len(probes)] = w.withClaims(w.random.Pod("probe").Priority(3)).Build()
				}
				if step%40 == 39 { // a clone must hold the same, whatever becomes of its original
					original := *w
					w.cluster = w.cluster.Clone()
					original.empty()
				}
				fresh := w.rebuild()
				for _, profile := range profiles {
					pod := fixture.Pick(w.random, probes...)
					got, want := explain(t, w.cluster, profile, pod), explain(t, fresh, profile, pod)
					if !reflect.DeepEqual(got, want) {
						t.Fatalf("after step %d (%s), -fresh +kept:\n%s", step, change, cmp.Diff(want, got))
					}
					if got.Rejection == nil {
						continue
					}
					victims := func(c *algorithm.Cluster) string {
						return describe(c.Preempt(t.Context(), profile, pod, got.Rejection, 7))
					}
					if got, want := victims(w.cluster), victims(fresh); got != want {
						t.Fatalf("after step %d (%s), the victims of %s are %q, want %q", step, change, pod.Name, got, want)
					}
				}
			}
			if left := w.empty(); len(left) > 0 {
				t.Errorf("with every object deleted, the cluster still holds %v", left)
			}
		})
	}
}

func explain(t *testing.T, c *algorithm.Cluster, profile *algorithm.Profile, pod *v1.Pod) algorithm.Explanation {
	t.Helper()
	e, err := c.Explain(t.Context(), profile, pod, 7)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// churnProfiles between them have every built-in rule, and own and CEL rules of each kind.
func churnProfiles(t *testing.T) []*algorithm.Profile {
	t.Helper()
	rules := factory.NewRegistry()
	notCrowded := algorithm.PredicateFunc(func(pod *v1.Pod, n *algorithm.Node) (bool, string, error) {
		return len(n.Pods()) < 2+len(pod.Labels), fmt.Sprint("has ", len(n.Pods())), nil
	})
	for _, err := range []error{
		factory.AddPredicate(rules, "NotCrowded", notCrowded.Reading(func(p *v1.Pod) algorithm.Reads { return algorithm.NodeAndPods(len(p.Labels)) })),
		factory.AddPredicate(rules, "NightShift", nightShift{}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	var profiles []*algorithm.Profile
	for _, text := range []string{`{}`, `{
		"predicates": [
			{"name": "GeneralPredicates"}, {"name": "CheckNodeCondition"}, {"name": "CheckNodeMemoryPressure"},
			{"name": "CheckNodeDiskPressure"}, {"name": "CheckNodePIDPressure"}, {"name": "NotCrowded"}, {"name": "NightShift"},
			{"name": "Zone", "argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}},
			{"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}],
		"priorities": [
			{"name": "MostRequestedPriority", "weight": 2}, {"name": "SelectorSpreadPriority", "weight": 3}, {"name": "EqualPriority", "weight": 1},
			{"name": "NodePreferAvoidPodsPriority", "weight": 1}, {"name": "ResourceLimitsPriority", "weight": 1},
			{"name": "EvenPodsSpreadPriority", "weight": 1}, {"name": "InterPodAffinityPriority", "weight": 1},
			{"name": "Racks", "weight": 2, "argument": {"serviceAntiAffinity": {"label": "rack"}}},
			{"name": "Zones", "weight": 2, "argument": {"serviceAntiAffinity": {"label": "topology.kubernetes.io/zone"}}},
			{"name": "Zoned", "weight": 1, "argument": {"labelPreference": {"label": "topology.kubernetes.io/zone", "presence": true}}},
			{"name": "Curve", "weight": 1, "argument": {"requestedToCapacityRatioArguments": {
				"shape": [{"utilization": 0, "score": 1}, {"utilization": 90, "score": 10}], "resources": [{"name": "cpu"}, {"name": "example.com/gpu", "weight": 3}]}}}]
	}`, `{
		"predicates": [
			{"name": "PodFitsResources"}, {"name": "DaemonSetHeadroom"},
			{"name": "Share", "argument": {"cel": {"when": "has(pod.metadata.labels.tier)",
				"expression": "node.metadata.labels[?'topology.kubernetes.io/zone'] == optional.of('a') || 2 * peers.countIn(node, 'rack') <= peers.count()"}}},
			{"name": "Few", "argument": {"cel": {"expression": "pods('*', 'app=' + pod.metadata.labels.app).countOn(node) < 2 || size(node.spec.taints) > 0"}}},
			{"name": "Calm", "relaxAfter": "1h", "argument": {"cel": {"expression": "node.starting() < 1 && node.free('cpu') >= 2 * pod.request('cpu')"}}}],
		"priorities": [
			{"name": "Tolerated", "weight": 1, "argument": {"cel": {"expression": "50 * size(node.spec.taints.filter(t, pod.spec.tolerations.exists(o, o.key == t.key)))"}}},
			{"name": "Apart", "weight": 1, "argument": {"cel": {"expression": "60 / (1 + siblings.countOn(node)) + 30 * pods('tier').countIn(node, 'rack')"}}},
			{"name": "Roomy", "weight": 1, "argument": {"cel": {"expression": "100 * node.free('memory') / node.allocatable('memory') - peers.count()"}}},
			{"name": "Both", "weight": 1, "argument": {"cel": {"expression": "node.used('pods') + peers.countOn(node)"}}}]
	}`} {
		p, err := policy.Read("policy", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		profile, err := rules.Build(p)
		if err != nil {
			t.Fatal(err)
		}
		profiles = append(profiles, profile)
	}
	return profiles
}

// nightShift closes zone a at odd hours. Its key covers what it took from the clock.
type nightShift struct{}

func (nightShift) Filter(_ context.Context, _ *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	closed := v.Now().Hour()%2 == 1
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			return algorithm.FitsIf(!closed || n.Labels[v1.LabelTopologyZone] != "a")
		},
		Reads: algorithm.NodeObject(closed),
	}, nil
}

// A world is a cluster under churn, with a plain record of what it should hold.
type world struct {
	random  fixture.Random
	clock   *clocktesting.FakePassiveClock
	cluster *algorithm.Cluster
	objects map[string]metav1.Object
	assumed map[string]bool
}

func newWorld(seed uint64, nodes int) *world {
	w := &world{
		random:  fixture.NewRandom(seed, nodes),
		clock:   clocktesting.NewFakePassiveClock(time.Unix(0, 0).UTC()),
		objects: map[string]metav1.Object{},
		assumed: map[string]bool{},
	}
	w.cluster = algorithm.NewCluster(w.clock)
	for i := range nodes {
		w.set(w.random.Node(fmt.Sprint("n", i)).Build())
		w.set(w.pod().On(w.random.NodeName()).Build())
	}
	for range 12 {
		w.set(w.random.Other())
		w.set(w.storage())
		w.set(w.storage())
	}
	return w
}

func keyOf(obj metav1.Object) string {
	return fmt.Sprintf("%T %s/%s", obj, obj.GetNamespace(), obj.GetName())
}

func (w *world) pod() fixture.PodBuilder {
	return w.withClaims(w.random.Pod(fmt.Sprint("p", w.random.IntN(w.random.Nodes))).Priority(w.random.Int32N(3)))
}

func (w *world) withClaims(pod fixture.PodBuilder) fixture.PodBuilder {
	name := fixture.Pick(w.random, "x", "y", "z")
	return fixture.Pick(w.random, pod, pod, pod, pod.In("default").Mounts(name), pod.In("default").Uses(name))
}

// storage returns one of a few objects that pods' claims lead to.
func (w *world) storage() metav1.Object {
	r := w.random
	name := fixture.Pick(r, "x", "y", "z")
	return fixture.Pick[fixture.Object](r,
		fixture.Class("local", fixture.Pick(r, "", fixture.Driver)), fixture.Claim(name, "local", "1Gi"), fixture.BoundClaim(name, name),
		fixture.BoundClaim(name, name).With(func(c *v1.PersistentVolumeClaim) { c.Spec.AccessModes[0] = v1.ReadWriteOncePod }),
		fixture.Volume(name, "local", "1Gi", r.NodeName()+" "+r.NodeName()),
		fixture.Volume(name, "", "1Gi", "").With(func(pv *v1.PersistentVolume) {
			pv.Labels = map[string]string{v1.LabelTopologyZone: fixture.Pick(r, "a", "b")}
		}),
		fixture.CSINode(r.NodeName(), fixture.Driver, r.Int32N(2)), fixture.Budget(name, "app", r.Int32N(2)),
		fixture.GPUs(), fixture.Devices(r.NodeName(), 2), fixture.DeviceClaim(name, 1+r.Int64N(2)),
	).Object()
}

func (w *world) set(obj metav1.Object) string {
	w.cluster.Set(obj)
	w.objects[keyOf(obj)] = obj
	delete(w.assumed, keyOf(obj))
	return "set " + keyOf(obj)
}

func (w *world) keys() []string { return slices.Sorted(maps.Keys(w.objects)) }

// step makes one random change, and describes it.
func (w *world) step() string {
	r := w.random
	key := fixture.Pick(r, w.keys()...)
	existing, isPod := w.objects[key].(*v1.Pod)
	switch action := r.IntN(20); {
	case action < 3:
		return w.set(r.Node(r.NodeName()).Build())
	case action < 7:
		return w.set(w.pod().On(r.NodeName()).Build())
	case action < 9:
		return w.set(fixture.Pick(r, r.Other(), w.storage(), metav1.Object(r.DaemonSet(fixture.Pick(r, "web", "db")))))
	case action < 11:
		pod := w.pod().On(r.NodeName()).Build()
		if w.cluster.Assume(pod, pod.Spec.NodeName) {
			w.objects[keyOf(pod)], w.assumed[keyOf(pod)] = pod, true
		}
		return "assume " + keyOf(pod)
	case action < 14 && isPod:
		pod := existing.DeepCopy()
		fixture.Pick(r,
			func() { pod.DeletionTimestamp = &metav1.Time{} },
			func() { pod.Labels["tier"] = "front" },
			func() { pod.Spec.Containers[0].Resources.Requests = fixture.Resources("cpu=700m") },
			func() { pod.Status.Phase = fixture.Pick(r, v1.PodFailed, v1.PodPending, v1.PodRunning) },
			func() { pod.OwnerReferences = nil },
		)()
		return w.set(pod)
	case action < 17:
		if w.assumed[key] {
			w.cluster.Forget(algorithm.IDOf(existing))
		} else {
			w.cluster.Delete(w.objects[key])
		}
		delete(w.objects, key)
		delete(w.assumed, key)
		return "delete " + key
	case action < 19:
		w.clock.SetTime(w.clock.Now().Add(time.Hour))
		return "an hour passes"
	}
	w.cluster.Sweep()
	return "sweep"
}

// rebuild returns a cluster that has the same objects, in another order, and no history.
func (w *world) rebuild() *algorithm.Cluster {
	fresh, keys := algorithm.NewCluster(w.clock).Exhaustive(), w.keys()
	for _, i := range w.random.Perm(len(keys)) {
		fresh.Set(w.objects[keys[i]])
	}
	return fresh
}

// empty deletes everything, and returns what is left once idle things have been dropped.
func (w *world) empty() map[string]int {
	for _, key := range w.keys() {
		w.cluster.Delete(w.objects[key])
	}
	w.cluster.Sweep()
	w.cluster.Sweep()
	return w.cluster.Footprint()
}
