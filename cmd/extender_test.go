package cmd_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const zoneAndRacks = "../examples/policies/zone-and-racks.json"

func TestExtenderBehindTheRealKubeScheduler(t *testing.T) {
	t.Parallel()
	c := clusters.Borrow(t)
	t.Run("queued Services keep to a zone and spread over its racks", func(t *testing.T) {
		queueServices(t, c, 3, "berth")
		e := startExtender(t, c)
		startKubeScheduler(t, c, "--listen", e.address(t))
		wantServicesInOneZone(t, c, 3)
		e.Stop(t)
		wantQuiet(t, e)
	})
	t.Run("the same with binding, over mutual TLS", func(t *testing.T) { bindingOverTLS(t, c) })
	t.Run("the same behind 1.22, in nodes mode", func(t *testing.T) { behindAPolicyFile(t, c) })
	t.Run("pods are evicted only where the Policy lets the pod in", func(t *testing.T) { noNeedlessEviction(t, c) })
	t.Run("among many nodes", func(t *testing.T) { amongManyNodes(t, c) })
}

func startExtender(t *testing.T, c *testcluster.Cluster, args ...string) process {
	t.Helper()
	e := startBerth(t, "extender", append([]string{"--kubeconfig", c.Kubeconfig, "--policy-config-file", zoneAndRacks}, args...)...)
	testcluster.Eventually(t, "the extender", func() bool { return strings.Contains(e.Log(), "Answering schedulers") })
	return e
}

// startKubeScheduler runs it on what berth extender config prints.
func startKubeScheduler(t *testing.T, c *testcluster.Cluster, args ...string) {
	t.Helper()
	common := []string{"extender", "config", "--policy-config-file", zoneAndRacks, "--kubeconfig", c.Kubeconfig, "--scheduler-name", "berth"}
	args = append(common, args...)
	config, err := exec.CommandContext(t.Context(), "berth", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	testcluster.RunKubeScheduler(t, testcluster.Current, "--config", testcluster.File(t, string(config)))
}

func bindingOverTLS(t *testing.T, c *testcluster.Cluster) {
	files := func(name string) (certFile, keyFile string) {
		cert, key := Certificate(name)
		return testcluster.File(t, cert), testcluster.File(t, key)
	}
	serverCert, serverKey := files("berth")
	clientCert, clientKey := files("kube-scheduler")
	queueServices(t, c, 3, "berth")
	e := startExtender(t, c, "--enable-bind", "--health-listen", "127.0.0.1:0",
		"--tls-cert-file", serverCert, "--tls-private-key-file", serverKey, "--client-ca-file", clientCert)
	startKubeScheduler(t, c, "--listen", e.address(t), "--enable-bind",
		"--scheduler-ca-file", serverCert, "--scheduler-cert-file", clientCert, "--scheduler-key-file", clientKey)
	wantServicesInOneZone(t, c, 3)
	testcluster.Eventually(t, "30 binds to be counted", func() bool { return e.answered(t, "bind") == "30" })
	wantQuiet(t, e)
}

func behindAPolicyFile(t *testing.T, c *testcluster.Cluster) {
	queueServices(t, c, 3, v1.DefaultSchedulerName)
	e := startExtender(t, c)
	// The feature gate keeps 1.22 from watching a kind that later servers have dropped.
	policy := fmt.Sprintf(`{"kind": "Policy", "apiVersion": "v1",
		"predicates": [{"name": "GeneralPredicates"}], "priorities": [{"name": "LeastRequestedPriority", "weight": 1}],
		"extenders": [{"urlPrefix": "http://%s", "filterVerb": "filter", "prioritizeVerb": "prioritize",
			"preemptVerb": "preempt", "weight": 20}]}`, e.address(t))
	testcluster.RunKubeScheduler(t, testcluster.LastWithPolicy, "--kubeconfig", c.Kubeconfig, "--port=0",
		"--policy-config-file", testcluster.File(t, policy), "--feature-gates=CSIStorageCapacity=false")
	wantServicesInOneZone(t, c, 3)
}

func noNeedlessEviction(t *testing.T, c *testcluster.Cluster) {
	whole := func(name string, priority int32) PodBuilder {
		return Pod(name).Requests("cpu=4").Priority(priority).With(func(p *v1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64) })
	}
	c.Create(t, Node("rackless"), Node("racked").Labels("rack=1"))
	c.Create(t, whole("cheap", 0).On("rackless"), whole("dear", 1).On("racked"), whole("urgent", 2))
	startKubeScheduler(t, c, "--listen", startExtender(t, c).address(t))
	c.Await(t, "urgent", "racked")
	c.Await(t, "cheap", "rackless")
}

func amongManyNodes(t *testing.T, c *testcluster.Cluster) {
	for i := range 499 {
		c.Create(t, Node(fmt.Sprint("rackless-", i)).Labels("pool=plain"))
	}
	c.Create(t, Node("racked").Labels("rack=1"), Pod("stuck").NodeSelector("pool=plain"))
	e := startExtender(t, c)
	startKubeScheduler(t, c, "--listen", e.address(t))
	testcluster.Eventually(t, "the pod to be refused", func() bool {
		return strings.Contains(testcluster.Fate(c.Pod(t, "stuck")), "499 HasRack: node(s) didn't have the requested labels")
	})
	stuck := c.Pod(t, "stuck")

	// Each of these wakes the stuck pod, whose message would change if its reasons were unstable.
	for i := range 5 {
		c.Create(t, Pod(fmt.Sprint("p", i)))
		c.Await(t, fmt.Sprint("p", i), "racked")
	}
	if now := c.Pod(t, "stuck"); now.ResourceVersion != stuck.ResourceVersion || !strings.HasPrefix(testcluster.Fate(now), "Unschedulable") {
		t.Errorf("the stuck pod went from %q to %q", testcluster.Fate(stuck), testcluster.Fate(now))
	}
	events, err := c.Client.EventsV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedScheduling"})
	if err != nil {
		t.Fatal(err)
	}
	for _, event := range events.Items {
		if slices.Contains([]string{"p0", "p1", "p2", "p3", "p4"}, event.Regarding.Name) {
			t.Errorf("%s was not placed the first time: %s", event.Regarding.Name, event.Note)
		}
	}
}

// answered returns the number of a verb's requests that the extender has answered.
func (p process) answered(t *testing.T, verb string) string {
	return p.metric(t, `berth_extender_requests_total{result="answered",verb="`+verb+`"}`)
}

func TestExtenderServesADump(t *testing.T) {
	t.Parallel()
	e := startBerth(t, "extender", "-f", "../examples/clusters/shop.yaml", "--policy-config-file", zoneAndRacks)
	e.awaitOK(t, "/readyz")
	if got := e.answered(t, "filter"); got != "0" {
		t.Errorf("before any call, the count of them is %q", got)
	}
	if got := e.fetch(t, "/readyz", ""); !strings.Contains(got, "no scheduler has called yet") {
		t.Errorf("before any call, /readyz says %q", got)
	}
	for _, name := range []string{"web-1", "web-2"} { // the second must not wait for the first
		pod := `{"metadata": {"namespace": "shop", "name": "` + name + `", "labels": {"app": "web"}}}`
		got := e.fetch(t, "/filter", `{"Pod": `+pod+`, "NodeNames": ["east-1", "west-new"]}`)
		want := `{"NodeNames":["east-1"],"FailedAndUnresolvableNodes":{"west-new":"HasRack: node(s) didn't have the requested labels"}}` + "\n"
		if got != want {
			t.Errorf("the reply is %s, want %s", got, want)
		}
	}

	const extenders = `{"extenders": [{"urlPrefix": "http://%s", "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 1}]}`
	calling := testcluster.File(t, fmt.Sprintf(extenders, e.address(t)))
	for command, want := range map[string]string{
		"simulate":                  "shop/report   west-new",
		"simulate --call-extenders": "1 HasRack: node(s) didn't have the requested labels",
		"explain --call-extenders":  "http://" + e.address(t),
	} {
		args := strings.Fields(command + " -f ../examples/clusters/shop.yaml --policy-config-file " + calling)
		if got, err := exec.CommandContext(t.Context(), "berth", args...).Output(); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s gives %v, and prints no %q:\n%s", command, err, want, got)
		}
	}
	e.Stop(t)
}
