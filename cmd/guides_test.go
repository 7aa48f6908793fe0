package cmd_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// followsTheGuides runs the sh blocks of the guides, which are the commands that need a cluster.
func (c installation) followsTheGuides(t *testing.T) {
	c.sh(t, "helm uninstall berth --ignore-not-found -n "+home) // the shadow guide starts without berth
	c.RunControllers(t, "deployment")
	testcluster.RunKubeScheduler(t, testcluster.Current, "--kubeconfig", c.Kubeconfig)

	// kube-scheduler prefers the large node, which the guides' Policy refuses for having no rack.
	web := webFor("")
	web.Spec.Containers = Pod("").Requests("cpu=1").Build().Spec.Containers
	web.Spec.Containers[0].Name = "web" // as in the manifests that the guides apply
	c.Create(t, Namespace("store", ""),
		Node("rackless").Zone("east").Has("cpu=64,memory=256Gi").Labels("kubernetes.io/os=linux"),
		Node("racked").Zone("west").Has("cpu=4,memory=32Gi").Labels("kubernetes.io/os=linux,rack=1"),
		Plain(&appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: "store", Name: "web"},
			Spec:       appsv1.DeploymentSpec{Selector: Selector("app=web"), Template: web},
		}))
	c.awaitWeb(t, v1.DefaultSchedulerName, "rackless")

	t.Run("shadow-mode", c.followsTheShadowGuide)
	for _, name := range []string{"pending-pod", "gate-a-deploy"} {
		t.Run(name, func(t *testing.T) {
			// These write files, so they run in a folder of their own.
			folder := t.TempDir()
			c.sh(t, "cp -R examples '"+folder+"'")
			for _, command := range shellBlocks(t, name) {
				c.sh(t, "cd '"+folder+"'\n"+command)
			}
		})
	}

	// No garbage collector runs here, to remove what the Deployments made.
	for _, namespace := range []string{"store", home} {
		c.sh(t, "kubectl -n "+namespace+" delete deployments,replicasets,pods --all --force --wait=false")
	}
}

func (c installation) followsTheShadowGuide(t *testing.T) {
	commands := shellBlocks(t, "shadow-mode")
	next := func(text string) string {
		t.Helper()
		if len(commands) == 0 || !strings.Contains(commands[0], text) {
			t.Fatalf("the guide's next command should have %q, but those left are %q", text, commands)
		}
		command := commands[0]
		commands = commands[1:]
		return command
	}

	const address = "127.0.0.1:10251" // which may be in use on this machine
	script := "cd ..; exec " + strings.Replace(next("--shadow"), address, "127.0.0.1:0", 1)
	shadow := process{testcluster.Run(t, "env", "KUBECONFIG="+c.Kubeconfig, "sh", "-ec", script)}
	shadow.awaitLog(t, "Judging")
	c.sh(t, next("rollout restart"))
	shadow.awaitLog(t, "The Policy would have refused a binding")
	shadow.awaitText(t, "/metrics", `berth_shadow_refusals_total{rule="OnePerRack"} 1`)
	showMetrics := strings.Replace(next("/metrics"), address, shadow.address(t), 1)
	if _, err := exec.LookPath("curl"); err == nil {
		c.sh(t, showMetrics)
	}
	shadow.Stop(t)
	c.awaitWeb(t, v1.DefaultSchedulerName, "rackless")

	c.sh(t, next("helm install"))
	c.awaitQuota(t, "berth")
	testcluster.Eventually(t, "both of berth's pods to be bound", func() bool { return len(c.markBoundPodsReady(t, home)) == 2 })
	c.sh(t, next("rollout status"))
	leader := c.start(t, "berth")
	c.route(t, leader)
	leader.awaitLog(t, "Scheduling pods")

	c.sh(t, next(`"schedulerName": "berth"`))
	c.awaitWeb(t, "berth", "racked")
	c.sh(t, next("get pods")+" | grep 'berth *racked$'")
	c.sh(t, next("berth explain")+" | grep OnePerRack")

	c.sh(t, next(`"schedulerName": "default-scheduler"`))
	c.sh(t, next("kubectl delete pods"))
	leader.Stop(t) // as uninstalling would
	c.sh(t, next("helm uninstall"))
	c.awaitWeb(t, v1.DefaultSchedulerName, "rackless")
	if len(commands) > 0 {
		t.Errorf("these commands of the guide were not run: %q", commands)
	}
}

// shellBlocks returns the sh blocks of a guide, in order.
func shellBlocks(t *testing.T, guide string) []string {
	t.Helper()
	page := readFromRoot("docs/guides/" + guide + ".md")
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the guide %s has no sh block", guide)
	}
	return blocks
}

// awaitWeb waits until the Deployment store/web has rolled out, and its one pod has this scheduler and node.
func (c installation) awaitWeb(t *testing.T, scheduler, node string) {
	t.Helper()
	testcluster.Eventually(t, scheduler+" to put web on "+node, func() bool {
		pods := c.markBoundPodsReady(t, "store")
		return len(pods) == 1 && pods[0].Spec.SchedulerName == scheduler && pods[0].Spec.NodeName == node
	})
}

// markBoundPodsReady stands in for the kubelets, without which no rollout would finish.
// It returns the namespace's bound pods that belong to a controller and are not being deleted.
func (c installation) markBoundPodsReady(t *testing.T, namespace string) []v1.Pod {
	t.Helper()
	const ready = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	client := c.Client.CoreV1().Pods(namespace)
	var running []v1.Pod
	for _, pod := range Must(client.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})).Items {
		switch {
		case metav1.GetControllerOf(&pod) == nil:
		case pod.DeletionTimestamp != nil:
			c.Delete(t, Plain(&pod))
		default:
			running = append(running, pod)
			if pod.Status.Phase == v1.PodRunning {
				continue
			}
			_, err := client.Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(ready), metav1.PatchOptions{}, "status")
			if err != nil && !apierrors.IsNotFound(err) {
				t.Fatal(err)
			}
		}
	}
	return running
}
