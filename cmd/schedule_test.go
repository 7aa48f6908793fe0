package cmd_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/fixture"
	"github.com/berth-scheduler/berth/internal/testcluster"
)

// A process is a running berth schedule.
type process struct {
	command *exec.Cmd
	logPath string
}

func startSchedule(t *testing.T, c *testcluster.Cluster, args ...string) process {
	t.Helper()
	p := process{
		exec.CommandContext(t.Context(), "berth", append([]string{"schedule", "--kubeconfig", c.Kubeconfig, "--listen", "127.0.0.1:0"}, args...)...),
		filepath.Join(t.TempDir(), "log"),
	}
	log, err := os.Create(p.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.command.Stderr = log
	if err := p.command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = p.command.Wait() // the end of the test kills it
		if t.Failed() {
			t.Log(p.log())
		}
	})
	return p
}

func (p process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p process) awaitOK(t *testing.T, path string) {
	t.Helper()
	testcluster.Eventually(t, path, func() bool {
		address := regexp.MustCompile(`address=(\S+)\n`).FindStringSubmatch(p.log())
		if address == nil {
			return false
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address[1]+path, nil)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func (p process) stop(t *testing.T) {
	t.Helper()
	if err := p.command.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := p.command.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestScheduleOnARealServer(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t)
	t.Run("each Service stays in one zone, spread over its racks", func(t *testing.T) { servicesKeepToAZone(t, cluster) })
	t.Run("a pod that fits nowhere is bound when a node is added", func(t *testing.T) { nodeIsAdded(t, cluster) })
	t.Run("only the holder of the lease schedules", func(t *testing.T) { onlyTheLeaderSchedules(t, cluster) })
}

func servicesKeepToAZone(t *testing.T, c *testcluster.Cluster) {
	const services, replicas = 10, 6
	for _, zone := range []string{"a", "b", "c"} {
		for i := range 6 {
			c.Create(t, Node(fmt.Sprintf("%s-%d-%d", zone, i%3, i)).Zone(zone).Labels(fmt.Sprint("rack=", zone, i%3)))
		}
		c.Create(t, Node(zone+"-rackless").Zone(zone).Has("cpu=64,memory=1Ti"))
	}
	for i := range services * replicas {
		name := fmt.Sprint("svc-", i/replicas)
		if i%replicas == 0 {
			c.Create(t, Service(name, "app="+name))
		}
		c.Create(t, Pod(fmt.Sprint(name, "-", i)).Labels("app="+name).Requests("cpu=100m"))
	}
	p := startSchedule(t, c, "--leader-elect=false", "--policy-config-file", "../examples/policies/zone-and-racks.json")
	p.awaitOK(t, "/healthz")
	p.awaitOK(t, "/readyz")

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
		slices.Sort(got)
		if want := strings.ReplaceAll("z-0 z-0 z-1 z-1 z-2 z-2", "z", got[0][:1]); strings.Join(got, " ") != want {
			t.Errorf("%s is on the racks %v, want %s", service, got, want)
		}
	}
	p.stop(t)
	if log := p.log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
		t.Error("the log is not quiet")
	}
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
	p.stop(t)
}

func onlyTheLeaderSchedules(t *testing.T, c *testcluster.Cluster) {
	pod := Pod("first").With(func(p *v1.Pod) { p.Spec.SchedulerName = "twin" })
	c.Create(t, Node("a"), pod)
	leader := startSchedule(t, c, "--scheduler-name", "twin")
	c.Await(t, "first", "a")
	standby := startSchedule(t, c, "--scheduler-name", "twin")
	standby.awaitOK(t, "/readyz")
	if strings.Contains(standby.log(), "Scheduling pods") {
		t.Error("two replicas are scheduling")
	}

	leader.stop(t)
	// Deleting the lease saves waiting for it to expire.
	if err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(t.Context(), "twin", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	c.Create(t, pod.Named("second"))
	c.Await(t, "second", "a")
	standby.stop(t)
}
