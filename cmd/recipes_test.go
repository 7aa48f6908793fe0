package cmd_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/policytest"
	"github.com/berth-scheduler/berth/internal/scheduler/decisions"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const recipes = "../examples/policies/"

func TestEveryRecipeHasCasesThatExerciseAllItsRules(t *testing.T) {
	t.Parallel()
	suites := Must(filepath.Glob(recipes + "tests/*.yaml"))
	tests := decode[struct{ Unexercised map[string][]string }](t, berth(t, append([]string{"policy", "test", "-o", "json"}, suites...)...))
	if len(tests.Unexercised) > 0 {
		t.Errorf("no case exercises %v", tests.Unexercised)
	}
	for _, recipe := range Must(filepath.Glob(recipes + "*.*")) {
		if !slices.ContainsFunc(suites, func(path string) bool { return Must(policytest.Load(path)).Policy == recipe }) {
			t.Errorf("%s has no cases", recipe)
		}
	}
}

// A mode runs a Policy on a cluster, for the pods with the schedulerName berth.
type mode func(t *testing.T, c *testcluster.Cluster, policy string, args ...string) process

func asScheduler(t *testing.T, c *testcluster.Cluster, policy string, args ...string) process {
	return startSchedule(t, c, append(args, "--leader-elect=false", "--policy-config-file", policy)...)
}

func asExtender(t *testing.T, c *testcluster.Cluster, policy string, args ...string) process {
	e := startExtender(t, c, append(args, "--policy-config-file", policy)...)
	startKubeScheduler(t, c, "--listen", e.address(t))
	return e
}

func TestRecipesAuditsAndLoadOnARealServer(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	t.Run("recipes", func(t *testing.T) {
		var figures atomic.Pointer[testcluster.Figures]
		figures.Store(&testcluster.Figures{})
		c.ServeMetrics(t, func() testcluster.Figures { return *figures.Load() })
		for _, path := range Must(filepath.Glob(recipes + "tests/*.yaml")) {
			t.Run(filepath.Base(path), func(t *testing.T) { firstCaseHolds(t, c, Must(policytest.Load(path)), &figures) })
		}
	})
	var served strings.Builder
	for name, start := range map[string]mode{"scheduler": asScheduler, "extender": asExtender} {
		t.Run("old nodes are refused by the "+name, func(t *testing.T) { oldNodesAreRefused(t, c, start) })
		t.Run("the "+name+" audits and logs", func(t *testing.T) { served.WriteString(auditsAndLogs(t, c, start)) })
	}
	t.Run("a burst stays under the threshold", func(t *testing.T) { burstStaysUnderThreshold(t, c) })
	t.Run("the chart asks only for metrics that are served", func(t *testing.T) { queriesAreServed(t, served.String()) })
}

// firstCaseHolds has the pod of a suite's first case placed in each mode.
func firstCaseHolds(t *testing.T, c *testcluster.Cluster, suite *policytest.Suite, figures *atomic.Pointer[testcluster.Figures]) {
	first := suite.Cases[0]
	objects, pod, err := suite.Read(first)
	if err != nil {
		t.Fatal(err)
	}
	want, measured := first.Pass, &testcluster.Figures{}
	if first.Win != "" {
		want = []string{first.Win}
	}
	for _, obj := range objects {
		if _, isNode := obj.(*v1.Node); isNode && !kinds.HandWritten(obj) && first.Fail[obj.GetName()] != "" {
			continue // a server does not take a creationTimestamp; see oldNodesAreRefused
		}
		switch obj := obj.(type) {
		case *metricsv1.NodeMetrics:
			obj.Timestamp = metav1.Now()
			measured.Nodes = append(measured.Nodes, *obj)
		case *v1.Pod:
			c.Create(t, runnable(obj))
		default:
			c.Create(t, Plain(obj))
		}
	}
	figures.Store(measured)
	for name, start := range map[string]mode{"scheduler": asScheduler, "extender": asExtender} {
		t.Run(name, func(t *testing.T) {
			c.Create(t, runnable(pod))
			start(t, c, suite.Policy)
			var node string
			testcluster.Eventually(t, "the pod to be bound", func() bool {
				node = Must(c.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})).Spec.NodeName
				return node != ""
			})
			if !slices.Contains(want, node) {
				t.Errorf("the pod is on %s, want one of %v", node, want)
			}
		})
	}
}

// runnable adds what a server demands of a pod.
func runnable(written *v1.Pod) Object {
	return Pod("").With(func(pod *v1.Pod) {
		pod.ObjectMeta, pod.Spec.NodeName = written.ObjectMeta, written.Spec.NodeName
		pod.Spec.ResourceClaims = written.Spec.ResourceClaims
		if len(written.Spec.Containers) > 0 {
			pod.Spec.Containers[0].Resources = written.Spec.Containers[0].Resources
		}
	})
}

func oldNodesAreRefused(t *testing.T, c *testcluster.Cluster, start mode) {
	shortLived := strings.Replace(string(Must(os.ReadFile(recipes+"expiring-nodes.yaml"))), "696h", "1s", 1)
	node := Node("a").Build()
	c.Create(t, Plain(node))
	start(t, c, testcluster.File(t, shortLived))
	testcluster.Eventually(t, "the node to be old", func() bool { return time.Since(node.CreationTimestamp.Time) > time.Second })
	c.Create(t, Pod("web"))
	testcluster.Eventually(t, "a refusal", func() bool { return strings.Contains(testcluster.Fate(c.Pod(t, "web")), "in their last day") })
}

// auditsAndLogs returns the metrics that berth serves afterwards.
func auditsAndLogs(t *testing.T, c *testcluster.Cluster, start mode) string {
	policy := testcluster.File(t, `
extends: DefaultProvider
predicates:
- {name: Racked, argument: {cel: {expression: "node.metadata.labels.rack != ''"}}}
- {name: RackTwo, mode: audit, argument: {cel: {expression: "node.metadata.labels.rack == '2'", message: "not rack 2"}}}
- {name: Roomy, mode: audit, argument: {usageBelow: {cpu: 100}}}
- {name: Brief, relaxAfter: 1ns, argument: {cel: {when: "pod.metadata.name == 'late'", expression: "false"}}}
priorities:
- {name: RackOne, weight: 50, argument: {cel: {expression: "node.metadata.labels.rack == '1' ? 100 : 0"}}}`)
	log := filepath.Join(t.TempDir(), "decisions")
	web := Pod("web").Build()
	c.Create(t, Node("one").Labels("rack=1"), Node("two").Labels("rack=2"), Node("rackless"), Plain(web))
	p := start(t, c, policy, "--decision-log", log)
	c.Await(t, "web", "one")
	p.awaitText(t, "/metrics", `berth_audit_refusals_total{rule="RackTwo"} 1`)
	p.awaitText(t, "/metrics", `berth_audit_refusals_total{rule="Roomy"} 0`)
	testcluster.Eventually(t, "the event", func() bool {
		ofPod := metav1.ListOptions{FieldSelector: "reason=AuditRefused,regarding.uid=" + string(web.UID)}
		events := Must(c.Client.EventsV1().Events("").List(t.Context(), ofPod)).Items
		return len(events) == 1 && strings.HasPrefix(events[0].Note, "RackTwo is in audit mode, and would have refused one: not rack 2")
	})
	c.Create(t, Pod("stuck").NodeSelector(v1.LabelHostname+"=rackless"))
	var lines []string
	testcluster.Eventually(t, "two lines", func() bool {
		lines = slices.Collect(strings.Lines(string(Must(os.ReadFile(log)))))
		return len(lines) >= 2
	})

	var placed, refused decisions.Decision
	if json.Unmarshal([]byte(lines[0]), &placed) != nil || json.Unmarshal([]byte(lines[1]), &refused) != nil || placed.RunnerUp == nil {
		t.Fatalf("the log is %q", lines)
	}
	got := fmt.Sprint(placed.Pod, " ", placed.Node, " ", placed.Scores["RackOne"], " ", placed.RunnerUp.Name, placed.Refusals, placed.Audited)
	if want := "default/web one 5000 twomap[Racked:1] [RackTwo]"; got != want {
		t.Errorf("the first line has %q, want %q: %s", got, want, lines[0])
	}
	if !strings.Contains(berth(t, "policy", "check", policy).ok(t), placed.Policy) || placed.Policy == "" {
		t.Errorf("the digest %q is not the Policy's", placed.Policy)
	}
	if refused.Node != "" || refused.Refusals["Racked"] != 1 {
		t.Errorf("the second line is %s", lines[1])
	}
	c.Create(t, Pod("late"))
	if start := p.fetch(t, "/metrics", ""); strings.Contains(start, "scheduler_pending_pods") { // kube-scheduler would not try again soon
		p.awaitText(t, "/metrics", "berth_relaxations_total{")
	}
	return p.fetch(t, "/metrics", "")
}

// Half of the nodes are busy, although nothing is requested of them. Each pod uses three times what it requests.
func burstStaysUnderThreshold(t *testing.T, c *testcluster.Cluster) {
	const nodes, burst, lag, podUse, limit = 24, 500, time.Minute, 300, 12_800
	pods := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	useAt := func(at time.Time) (use map[string]int, shown []v1.Pod) {
		use = map[string]int{}
		for i := range nodes {
			use[fmt.Sprint("n", i)] = []int{800, 11_200}[i%2]
		}
		list, _ := pods.List(t.Context(), metav1.ListOptions{}) // it fails only once the test has ended
		for _, pod := range list.Items {
			if pod.Status.StartTime != nil && pod.Status.StartTime.Time.Before(at) {
				use[pod.Spec.NodeName] += podUse
				shown = append(shown, pod)
			}
		}
		return use, shown
	}
	run := func(name string, since time.Time) {
		patch := fmt.Appendf(nil, `{"status": {"phase": "Running", "startTime": %q}}`, since.UTC().Format(time.RFC3339))
		Must(pods.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))
	}
	for i := range nodes {
		c.Create(t, Node(fmt.Sprint("n", i)).Has("cpu=16,memory=64Gi"))
	}
	web := Pod("").Revision("web", "v1").Requests("cpu=100m,memory=100Mi")
	c.Create(t, web.Named("web-v1-first").On("n0"))
	run("web-v1-first", time.Now().Add(-time.Hour))
	stop := c.ServeMetrics(t, func() testcluster.Figures {
		taken := time.Now().Add(-lag)
		use, shown := useAt(taken)
		return figuresOf(use, shown, podUse, taken)
	})

	p := asScheduler(t, c, recipes+"measured-load.yaml")
	p.awaitText(t, "/metrics", "berth_nodes_without_usage 0")
	const wave = 100 // so that later pods find earlier ones running, and still not in the figures
	for first := 0; first < burst; first += wave {
		for i := range wave {
			c.Create(t, web.Named(fmt.Sprint("web-v1-", first+i)))
		}
		p.awaitText(t, "/metrics", fmt.Sprintf(`scheduler_schedule_attempts_total{profile="berth",result="scheduled"} %d`, first+wave))
		for i := range wave {
			run(fmt.Sprint("web-v1-", first+i), time.Now())
		}
	}
	use, shown := useAt(time.Now().Add(time.Hour))
	for node, cpu := range use {
		if cpu > limit || len(shown) != burst+1 {
			t.Errorf("with %d pods running, %s uses %dm; the limit is %dm", len(shown), node, cpu, limit)
		}
	}
	useShowsInStatusAndSnapshots(t, c, nodes)

	stop()
	for _, name := range []string{"with-old-figures", "with-none"} {
		c.Create(t, Pod(name))
		testcluster.Eventually(t, name+" to be bound", func() bool { return c.Pod(t, name).Spec.NodeName != "" })
		p.Stop(t)
		p = asScheduler(t, c, recipes+"measured-load.yaml")
		p.awaitText(t, "/metrics", fmt.Sprint("berth_nodes_without_usage ", nodes))
	}
	p.awaitOK(t, "/readyz")
}

func useShowsInStatusAndSnapshots(t *testing.T, c *testcluster.Cluster, nodes int) {
	use := decode[report.Status](t, berth(t, "status", "-o", "json", "--kubeconfig", c.Kubeconfig)).Resources[0].Use
	if use == nil || use.Nodes != nodes {
		t.Errorf("status shows the use %+v", use)
	}
	snapshot := testcluster.File(t, berth(t, "snapshot", "--kubeconfig", c.Kubeconfig).ok(t))
	got := berth(t, "explain", "web-v1-0", "-f", snapshot, "--policy-config-file", recipes+"measured-load.yaml").ok(t)
	if strings.Contains(got, "stand in") {
		t.Errorf("the snapshot has no current metrics:\n%s", got)
	}
}

// figuresOf returns metrics for nodes, and for pods that all use the same. The amounts are millicores.
func figuresOf(nodes map[string]int, pods []v1.Pod, podUse int, taken time.Time) (f testcluster.Figures) {
	for node, cpu := range nodes {
		f.Nodes = append(f.Nodes, *NodeMetrics(node, fmt.Sprintf("cpu=%dm,memory=1Gi", cpu), taken))
	}
	for _, pod := range pods {
		f.Pods = append(f.Pods, *PodMetrics(&pod, fmt.Sprintf("cpu=%dm,memory=300Mi", podUse), taken))
	}
	return f
}
