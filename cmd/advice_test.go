package cmd_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// Each of the usual seeds is known to give suggestions. In some later clusters no small change helps any pod.
const usualAdviceSeeds = 3

var adviceSeeds = flag.Uint64("advice.seeds", usualAdviceSeeds, "how many seeds TestAdviceHoldsOnARealServer tries")

func TestAdviceHoldsOnARealServer(t *testing.T) {
	t.Parallel()
	c := startWithNamespaces(t)
	var tried, followed, filled int
	for seed := range *adviceSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := NewRandom(seed, 5)
			pods := populate(t, c, r, 24)
			suggestions := suggestionsGetPodsBound(t, c, pods)
			if suggestions == 0 && seed < usualAdviceSeeds {
				t.Error("there was no suggestion to follow")
			}
			tried++
			followed += suggestions
			for i := range 3 {
				t.Run(fmt.Sprint("capacity ", i), func(t *testing.T) { filled += capacityIsWhatGetsBound(t, c, r) })
			}
		})
	}
	t.Logf("followed %d suggestions, and bound %d replicas", followed, filled)
	if filled < tried {
		t.Errorf("%d clusters had room for too few replicas to test capacity", tried)
	}
	if followed < tried {
		t.Errorf("%d clusters gave too few suggestions to test them", tried)
	}
}

// Each suggestion is followed under a scheduler of its own, which cannot be behind on the last one's pod or node.
func suggestionsGetPodsBound(t *testing.T, c *testcluster.Cluster, pods []PodBuilder) (followed int) {
	for _, pod := range pods {
		c.Create(t, pod)
	}
	explanations := decode[answer](t, berth(t, "explain", "-o", "json", "--kubeconfig", c.Kubeconfig)).Pods
	stored := Must(c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})).Items
	for _, pod := range pods {
		c.Delete(t, pod)
	}
	for _, e := range explanations {
		pod := stored[slices.IndexFunc(stored, func(p v1.Pod) bool { return p.Namespace+"/"+p.Name == e.Pod })]
		for _, s := range e.Suggestions {
			followed++
			t.Run(pod.Name+": "+strings.Join(s.Changes, ", "), func(t *testing.T) { follow(t, c, pod, s) })
		}
	}
	return followed
}

func follow(t *testing.T, c *testcluster.Cluster, pod v1.Pod, s diagnose.Suggestion) {
	nodes := c.Client.CoreV1().Nodes()
	for _, p := range s.Patches {
		if p.Kind == "Pod" {
			text := Must(strategicpatch.StrategicMergePatch(Must(json.Marshal(pod)), p.Patch, pod))
			pod = v1.Pod{}
			if json.Unmarshal(text, &pod) != nil {
				t.Fatalf("the patch gives %s", text)
			}
			continue
		}
		before := Must(nodes.Get(t.Context(), p.Name, metav1.GetOptions{}))
		Must(nodes.Patch(t.Context(), p.Name, types.StrategicMergePatchType, p.Patch, metav1.PatchOptions{}))
		before.ResourceVersion = ""
		defer func() { Must(nodes.Update(t.Context(), before, metav1.UpdateOptions{})) }()
	}
	pod.ResourceVersion = ""
	c.Create(t, Plain(&pod))
	best := bestNodes(t, c, pod)
	if !slices.Contains(best, s.Node) {
		t.Errorf("the suggestion names the node %q, but the best are %v", s.Node, best)
	}
	startSchedule(t, c, "--leader-elect=false")
	var decision string
	testcluster.Eventually(t, "a decision", func() bool {
		decision = testcluster.Fate(Must(c.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})))
		return decision != ""
	})
	if !slices.Contains(best, decision) {
		t.Errorf("the pod's decision is %q, want it bound to one of %v", decision, best)
	}
}

// bestNodes returns the nodes that tie for the top score of a pending pod. A scheduler may choose any of them.
func bestNodes(t *testing.T, c *testcluster.Cluster, pod v1.Pod) (names []string) {
	e := decode[answer](t, berth(t, "explain", pod.Name, "-n", pod.Namespace, "-o", "json", "--kubeconfig", c.Kubeconfig)).Pods[0]
	chosen := slices.IndexFunc(e.Nodes, func(n diagnose.Node) bool { return n.Name == e.Node })
	if chosen < 0 {
		t.Fatalf("the pod still fits nowhere: %s", e.Message)
	}
	for _, node := range e.Nodes {
		if node.Feasible && reflect.DeepEqual(node.Score, e.Nodes[chosen].Score) {
			names = append(names, node.Name)
		}
	}
	return names
}

// capacityIsWhatGetsBound returns how many replicas it has seen bound.
func capacityIsWhatGetsBound(t *testing.T, c *testcluster.Cluster, r Random) int {
	replica := r.Pod("").In("default").Labels("set=many").OwnedBy("apps/v1", "ReplicaSet", "many")
	if model := replica.Build(); model.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() < 500 {
		replica = replica.Requests("cpu=700m") // so that there are not hundreds
	}
	model := replica.Build()
	c.Create(t, Plain(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "many"}, Spec: appsv1.ReplicaSetSpec{
		Selector: Selector("set=many"), Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: model.Labels}, Spec: model.Spec},
	}}))
	capacity := decode[plan.Capacity](t, berth(t, "capacity", "rs/many", "-o", "json", "--kubeconfig", c.Kubeconfig))
	t.Logf("room for %d, which may vary: %v", capacity.Replicas, capacity.Varies)
	sure, steps := capacity.Replicas, capacity.Replicas+1
	if capacity.Varies {
		if !orderCanMatter(model) {
			t.Fatal("capacity says that it may vary, but every order of these replicas fills the nodes alike")
		}
		sure, steps = min(capacity.Replicas, 1), 1 // no tie decides whether the first one fits
	}
	startSchedule(t, c, "--leader-elect=false")
	for i := range steps { // one at a time, so that a refusal is final
		name := fmt.Sprint("many-", i)
		c.Create(t, replica.Named(name))
		testcluster.Eventually(t, "a decision", func() bool { return testcluster.Fate(c.Pod(t, name)) != "" })
		pod := c.Pod(t, name)
		asPromised := pod.Spec.NodeName != ""
		if i == sure {
			asPromised = strings.HasPrefix(testcluster.Fate(pod), v1.PodReasonUnschedulable)
		}
		if !asPromised {
			t.Fatalf("capacity says %d, and replica %d is %s", capacity.Replicas, i+1, testcluster.Fate(pod))
		}
	}
	return sure
}

// orderCanMatter reports whether a pod has a required affinity, or several required constraints that keep pods apart.
func orderCanMatter(pod *v1.Pod) bool {
	constraints := 0
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == v1.DoNotSchedule {
			constraints++
		}
	}
	affinity := cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
	if affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	if affinity.PodAntiAffinity != nil {
		constraints += len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return constraints > 1
}
