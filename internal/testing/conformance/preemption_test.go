package conformance_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// nextStart gives no two pods one time, and not in the order of their names. So no choice of victims is a tie.
func (w *twin) nextStart() *metav1.Time {
	w.started = (w.started + 7919) % 1_000_003
	return new(metav1.Unix(1e9+w.started, 0))
}

// fill adds budgets, and more pods of mixed priority than the nodes have room for.
func (w *twin) fill(t *testing.T, r fixture.Random) {
	t.Helper()
	for i := range 5 * r.Nodes {
		filler := r.Pod(fmt.Sprint("filler-", i)).Priority(r.Int32N(5) - 1)
		pod := filler.Requests(fixture.Pick(r, "cpu=500m", "cpu=1", "cpu=2,memory=1Gi")).On(r.NodeName()).Build()
		pod.Spec.Resources, pod.Spec.Containers[0].Resources.Limits = nil, nil
		w.create(t, pod)
		pod.Status.StartTime = w.nextStart()
		if _, err := w.server.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
		w.copy.Set(pod)
		if i%8 != 0 || len(pod.Labels) == 0 {
			continue
		}
		budget := fixture.Budget(pod.Name, "", 0).Build()
		budget.Namespace, budget.Spec.Selector.MatchLabels = pod.Namespace, pod.Labels
		w.create(t, budget)
		budget.Status.DisruptionsAllowed = r.Int32N(2)
		budgets := w.server.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace)
		if _, err := budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
}

// probeVictims compares the victims for one pod, and then removes them and the pod.
func (w *twin) probeVictims(t *testing.T, profile *algorithm.Profile, builder fixture.PodBuilder) {
	t.Helper()
	pod := builder.Build()
	w.create(t, pod)
	preemption, err := w.copy.Preempt(t.Context(), profile, pod, &algorithm.Rejection{}, 0)
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, victim := range preemption.Victims {
		want = append(want, victim.Name)
	}
	slices.Sort(want)

	var victims []v1.Pod
	testcluster.Eventually(t, fmt.Sprint("a decision on ", pod.Name, " that evicts ", want), func() bool {
		pods, err := w.server.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		pod = new(pods.Items[slices.IndexFunc(pods.Items, func(p v1.Pod) bool { return p.UID == pod.UID })])
		victims = slices.DeleteFunc(pods.Items, func(p v1.Pod) bool { return p.DeletionTimestamp == nil })
		return testcluster.Fate(pod) != "" && (len(victims) >= len(want) || pod.Status.NominatedNodeName != preemption.Node)
	})
	var got []string
	for _, victim := range victims { // a victim too many shows here, or with the next pod
		got = append(got, victim.Name)
	}
	slices.Sort(got)
	if pod.Status.NominatedNodeName != preemption.Node || !slices.Equal(got, want) {
		t.Fatalf("%s: kube-scheduler evicts %v from %q, and berth %v from %q", pod.Name, got, pod.Status.NominatedNodeName, want, preemption.Node)
	}
	t.Logf("%s evicts %v", pod.Name, got)

	for _, gone := range append([]v1.Pod{*pod}, victims...) {
		w.server.Delete(t, fixture.Plain(&gone))
		w.copy.Delete(&gone)
		// kube-scheduler handles bound and pending pods apart, and could meet the next one first.
		testcluster.Eventually(t, "kube-scheduler to see "+gone.Name+" go", func() bool {
			line := fmt.Sprintf(`"Delete event for scheduled pod" pod="%s/%s"`, gone.Namespace, gone.Name)
			return gone.Spec.NodeName == "" || strings.Contains(w.scheduler.Log(), line)
		})
	}
}
