package cmd_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const spotShare = "../examples/policies/spot-share.yaml"

func TestOwnRulesOnARealServer(t *testing.T) {
	t.Parallel()
	c := clusters.Borrow(t)
	schedule := func(t *testing.T, policy string) process {
		return startSchedule(t, c, "--leader-elect=false", "--policy-config-file", policy)
	}
	extend := func(t *testing.T, policy string) process {
		e := startExtender(t, c, "--policy-config-file", policy)
		startKubeScheduler(t, c, "--listen", e.address(t), "--policy-config-file", policy)
		return e
	}
	t.Run("the spot share holds for queued pods", func(t *testing.T) { spotShareHolds(t, c, schedule) })
	t.Run("the same behind kube-scheduler", func(t *testing.T) { spotShareHolds(t, c, extend) })
	t.Run("a rule gives way, and nobody is evicted for it", func(t *testing.T) { ruleGivesWay(t, c, schedule, false) })
	t.Run("that too behind kube-scheduler", func(t *testing.T) { ruleGivesWay(t, c, extend, true) })
	t.Run("edits of the file take effect, and bad ones do not", func(t *testing.T) { fileIsEdited(t, c) })
	t.Run("an extender follows a ConfigMap", func(t *testing.T) { configMapIsEdited(t, c) })
	t.Run("a configuration's profiles share one scheduler", func(t *testing.T) { profilesShareAScheduler(t, c) })
	t.Run("kube-scheduler runs on a converted Policy", func(t *testing.T) { convertedPolicyRuns(t, c) })
}

func spotShareHolds(t *testing.T, c *testcluster.Cluster, start func(*testing.T, string) process) {
	for i := range 3 {
		c.Create(t, Node(fmt.Sprint("spot-", i)).Labels("karpenter.sh/capacity-type=spot"), Node(fmt.Sprint("demand-", i)))
	}
	for i := range 100 {
		c.Create(t, Pod(fmt.Sprint("web-", i)).Revision("web", "v1").Requests("cpu=10m"))
	}
	p := start(t, spotShare)
	var pods *v1.PodList
	testcluster.Eventually(t, "every pod to be bound", func() bool {
		var err error
		pods, err = c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		return err == nil && len(pods.Items) == 100
	})
	onSpot := slices.DeleteFunc(pods.Items, func(p v1.Pod) bool { return !strings.HasPrefix(p.Spec.NodeName, "spot") })
	if len(onSpot) != 70 {
		t.Errorf("%d pods are on spot nodes, want 70", len(onSpot))
	}
	wantQuiet(t, p)
}

func awaitEvent(t *testing.T, c *testcluster.Cluster, kind, reason, note string) {
	t.Helper()
	testcluster.Eventually(t, "an event that says "+note, func() bool {
		events, err := c.Client.EventsV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		return err == nil && slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Regarding.Kind == kind && strings.Contains(e.Note, note)
		})
	})
}

func ruleGivesWay(t *testing.T, c *testcluster.Cluster, start func(*testing.T, string) process, needsAPrompt bool) {
	rule := fmt.Sprint("OnDemand", needsAPrompt)
	c.Create(t, Node("spot"), Node("demand"), Pod("cheap").Requests("cpu=4").On("demand"), Pod("urgent").Requests("cpu=4").Priority(9))
	p := start(t, testcluster.File(t, `{"extends": "DefaultProvider",
		"predicates": [{"name": "`+rule+`", "relaxAfter": "3s",
			"argument": {"cel": {"expression": "node.metadata.name != 'spot'", "message": "node(s) were spot"}}}]}`))
	awaitEvent(t, c, "Pod", "FailedScheduling", "node(s) were spot")
	if needsAPrompt { // kube-scheduler retries when a node is added
		prompts := 0
		testcluster.Eventually(t, "the rule to give way", func() bool {
			prompts++
			c.Create(t, Node(fmt.Sprint("tiny-", prompts)).Has("cpu=0"))
			return c.Pod(t, "urgent").Spec.NodeName != ""
		})
	}
	c.Await(t, "urgent", "spot")
	awaitEvent(t, c, "Pod", "RuleRelaxed", rule)
	p.awaitText(t, "/metrics", `berth_relaxations_total{rule="`+rule+`"} 1`)
	if c.Pod(t, "cheap").DeletionTimestamp != nil {
		t.Error("a pod was evicted")
	}
}

// onlyOn is a Policy that lets pods onto one node.
func onlyOn(node string) string {
	return "extends: DefaultProvider\npredicates:\n- {name: Only, argument: {cel: {expression: \"node.metadata.name == '" + node + "'\"}}}\n"
}

func fileIsEdited(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Node("b"), Pod("first"))
	path := testcluster.File(t, onlyOn("none"))
	edit := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := startSchedule(t, c, "--leader-elect=false", "--policy-config-file", path)
	c.Await(t, "first", "Unschedulable: 0/2 nodes are available: 2 node(s) didn't pass Only.")
	edit(onlyOn("a"))
	c.Await(t, "first", "a")

	for i, bad := range []struct{ text, report string }{
		{strings.Replace(onlyOn("b"), "metadata", "metdata", 1), "undefined field 'metdata'"},
		{strings.Replace(onlyOn("b"), "metadata.name", "metadata.labels['rakc']", 1), "rule Only: no such key: rakc"},
	} {
		edit(bad.text)
		p.awaitLog(t, bad.report)
		awaitEvent(t, c, "Pod", "PolicyRefused", bad.report)
		p.awaitText(t, "/metrics", fmt.Sprint(`berth_policy_reloads_total{result="refused"} `, i+1))
		c.Create(t, Pod(fmt.Sprint("after-", i)))
		c.Await(t, fmt.Sprint("after-", i), "a")
	}
	p.Stop(t)
}

func configMapIsEdited(t *testing.T, c *testcluster.Cluster) {
	configMap := &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "rules"}, Data: map[string]string{"policy.cfg": onlyOn("a")},
	}
	c.Create(t, Plain(configMap), Node("a").Zone("x"), Node("b").Zone("y"), Service("web", "app=web"), Pod("peer").Labels("app=web").On("b"))
	edit := func(text string) {
		configMap.ResourceVersion, configMap.Data["policy.cfg"] = "", text
		if _, err := c.Client.CoreV1().ConfigMaps("kube-system").Update(t.Context(), configMap, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	e := startBerth(t, "extender", "--kubeconfig", c.Kubeconfig, "--policy-configmap", "rules")
	e.awaitOK(t, "/readyz")
	wantPassed := func(node string) {
		t.Helper()
		const pod = `{"metadata": {"namespace": "default", "name": "p", "labels": {"app": "web"}}}`
		got := e.fetch(t, "/filter", `{"Pod": `+pod+`, "NodeNames": ["a", "b"]}`)
		if !strings.HasPrefix(got, `{"NodeNames":["`+node+`"]`) {
			t.Errorf("the reply is %s, want only %s to pass", got, node)
		}
	}
	wantPassed("a")
	edit("predicates: [")
	awaitEvent(t, c, "ConfigMap", "PolicyRefused", `ConfigMap kube-system/rules (the value of "policy.cfg"), line 2`)
	wantPassed("a")
	edit("predicates: [{argument: {serviceAffinity: {labels: [topology.kubernetes.io/zone]}}}]") // which needs Services
	e.awaitText(t, "/metrics", `berth_policy_reloads_total{result="applied"} 1`)
	wantPassed("b")
	e.Stop(t)
}

func profilesShareAScheduler(t *testing.T, c *testcluster.Cluster) {
	pod := func(scheduler string) PodBuilder {
		return Pod(scheduler).Requests("cpu=1").With(func(p *v1.Pod) { p.Spec.SchedulerName = scheduler })
	}
	c.Create(t, Node("small"), Node("large").Has("cpu=64,memory=1Ti"), pod("other"), pod("spreading"), pod("packing"))
	p := startBerth(t, "schedule", "--config", testcluster.File(t, fmt.Sprintf(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q}
leaderElection: {resourceName: ours}
profiles:
- schedulerName: spreading
- schedulerName: packing
  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
  plugins: {score: {disabled: [{name: NodeResourcesBalancedAllocation}]}}`, c.Kubeconfig)))
	c.Await(t, "spreading", "large")
	c.Await(t, "packing", "small")
	c.Await(t, "other", "")
	if _, err := c.Client.CoordinationV1().Leases("kube-system").Get(t.Context(), "ours", metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
	p.Stop(t)
}

func convertedPolicyRuns(t *testing.T, c *testcluster.Cluster) {
	// The extenders are never called, since no pod uses their resource.
	const extenders = `"extenders": [{"urlPrefix": "https://127.0.0.1:1", "filterVerb": "filter",
		"enableHttps": true, "httpTimeout": 30000000000,
		"managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}]}]`
	const racked = `{"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}`
	c.Create(t, Node("rackless").Has("cpu=2"), Node("racked").Labels("rack=1"))
	for name, policy := range map[string]string{
		"bare": `{"predicates": [` + racked + `], "priorities": [], ` + extenders + `}`,
		"full": `{"hardPodAffinitySymmetricWeight": 5, ` + extenders + `,
			"predicates": [{"name": "GeneralPredicates"}, {"name": "MaxEBSVolumeCount"}, {"name": "CheckNodeCondition"},
				{"argument": {"cel": {"expression": "true"}}}, ` + racked + `],
			"priorities": [{"name": "SelectorSpreadPriority", "weight": 1}, {"name": "InterPodAffinityPriority", "weight": 1},
				{"weight": 1, "argument": {"labelPreference": {"label": "ssd"}}},
				{"weight": 9, "argument": {"requestedToCapacityRatioArguments": {
					"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}],
					"resources": [{"name": "cpu", "weight": 500}]}}}]}`,
	} {
		args := []string{"policy", "convert", testcluster.File(t, policy), "--kubeconfig", c.Kubeconfig, "--scheduler-name", name}
		config, err := exec.CommandContext(t.Context(), "berth", args...).Output()
		if err != nil {
			t.Fatal(err)
		}
		testcluster.RunKubeScheduler(t, testcluster.Current, "--config", testcluster.File(t, string(config)))
		c.Create(t, Pod(name).Requests("cpu=1").With(func(p *v1.Pod) { p.Spec.SchedulerName = name }))
		c.Await(t, name, "racked")
	}
}
