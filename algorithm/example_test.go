package algorithm_test

import (
	"context"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
)

// twoNodes returns a cluster with the node "small" in rack 1, and "large" in rack 2.
func twoNodes() *algorithm.Cluster {
	cluster := algorithm.NewCluster(clock.RealClock{})
	for _, node := range []struct{ name, rack, cpu string }{{"small", "1", "2"}, {"large", "2", "8"}} {
		cluster.Set(&v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.name, Labels: map[string]string{"rack": node.rack}},
			Status:     v1.NodeStatus{Allocatable: v1.ResourceList{"cpu": resource.MustParse(node.cpu), "pods": resource.MustParse("110")}},
		})
	}
	return cluster
}

func webPod(name, cpu string) *v1.Pod {
	requests := v1.ResourceList{"cpu": resource.MustParse(cpu)}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": "web"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: requests}}}},
	}
}

// placeAll prints where each pod goes, or why it cannot.
func placeAll(cluster *algorithm.Cluster, profile *algorithm.Profile, pods ...*v1.Pod) {
	for _, pod := range pods {
		placement, err := cluster.Place(context.Background(), profile, pod, 0)
		switch {
		case err != nil:
			log.Fatal(err)
		case placement.Rejection != nil:
			fmt.Println(pod.Name+":", placement.Rejection.Message)
		default:
			fmt.Println(pod.Name+":", placement.Node)
			cluster.Assume(pod, placement.Node)
		}
	}
}

// The built-in rules are plain values, so a profile can be put together without a Policy.
func ExampleCluster_Place() {
	profile := &algorithm.Profile{
		Predicates: []algorithm.NamedPredicate{{Name: "Fits", Predicate: predicates.Resources{}}},
		Priorities: []algorithm.WeightedPriority{{Name: "Pack", Weight: 1, Priority: priorities.MostRequested{}}},
	}
	placeAll(twoNodes(), profile, webPod("a", "2"), webPod("b", "6"), webPod("c", "3"))
	// Output:
	// a: small
	// b: large
	// c: 0/2 nodes are available: 2 Insufficient cpu.
}

func ExampleCluster_Explain() {
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Fits", Predicate: predicates.Resources{}}}}
	explanation, err := twoNodes().Explain(context.Background(), profile, webPod("a", "3"), 0)
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range explanation.Nodes {
		for _, refusal := range node.Refusals {
			fmt.Printf("%s: %s (%s)\n", node.Name, refusal.Text, refusal.Detail)
		}
	}
	// Output: small: Insufficient cpu (needs 3, 2 free)
}

// The rule reads only the node's labels, and nothing of the pod, so all pods share one key.
func ExamplePredicateFunc_Reading() {
	inFirstRack := algorithm.PredicateFunc(func(_ *v1.Pod, node *algorithm.Node) (bool, string, error) {
		return node.Labels["rack"] == "1", "node(s) were in another rack", nil
	})
	rule := inFirstRack.Reading(func(*v1.Pod) algorithm.Reads { return algorithm.NodeObject(struct{}{}) })

	placeAll(twoNodes(), &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "FirstRack", Predicate: rule}}}, webPod("a", "1"))
	// Output: a: small
}

// onePerRack keeps the pods of a workload in different racks.
type onePerRack struct{}

func (onePerRack) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	racks := v.Tally(algorithm.ByLabel("rack"))
	racks.Add(v.Peers(p), 1, v.All())
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			peers, _ := racks.At(n)
			return algorithm.FitsIf(peers == 0)
		},
		Reads: algorithm.PerDomain(racks),
	}, nil
}

// A rule that counts pods by domain is run once for each rack, rather than for each node.
func ExamplePerDomain() {
	profile := &algorithm.Profile{
		Predicates: []algorithm.NamedPredicate{{Name: "OnePerRack", Predicate: onePerRack{}}},
		Priorities: []algorithm.WeightedPriority{{Name: "Spread", Weight: 1, Priority: priorities.LeastRequested{}}},
	}
	placeAll(twoNodes(), profile, webPod("a", "1"), webPod("b", "1"), webPod("c", "1"))
	// Output:
	// a: large
	// b: small
	// c: 0/2 nodes are available: 2 node(s) didn't pass OnePerRack.
}
