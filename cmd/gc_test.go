package cmd_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/cli/report"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var gcSeed = flag.Uint64("gc.seed", 1, "the seed of TestGCRemovesWhatTheRealCollectorDoes")

// createGarbage makes the same pods on any server. Each cohort is older than the next, and its names come later.
func createGarbage(t *testing.T, c *testcluster.Cluster, r Random) {
	const outOfService = v1.TaintNodeOutOfService
	c.Create(t, Node("healthy").Condition(v1.NodeReady, v1.ConditionTrue), Node("unready"))
	c.Create(t, Node("dead").Taint(outOfService, v1.TaintEffectNoExecute))
	c.Create(t, Node("tainted").Condition(v1.NodeReady, v1.ConditionTrue).Taint(outOfService, v1.TaintEffectNoSchedule))
	for _, cohort := range []string{"z", "m", "a"} {
		var pod *v1.Pod
		for i := range 40 {
			namespace := Pick(r, "default", "shop")
			node := Pick(r, "healthy", "healthy", "unready", "dead", "tainted", "gone", "")
			pod = Pod(fmt.Sprintf("%s-%02d", cohort, i)).In(namespace).On(node).Build()
			pods := c.Client.CoreV1().Pods(namespace)
			isDeleted := r.OneIn(3)
			if r.OneIn(5) || isDeleted && pod.Spec.NodeName == "" {
				pod.Finalizers = []string{"example.com/hold"}
			}
			pod = Must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))
			pod.Status.Phase = Pick(r, v1.PodPending, v1.PodRunning, v1.PodSucceeded, v1.PodFailed, v1.PodFailed)
			pod.Status.Reason = Pick(r, "", "", "Evicted")
			Must(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))
			if isDeleted {
				Must(0, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
			}
		}
		testcluster.Eventually(t, "the next second", func() bool { return time.Since(pod.CreationTimestamp.Time) > time.Second })
	}
}

// remainingPods describes the pods that are left. Those with finalizers show how they were marked.
func remainingPods(t *testing.T, c *testcluster.Cluster) (lines []string) {
	for _, pod := range Must(c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})).Items {
		isTarget := slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
			return c.Type == v1.DisruptionTarget && c.Reason == "DeletionByPodGC"
		})
		isForced := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
		line := fmt.Sprint(pod.Name, " on ", pod.Spec.NodeName, ": ", pod.Status.Phase, ", forced ", isForced, ", target ", isTarget)
		lines = append(lines, line)
	}
	return lines
}

// The real collector takes a minute over orphans, and has no flag for that.
func TestGCRemovesWhatTheRealCollectorDoes(t *testing.T) {
	t.Parallel()
	const threshold = "35"
	ours, theirs := startWithNamespaces(t), startWithNamespaces(t)
	createGarbage(t, theirs, NewRandom(*gcSeed, 0))
	theirs.RunControllers(t, "podgc", "--terminated-pod-gc-threshold", threshold)
	createGarbage(t, ours, NewRandom(*gcSeed, 0))

	before := remainingPods(t, ours)
	gc := []string{"gc", "--terminated-pod-threshold", threshold, "--quarantine=1s", "--kubeconfig", ours.Kubeconfig}
	listed := decode[report.Sweep](t, berth(t, append(gc, "-o", "json")...))
	wantAll(t, fmt.Sprint(listed), "excess", "orphaned", "unassigned", "outOfService")
	if !slices.Equal(before, remainingPods(t, ours)) {
		t.Error("pods were changed without --delete")
	}
	for _, p := range decode[report.Sweep](t, berth(t, append(gc, "-o", "json", "-n", "shop", "--quarantine=0")...)).Pods {
		if !strings.HasPrefix(p.Pod, "shop/") {
			t.Errorf("-n shop lists %s", p.Pod)
		}
	}
	got := berth(t, append(gc, "--delete")...)
	if got.status != 0 || !strings.HasSuffix(got.stderr, fmt.Sprintf("%d deleted\n", len(listed.Pods))) {
		t.Errorf("%d pods were listed, and --delete gives %+v", len(listed.Pods), got)
	}
	left, diff := remainingPods(t, ours), ""
	defer func() { t.Log("-berth +kube-controller-manager:\n", diff) }()
	testcluster.EventuallyWithin(t, 3*time.Minute, "the real collector to leave the same", func() bool {
		diff = cmp.Diff(left, remainingPods(t, theirs))
		return diff == ""
	})
}

func gcRunsUntilStopped(t *testing.T, c *testcluster.Cluster) {
	p := process{
		testcluster.Run(t, "berth", "gc", "--interval=50ms", "--quarantine=100ms", "--delete", "-l", "litter", "--kubeconfig", c.Kubeconfig),
	}
	c.Create(t, Pod("spared").On("gone"), Pod("orphan").Labels("litter=yes").On("gone"))
	p.awaitLog(t, "1 deleted")
	p.Stop(t)
	if status := decode[report.Status](t, berth(t, "status", "-o", "json", "--kubeconfig", c.Kubeconfig)); status.Pods.Orphaned != 1 {
		t.Errorf("one orphan should be left, and the status is %+v", status.Pods)
	}
	got := berth(t, "gc", "--delete", "--quarantine=0", "--kubeconfig", grant(t, c, "onlooker", "get", "list", "watch"))
	if got.status != 1 || !strings.Contains(got.stderr, "cannot delete default/spared") {
		t.Errorf("without the right to delete: %+v", got)
	}
}
