package cmd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/fixture"
	"github.com/berth-scheduler/berth/internal/testcluster"
)

func startSchedule(t *testing.T, c *testcluster.Cluster, args ...string) process {
	t.Helper()
	return startBerth(t, "schedule", append(args, "--kubeconfig", c.Kubeconfig)...)
}

func TestScheduleOnARealServer(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t)
	t.Run("each Service stays in one zone, spread over its racks", func(t *testing.T) { servicesKeepToAZone(t, cluster) })
	t.Run("a pod that fits nowhere is bound when a node is added", func(t *testing.T) { nodeIsAdded(t, cluster) })
	t.Run("only the holder of the lease schedules", func(t *testing.T) { onlyTheLeaderSchedules(t, cluster) })
}

const services = 10

// queueServices makes three zones of three racks, and the pods of the Services. The
// roomiest nodes have no rack, and resource scores would put all of a zone's pods on one rack.
func queueServices(t *testing.T, c *testcluster.Cluster, replicas int, scheduler string) {
	pod := Pod("").Requests("cpu=200m,memory=256Mi").With(func(p *v1.Pod) { p.Spec.SchedulerName = scheduler })
	for _, zone := range []string{"a", "b", "c"} {
		for i, size := range []string{"cpu=32,memory=64Gi", "cpu=4", "cpu=4", "cpu=4", "cpu=4", "cpu=4"} {
			c.Create(t, Node(fmt.Sprintf("%s-%d-%d", zone, i%3, i)).Zone(zone).Labels(fmt.Sprint("rack=", zone, i%3)).Has(size))
		}
		c.Create(t, Node(zone+"-rackless").Zone(zone).Has("cpu=64,memory=1Ti"))
	}
	for i := range services * replicas {
		name := fmt.Sprint("svc-", i/replicas)
		if i%replicas == 0 {
			c.Create(t, Service(name, "app="+name))
		}
		c.Create(t, pod.Named(fmt.Sprint(name, "-", i)).Labels("app="+name))
	}
}

func wantServicesInOneZone(t *testing.T, c *testcluster.Cluster, replicas int) {
	t.Helper()
	var pods *v1.PodList
	testcluster.Eventually(t, "every pod to be bound", func() bool {
		var err error
		pods, err = c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		return err == nil && len(pods.Items) == services*replicas
	})
	racks := map[string][]string{}
	for _, pod := range pods.Items {
		racks[pod.Labels["app"]] = append(racks[pod.Labels["app"]], pod.Spec.NodeName[:len("a-0")])
	}
	for service, got := range racks {
		zone := got[0][:1]
		want := slices.Repeat([]string{zone + "-0", zone + "-1", zone + "-2"}, replicas/3)
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("%s is on the racks %v, want %v", service, got, want)
		}
	}
}

func servicesKeepToAZone(t *testing.T, c *testcluster.Cluster) {
	queueServices(t, c, 6, "berth")
	p := startSchedule(t, c, "--leader-elect=false", "--policy-config-file", zoneAndRacks)
	p.awaitOK(t, "/healthz")
	p.awaitOK(t, "/readyz")
	wantServicesInOneZone(t, c, 6)
	p.Stop(t)
	wantQuiet(t, p)
}

func nodeIsAdded(t *testing.T, c *testcluster.Cluster) {
	p := startSchedule(t, c, "--leader-elect=false")
	c.Create(t, Node("small"), Pod("big").Requests("cpu=8"))
	c.Await(t, "big", "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.")
	c.Create(t, Node("large").Has("cpu=8"))
	c.Await(t, "big", "large")

	testcluster.Eventually(t, "both events", func() bool {
		events, err := c.Client.EventsV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "regarding.name=big"})
		has := func(kind, reason string) bool {
			return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Type == kind && e.Reason == reason })
		}
		return err == nil && has("Warning", "FailedScheduling") && has("Normal", "Scheduled")
	})
	p.Stop(t)
}

func onlyTheLeaderSchedules(t *testing.T, c *testcluster.Cluster) {
	pod := Pod("first").With(func(p *v1.Pod) { p.Spec.SchedulerName = "twin" })
	c.Create(t, Node("a"), pod)
	leader := startSchedule(t, c, "--scheduler-name", "twin")
	c.Await(t, "first", "a")
	standby := startSchedule(t, c, "--scheduler-name", "twin")
	standby.awaitOK(t, "/readyz")
	if strings.Contains(standby.Log(), "Scheduling pods") {
		t.Error("two replicas are scheduling")
	}

	leader.Stop(t)
	// Deleting the lease saves waiting for it to expire.
	if err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(t.Context(), "twin", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	c.Create(t, pod.Named("second"))
	c.Await(t, "second", "a")
	standby.Stop(t)
}
