package scheduler

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestSimulationFollowsTheQueueAndRetriesAfterPlacements(t *testing.T) {
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
		{Name: "Resources", Predicate: predicates.Resources{}}, {Name: "Affinity", Predicate: predicates.PodAffinity{}},
	}}
	var pods []*v1.Pod
	for _, pod := range []PodBuilder{
		whole("first"),
		Pod("follower").Near(Required, Term(v1.LabelHostname, "app=db")),
		Pod("db").Labels("app=db"),
		Pod("leaving").Terminating(),
		whole("urgent").Priority(1),
	} {
		pods = append(pods, pod.Build())
	}
	placed, pending := Simulation{Cluster: Cluster(Node("a")), ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}.Run(t.Context(), pods)

	var got []string
	for _, o := range append(placed, pending...) {
		got = append(got, o.Pod.Name+": "+o.Node+o.Message)
	}
	equal(t, "outcomes", got, []string{
		"urgent: a", "db: a", "follower: a",
		"first: 0/1 nodes are available: 1 Insufficient cpu.", "leaving: skip schedule deleting pod: default/leaving",
	})
}

func TestVictimsOnTheirWayOutAreListedByNameWhateverTheirOrderInTheInput(t *testing.T) {
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Resources", Predicate: predicates.Resources{}}}}
	victim := Pod("").Requests("cpu=2").On("a").Terminating().With(func(p *v1.Pod) {
		p.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonPreemptionByScheduler}}
	})
	urgent := whole("urgent").Priority(1).With(func(p *v1.Pod) { p.Status.NominatedNodeName = "a" })
	simulation := Simulation{Cluster: Cluster(Node("a"), victim.Named("y"), victim.Named("x")), ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
	placed, _ := simulation.Run(t.Context(), []*v1.Pod{urgent.Build()})

	var got []string
	for _, o := range placed {
		for _, v := range o.Victims {
			got = append(got, v.Name)
		}
	}
	equal(t, "victims", got, []string{"x", "y"})
}
