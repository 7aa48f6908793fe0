package cmd_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const home = "berth-system"

// An installation is the chart on a real server. There are no kubelets, so the test runs its containers.
type installation struct{ *testcluster.Cluster }

// criticalPodsNeedAQuota is how some managed clusters are set up.
const criticalPodsNeedAQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - {resource: pods, matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]}
`

func TestInstalling(t *testing.T) {
	t.Parallel()
	c := installation{testcluster.Start(t,
		"--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		"--admission-control-config-file="+testcluster.File(t, criticalPodsNeedAQuota))}
	c.Create(t, Namespace(home, "pod-security.kubernetes.io/enforce=restricted"), Namespace("shop", ""))
	c.RunControllers(t, "replicaset,persistentvolume-binder,resourcequota")
	c.asInTheManual(t, "helm install")
	c.awaitQuota(t, "berth")
	t.Run("its role has just what it asks for", c.roleIsExact)
	t.Run("its webhook refuses only what it may", c.refusesOnlyWhatItMay)
	t.Run("it overfills no node beside kube-scheduler", c.sharesNodes)
	t.Run("its requests have kube-scheduler's priority", c.isNotThrottled)
	t.Run("it binds volumes, preempts, reloads and fails over", c.schedules)
	t.Run("its own pods are never routed to it", c.neverRoutesItself)
	t.Run("the extender mode", c.extends)
	t.Run("its CronJob has the rights to rebalance", c.rebalances)
	t.Run("there is a way back", c.wayBack)
	t.Run("the guides work", c.followsTheGuides)
	t.Run("the plain manifests apply", func(t *testing.T) {
		c.sh(t, "for mode in scheduler extender; do kubectl apply --dry-run=server --warnings-as-errors -f deploy/manifests/$mode.yaml; done")
	})
}

func (c installation) sh(t testing.TB, script string) {
	t.Helper()
	command := testcluster.Shell(t, c.Kubeconfig, script)
	command.Dir = ".."
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// asInTheManual runs the first command of the install page that has the given text.
func (c installation) asInTheManual(t testing.TB, text string) {
	t.Helper()
	page := Must(os.ReadFile("../docs/reference/install.md"))
	line := regexp.MustCompile("```sh\n(.*" + regexp.QuoteMeta(text) + ".*)").FindSubmatch(page)
	if line == nil {
		t.Fatalf("the manual has no command with %q", text)
	}
	c.sh(t, string(line[1]))
}

func (c installation) template(t testing.TB, name string) v1.PodTemplateSpec {
	return Must(c.Client.AppsV1().Deployments(home).Get(t.Context(), name, metav1.GetOptions{})).Spec.Template
}

// awaitQuota waits as a ReplicaSet would, until a release's pods are admitted.
func (c installation) awaitQuota(t testing.TB, name string) {
	t.Helper()
	testcluster.Eventually(t, "the pod to be admitted", func() bool {
		_, err := c.admit(t, home, c.template(t, name))
		return err == nil
	})
}

// A replica is a process, and the pod that it takes itself to run in.
type replica struct {
	process
	pod string
}

// start runs berth's container, on ports that are free.
func (c installation) start(t testing.TB, name string) replica {
	return c.startWith(t, name, c.KubeconfigAs(t, home, c.template(t, name).Spec.ServiceAccountName))
}

func (c installation) startWith(t testing.TB, name, kubeconfig string) replica {
	template := c.template(t, name)
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: home, GenerateName: name + "-", Labels: template.Labels}, Spec: template.Spec}
	pod.Spec.NodeName, pod.Spec.Affinity = "elsewhere", nil
	c.Create(t, Plain(pod))
	args := slices.Concat([]string{"POD_NAMESPACE=" + home, "POD_NAME=" + pod.Name, "berth"}, template.Spec.Containers[0].Args,
		[]string{"--kubeconfig=" + kubeconfig, "--listen=127.0.0.1:0", "--health-listen=127.0.0.1:0"})
	if i := slices.Index(args, "--webhook-listen=:10250"); i >= 0 {
		args[i] = "--webhook-listen=127.0.0.1:0"
	}
	return replica{process{testcluster.Run(t, "env", args...)}, pod.Name}
}

// With all its rights gone, berth must name each: so the role has none too many.
func (c installation) roleIsExact(t *testing.T) {
	role := Must(c.Client.RbacV1().Roles(home).Get(t.Context(), "berth", metav1.GetOptions{}))
	clusterRole := Must(c.Client.RbacV1().ClusterRoles().Get(t.Context(), "berth."+home, metav1.GetOptions{}))
	granted := sets.New[string]()
	for _, rule := range slices.Concat(role.Rules, clusterRole.Rules) {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				granted.Insert(verb + " " + resource)
			}
		}
	}
	// Without the first it cannot start, and this server has no use for the others.
	granted.Delete("get configmaps", "list devicetaintrules", "watch devicetaintrules")
	granted.Delete("update resourceclaims/binding", "create resourceclaims", "delete resourceclaims")
	granted.Delete("list podgroups", "watch podgroups", "patch podgroups", "patch podgroups/status")

	c.sh(t, "kubectl -n "+home+" create role bare --verb=get --resource=configmaps")
	c.sh(t, "kubectl -n "+home+" create rolebinding bare --role=bare --user=bare")
	p := c.startWith(t, "berth", c.KubeconfigFor(t, "bare"))
	var named sets.Set[string]
	defer func() {
		if t.Failed() {
			t.Logf("rights (-granted +named):\n%s", cmp.Diff(sets.List(granted), sets.List(named)))
		}
	}()
	testcluster.Eventually(t, "/readyz to name every right", func() bool {
		named = sets.New[string]()
		right := regexp.MustCompile(`(?:to|,) (\w+)(?: and (\w+))? (?:\w*assigned )?([\w/]+)`)
		for _, match := range right.FindAllStringSubmatch(p.fetch(t, "/readyz", ""), -1) {
			named.Insert(match[1] + " " + match[3])
			if match[2] != "" {
				named.Insert(match[2] + " " + match[3])
			}
		}
		return named.Equal(granted)
	})

	c.sh(t, "kubectl -n "+home+" create rolebinding restored --role=berth --user=bare")
	bindRole(t, c.Cluster, "bare", clusterRole.Name)
	p.awaitOK(t, "/readyz")
	p.Stop(t)
}

func (c installation) isNotThrottled(t *testing.T) {
	config := Must(clientcmd.BuildConfigFromFlags("", c.KubeconfigAs(t, home, "berth")))
	levels := map[string]string{
		"/apis/coordination.k8s.io/v1/namespaces/" + home + "/leases/berth": "leader-election",
		"/api/v1/nodes": "workload-high",
	}
	for path, level := range levels {
		want := Must(c.Client.FlowcontrolV1().PriorityLevelConfigurations().Get(t.Context(), level, metav1.GetOptions{})).UID
		request := Must(http.NewRequestWithContext(t.Context(), http.MethodGet, strings.TrimSuffix(config.Host, "/")+path, nil))
		response, err := Must(rest.HTTPClientFor(config)).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if got := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID); got != string(want) {
			t.Errorf("%s is not served at the level %s", path, level)
		}
	}
}

func (c installation) schedules(t *testing.T) {
	leader := c.start(t, "berth")
	c.route(t, leader)
	leader.awaitLog(t, "Scheduling pods")
	standby := c.start(t, "berth")
	standby.awaitText(t, "/readyz", "ok\n")

	c.Create(t, Node("a"), Node("b").Labels("rack=1"))
	c.Create(t, Class("local", ""), Volume("disk", "local", "1Gi", "b"), Claim("data", "local", "1Gi"), Pod("db").Mounts("data"))
	c.Await(t, "db", "b")
	c.Create(t, GPUs(), Devices("a", 1), DeviceClaim("gpu", 1), Pod("trainer").Uses("gpu"))
	c.Await(t, "trainer", "a")

	whole := Pod("").Requests("cpu=4").NodeSelector("rack=1").With(func(p *v1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64) })
	c.Create(t, whole.Named("cheap").On("b"), whole.Named("urgent").Priority(1))
	c.Await(t, "urgent", "b")

	const hasRack = `{"name": "HasRack", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}`
	c.sh(t, `echo '{"extends": "DefaultProvider", "predicates": [`+hasRack+`]}' |
		helm upgrade berth deploy/berth --reuse-values --set-file policy=- -n `+home)
	for _, p := range []replica{leader, standby} {
		p.awaitText(t, "/metrics", `berth_policy_reloads_total{result="applied"} 1`)
	}
	leader.Stop(t)
	c.route(t, standby)
	c.Create(t, Pod("racked").Requests("cpu=1"))
	c.Await(t, "racked", "Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't have the requested labels.")
	c.sh(t, "berth explain racked | grep 'HasRack'") // which finds the Policy by itself
	c.Delete(t, Pod("urgent"))
	c.Await(t, "racked", "b")
	standby.Stop(t)
	wantQuiet(t, leader.process)
	wantQuiet(t, standby.process)
}

func (c installation) admit(t testing.TB, namespace string, template v1.PodTemplateSpec) (*v1.Pod, error) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial", Labels: template.Labels}, Spec: template.Spec}
	return c.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// schedulerFor returns the scheduler that admission gives a pod.
func (c installation) schedulerFor(t *testing.T, namespace string, template v1.PodTemplateSpec) string {
	return Must(c.admit(t, namespace, template)).Spec.SchedulerName
}

func webFor(scheduler string) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: Labels("app=web")}, Spec: podFor(scheduler, "").Build().Spec}
}

func (c installation) awaitRouting(t *testing.T, namespace, to string) {
	t.Helper()
	testcluster.Eventually(t, "the pods of "+namespace+" to go to "+to, func() bool { return c.schedulerFor(t, namespace, webFor("")) == to })
}

func (c installation) neverRoutesItself(t *testing.T) {
	c.asInTheManual(t, "route.namespaces={shop}")
	c.awaitRouting(t, "shop", "berth")
	c.awaitRouting(t, "default", v1.DefaultSchedulerName)
	const everyNamespace = `{"matchExpressions": [{"key": "any", "operator": "DoesNotExist"}]}`
	c.sh(t, "helm upgrade berth deploy/berth -n "+home+" --reuse-values --set-json 'route.namespaceSelector="+everyNamespace+"'")
	c.awaitRouting(t, "default", "berth")
	got := []string{
		c.schedulerFor(t, home, c.template(t, "berth")), c.schedulerFor(t, metav1.NamespaceSystem, webFor("")),
		c.schedulerFor(t, "shop", webFor("other")),
	}
	if want := []string{v1.DefaultSchedulerName, v1.DefaultSchedulerName, "other"}; !slices.Equal(got, want) {
		t.Errorf("berth's pod, one of kube-system and another scheduler's go to %q, want %q", got, want)
	}
}

func (c installation) extends(t *testing.T) {
	const name = "stock-berth"
	const values = "--set mode=extender,schedulerName=stock,image.repository=r --set-file policy=examples/policies/zone-and-racks.json"
	c.sh(t, "helm install stock deploy/berth -n "+home+" "+values)
	c.awaitQuota(t, name)
	if got := c.schedulerFor(t, home, c.template(t, name)); got != v1.DefaultSchedulerName {
		t.Errorf("the extender's pod goes to %s", got)
	}
	e := c.start(t, name)
	e.awaitOK(t, "/readyz")
	// In a pod, it would find both the extender and its token by itself.
	config := Must(c.Client.CoreV1().ConfigMaps(home).Get(t.Context(), name, metav1.GetOptions{})).Data["kube-scheduler.yaml"]
	config = strings.Replace(config, "127.0.0.1:8888", e.addressAfter(t, `the extender" https=false`), 1)
	config += "clientConnection: {kubeconfig: " + c.KubeconfigAs(t, home, name) + "}\n"
	args := c.template(t, name).Spec.Containers[1].Args
	args = append(args, "--config="+testcluster.File(t, config), "--leader-elect")
	testcluster.RunKubeScheduler(t, testcluster.Current, args...)

	c.Create(t, Node("roomy").Has("cpu=64"), Node("racked").Labels("rack=1"), podFor("stock", "web").Requests("cpu=1"))
	c.Await(t, "web", "racked")
	c.sh(t, "berth explain web | grep 'HasRack.*roomy'")
	e.Stop(t)
	wantQuiet(t, e.process)
	c.sh(t, "helm uninstall stock -n "+home)
}

func (c installation) wayBack(t *testing.T) {
	testcluster.RunKubeScheduler(t, testcluster.Current, "--kubeconfig", c.Kubeconfig)
	c.Create(t, Node("a"), Pod("running").On("a"),
		Plain(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
			Spec:       appsv1.ReplicaSetSpec{Selector: Selector("app=web"), Template: webFor("")},
		}))
	awaitReplica := func(want string) {
		testcluster.Eventually(t, "a replica of "+want, func() bool {
			return len(Must(c.Client.CoreV1().Pods("shop").List(t.Context(), metav1.ListOptions{FieldSelector: want})).Items) == 1
		})
	}
	awaitReplica("spec.schedulerName=berth,spec.nodeName=") // and no berth is running

	c.asInTheManual(t, "route.enabled=false")
	c.awaitRouting(t, "shop", v1.DefaultSchedulerName)
	c.asInTheManual(t, "kubectl delete pods")
	c.asInTheManual(t, "helm uninstall")
	awaitReplica("spec.schedulerName=default-scheduler,spec.nodeName=a")
	if c.Pod(t, "running").DeletionTimestamp != nil {
		t.Error("a running pod was deleted")
	}
	const kinds = "clusterroles,clusterrolebindings,flowschemas,validatingwebhookconfigurations,mutatingadmissionpolicies,deployments"
	c.sh(t, `test -z "$(kubectl get `+kinds+` -A -l app.kubernetes.io/name=berth -o name)"`)
}

func (c installation) rebalances(t *testing.T) {
	c.sh(t, "helm upgrade berth deploy/berth -n "+home+" --reuse-values --set 'rebalance.enabled=true,rebalance.args={--nodes=old}'")
	job := Must(c.Client.BatchV1().CronJobs(home).Get(t.Context(), "berth-rebalance", metav1.GetOptions{})).Spec.JobTemplate.Spec.Template
	if _, err := c.admit(t, home, job); err != nil {
		t.Error(err)
	}
	web := Pod("").Labels("app=web").In("moving").On("old")
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "moving", Name: "web"}}
	set.Spec = appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: Selector("app=web"), Template: webFor("berth")}
	c.Create(t, Namespace("moving", ""), Node("old"), Node("new").Labels("rack=1"), web.Named("first"), web.Named("second"), Plain(set))
	defer c.sh(t, "kubectl -n moving delete replicasets,pods --all --force --wait=false")
	testcluster.Eventually(t, "the pods to be adopted", func() bool { return len(c.markBoundPodsReady(t, "moving")) == 2 })
	defer c.start(t, "berth").Stop(t)

	kubeconfig := "--kubeconfig=" + c.KubeconfigAs(t, home, job.Spec.ServiceAccountName)
	run := testcluster.Run(t, "berth", append(job.Spec.Containers[0].Args, kubeconfig)...)
	testcluster.Eventually(t, "the run to end", func() bool {
		c.markBoundPodsReady(t, "moving")
		return !run.Running()
	})
	if log := run.Log(); run.Status(t) != 0 || !strings.Contains(log, "Made 2 of 2 moves") || strings.Contains(log, "forbidden") {
		t.Error("the node was not freed")
	}
}
