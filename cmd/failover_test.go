package cmd_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// An hour's lease can change hands within a test only by being released.
var longLease = []string{"--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=1m", "--leader-elect-retry-period=200ms"}

func TestFailover(t *testing.T) {
	t.Parallel()
	c := clusters.Borrow(t)
	t.Run("a standby says who leads, and takes over after SIGTERM", func(t *testing.T) { standbyTakesOver(t, c) })
	t.Run("a leader that was paused writes nothing more", func(t *testing.T) { pausedLeaderStops(t, c) })
	t.Run("to and from kube-scheduler", func(t *testing.T) { takesTurnsWithKubeScheduler(t, c, testcluster.Current) })
	t.Run("to and from kube-scheduler 1.22", func(t *testing.T) {
		takesTurnsWithKubeScheduler(t, testcluster.StartRelease(t, testcluster.LastWithPolicy), testcluster.LastWithPolicy)
	})
}

func podFor(scheduler, name string) PodBuilder {
	return Pod(name).With(func(p *v1.Pod) { p.Spec.SchedulerName = scheduler })
}

func standbyTakesOver(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("first"))
	leader := startSchedule(t, c, longLease...)
	c.Await(t, "first", "a")
	standby := startSchedule(t, c, longLease...)
	standby.awaitText(t, "/readyz", "holds the lease kube-system/berth")
	standby.awaitOK(t, "/readyz")
	if strings.Contains(standby.Log(), "Scheduling pods") || standby.metric(t, `scheduler_cache_size{type="nodes"}`) != "1" {
		t.Error("the standby is scheduling, or is not warm")
	}
	leader.Stop(t)
	c.Create(t, Pod("second"))
	c.Await(t, "second", "a")
	standby.Stop(t)
	wantQuiet(t, leader)
	wantQuiet(t, standby)
}

func pausedLeaderStops(t *testing.T, c *testcluster.Cluster) {
	args := []string{
		"--scheduler-name=paused", "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=200ms",
	}
	c.Create(t, Node("a"), podFor("paused", "first"))
	leader := startSchedule(t, c, args...)
	c.Await(t, "first", "a")
	leader.Signal(syscall.SIGSTOP)
	next := startSchedule(t, c, args...)
	next.awaitLog(t, "Scheduling pods")
	next.Stop(t)

	c.Create(t, podFor("paused", "second"))
	leader.Signal(syscall.SIGCONT)
	if status := leader.Status(t); status != 1 || !strings.Contains(leader.Log(), "lost the lease") {
		t.Errorf("the old leader exits with status %d", status)
	}
	c.Await(t, "second", "")
}

func takesTurnsWithKubeScheduler(t *testing.T, c *testcluster.Cluster, release string) {
	startKube := func() testcluster.Process {
		args := append([]string{"--kubeconfig", c.Kubeconfig, "--leader-elect=true"}, kubeLease(release)...)
		return testcluster.RunKubeScheduler(t, release, args...)
	}
	wantPlaced := func(name string, byBerth bool) {
		t.Helper()
		c.Create(t, podFor(v1.DefaultSchedulerName, name))
		c.Await(t, name, "a")
		lease, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "kube-scheduler", metav1.GetOptions{})
		if err != nil || (*lease.Spec.LeaseDurationSeconds == 3600) != byBerth {
			t.Fatalf("%s was placed under the lease %v (%v)", name, lease.Spec, err)
		}
	}
	c.Create(t, Node("a"))
	kube := startKube()
	wantPlaced("by-kube", false)
	asKubeScheduler := []string{
		"--kubeconfig", c.KubeconfigFor(t, "system:kube-scheduler"),
		"--scheduler-name", v1.DefaultSchedulerName, "--leader-elect-resource-name=kube-scheduler",
	}
	berth := startBerth(t, "schedule", append(asKubeScheduler, longLease...)...)
	berth.awaitText(t, "/readyz", "standing by")

	kube.Signal(syscall.SIGTERM)
	kube.Status(t)
	wantPlaced("by-berth", true)
	startKube()
	berth.awaitText(t, "/metrics", fmt.Sprintf(`scheduler_schedule_attempts_total{profile=%q,result="scheduled"} 1`, v1.DefaultSchedulerName))
	berth.Stop(t)
	wantPlaced("by-kube-again", false)
	wantQuiet(t, berth)
}

// kubeLease is short, since 1.22 leaves its lease to expire.
func kubeLease(release string) []string {
	args := []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=200ms"}
	if release == testcluster.LastWithPolicy {
		args = append(args, "--port=0")
	}
	return args
}
