package scheduler

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// offline returns the store, and "pod: message" for each pod that is left.
func offline(t *testing.T, cluster *engine.Cluster, builders ...PodBuilder) (*Bindings, []string) {
	t.Helper()
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
		{Name: "Resources", Predicate: predicates.Resources{}}, {Name: "Affinity", Predicate: predicates.PodAffinity{}},
	}}
	var pods []*v1.Pod
	for _, pod := range builders {
		pods = append(pods, pod.Build())
	}
	store := &Bindings{Cluster: cluster}
	o := Offline{Cluster: cluster, ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }, Clock: clock.RealClock{}, Store: store}
	var left []string
	for _, p := range o.Run(t.Context(), pods) {
		left = append(left, p.Pod.Name+": "+p.Message)
	}
	return store, left
}

func nominatedTo(node string) func(*v1.Pod) {
	return func(p *v1.Pod) { p.Status.NominatedNodeName = node }
}

func TestOfflineFollowsTheQueueAndRetriesAfterPlacements(t *testing.T) {
	store, left := offline(t, Cluster(Node("a")),
		whole("first"),
		Pod("follower").Near(Required, Term(v1.LabelHostname, "app=db")),
		Pod("db").Labels("app=db"),
		Pod("leaving").Terminating(),
		whole("urgent").Priority(1))
	equal(t, "bound", store.Bound, []string{"urgent: a", "db: a", "follower: a"})
	equal(t, "left", left, []string{
		"first: 0/1 nodes are available: 1 Insufficient cpu.", "leaving: skip schedule deleting pod: default/leaving",
	})
}

func TestVictimsOnTheirWayOutAreListedByNameWhateverTheirOrderInTheInput(t *testing.T) {
	victim := Pod("").Requests("cpu=2").On("a").Terminating().With(func(p *v1.Pod) {
		p.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonPreemptionByScheduler}}
	})
	store, _ := offline(t, Cluster(Node("a"), victim.Named("y"), victim.Named("x")), whole("urgent").Priority(1).With(nominatedTo("a")))
	equal(t, "victims", store.Evicted, []string{"x", "y"})
	equal(t, "bound", store.Bound, []string{"urgent: a"})
}

func TestOfflineClearsTheNominationsThatAPreemptionDisplaces(t *testing.T) {
	neverPreempts := func(p *v1.Pod) { p.Spec.PreemptionPolicy = new(v1.PreemptNever) }
	cluster := Cluster(Node("a"), whole("low").On("a"))
	store, _ := offline(t, cluster,
		whole("nominee").Priority(1).With(nominatedTo("a")).With(neverPreempts),
		Pod("urgent").Requests("cpu=3").Priority(2),
		Pod("small").Requests("cpu=1"))
	equal(t, "bound", store.Bound, []string{"urgent: a", "small: a"})
}

func TestTwoPreemptorsCanShareANode(t *testing.T) {
	half := Pod("").Requests("cpu=2")
	cluster := Cluster(Node("a"), half.Named("x").On("a"), half.Named("y").On("a"))
	store, _ := offline(t, cluster, half.Named("p").Priority(1), half.Named("q").Priority(1))
	equal(t, "victims", store.Evicted, []string{"y", "x"})
	equal(t, "bound", len(store.Bound), 2)
}
