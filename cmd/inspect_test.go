package cmd_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// An outcome is what a command that has ended has printed.
type outcome struct {
	stdout, stderr string
	status         int
}

func finish(t *testing.T, command *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func berth(t *testing.T, args ...string) outcome {
	t.Helper()
	command := exec.CommandContext(t.Context(), "berth", args...)
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return finish(t, command)
}

// ok returns the standard output of a command that must succeed.
func (o outcome) ok(t *testing.T) string {
	t.Helper()
	if o.status != 0 {
		t.Fatalf("exit status %d: %s", o.status, o.stderr)
	}
	return o.stdout
}

func decode[T any](t *testing.T, o outcome) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.ok(t)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

type answer struct {
	Pods       []diagnose.Explanation
	DaemonSets []diagnose.DaemonSet
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// populate makes a random cluster, and returns the pods that have no node.
func populate(t *testing.T, c *testcluster.Cluster, r Random, pending int) (pods []PodBuilder) {
	for i := range r.Nodes {
		c.Create(t, r.Node(fmt.Sprint("n", i)))
	}
	for i := range 2 * r.Nodes {
		c.Create(t, r.Pod(fmt.Sprint("old-", i)).On(r.NodeName()))
	}
	for i := range pending {
		pods = append(pods, r.Pod(fmt.Sprint("new-", i)))
	}
	return pods
}

func startWithNamespaces(t *testing.T) *testcluster.Cluster {
	c := clusters.Borrow(t)
	c.Create(t, Namespace("shop", "team=red"), Namespace("lab", "team=blue"))
	return c
}

func TestInspectingARealServer(t *testing.T) {
	t.Parallel()
	c, r := startWithNamespaces(t), NewRandom(1, 10)
	for _, pod := range populate(t, c, r, 30) {
		c.Create(t, pod)
	}
	secretive := Pod("").Labels("app=web").Requests("cpu=1").Build()
	secretive.Spec.Containers[0].Env = []v1.EnvVar{{Name: "KEY", Value: "hunter2"}}
	c.Create(t, Service("web", "app=web"), Plain(r.DaemonSet("agent")))
	c.Create(t, Class("local", ""), Volume("disk", "local", "1Gi", "n1"), Claim("data", "local", "1Gi"), Pod("stateful").Mounts("data"))
	c.Create(t, Claim("orphan", "gone", "1Gi"), Pod("stuck").Mounts("orphan").Gated("example.com/quota"))
	c.Create(t, Plain(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "front"}, Spec: appsv1.DeploymentSpec{
		Selector: Selector("app=web,role=front"),
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: Labels("app=web,role=front")}, Spec: secretive.Spec},
	}}))

	t.Run("the server, a snapshot and kubectl's output give one answer", func(t *testing.T) { sourcesAgree(t, c) })
	t.Run("every request is a GET", func(t *testing.T) { commandsOnlyRead(t, c) })
	t.Run("a viewer of one namespace is not told that a pod fits", func(t *testing.T) { viewerGetsEvidence(t, c) })
	t.Run("it works as a kubectl plugin", func(t *testing.T) { worksAsAPlugin(t, c) })
}

func sourcesAgree(t *testing.T, c *testcluster.Cluster) {
	zipped := filepath.Join(t.TempDir(), "cluster.json.gz")
	const expression = "!('closed' in node.metadata.annotations) && pod.spec.dnsPolicy != ''"
	policy := testcluster.File(t, `{"predicates": [{"argument": {"cel": {"expression": "`+expression+`"}}}]}`)
	c.Create(t, Node("closed").Has("cpu=99").With(func(n *v1.Node) {
		n.Annotations = map[string]string{"closed": "yes", "password": "hunter2"}
	}))
	berth(t, "snapshot", zipped, "--kubeconfig", c.Kubeconfig, "--policy-config-file", policy).ok(t)
	if strings.Contains(berth(t, "snapshot", "--kubeconfig", c.Kubeconfig, "--policy-config-file", policy).ok(t), "hunter2") {
		t.Error("the snapshot has a secret")
	}
	listing := finish(t, c.Kubectl(t, "get", "nodes,ns,pods,svc,deploy,ds,pvc,pv,sc", "-A", "-o", "yaml")).ok(t)

	commands := []string{
		"explain",
		"explain --policy-config-file " + policy,
		"explain deploy/front ds/agent old-1",
		"simulate --drain n1 --scale deploy/front=5",
	}
	for _, command := range commands {
		ask := func(source ...string) string {
			out := berth(t, slices.Concat(strings.Fields(command), source, []string{"-o", "json", "--now", "2100-01-01T00:00:00Z"})...).ok(t)
			out, _, _ = strings.Cut(out, `"policy"`) // kubectl's output may be incomplete, and timings differ
			return out
		}
		live := ask("--kubeconfig", c.Kubeconfig)
		wantAll(t, live, `"node": "n`)
		for _, file := range []string{zipped, testcluster.File(t, listing)} {
			if diff := cmp.Diff(live, ask("-f", file)); diff != "" {
				t.Errorf("%s: -live +%s:\n%s", command, filepath.Base(file), diff)
			}
		}
	}
}

func commandsOnlyRead(t *testing.T, c *testcluster.Cluster) {
	target, _ := url.Parse(c.Config.Host)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0) // of watches that end with their command
	proxy.Transport, _ = rest.TransportFor(c.Config)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("berth sent %s %s", r.Method, r.URL)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()
	manifest := testcluster.File(t, "{apiVersion: v1, kind: Pod, metadata: {name: extra}, "+
		"spec: {priority: 9, containers: [{name: c, resources: {limits: {cpu: 2}}}]}}")
	commands := []string{
		"snapshot", "explain", "status", "gc --quarantine=0 -o json", "capacity deploy/front",
		"simulate --drain n0 --add-nodes n1=2 --repack --apply " + manifest,
	}
	for _, command := range commands {
		if berth(t, append(strings.Fields(command), "--server", server.URL, "--kubeconfig", os.DevNull)...).ok(t) == "" {
			t.Errorf("%s printed nothing", command)
		}
	}
}

func viewerGetsEvidence(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Pod("tiny"), Plain(&rbacv1.RoleBinding{ // the role view is gathered from this one by a controller
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "viewer"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "viewer"}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:aggregate-to-view"},
	}))
	c.Create(t, Plain(&v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "default", Name: "e"},
		InvolvedObject: v1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "stuck", UID: c.Pod(t, "stuck").UID},
		Reason:         "Waiting",
		Message:        "for quota",
	}))
	viewer := c.KubeconfigFor(t, "viewer")
	var got outcome
	testcluster.Eventually(t, "the role to take effect", func() bool {
		got = berth(t, "explain", "stuck", "tiny", "--kubeconfig", viewer)
		return got.status == 0
	})
	wantAll(t, got.stdout, "default/tiny was not judged: it takes the right to list nodes and pods across the cluster",
		"Its condition is SchedulingGated", "its gate example.com/quota", "Its claim orphan is not bound", "Event Waiting: for quota")
	wantAll(t, got.stderr, "storageclasses.storage.k8s.io")

	// Nodes without the other namespaces' pods would look empty.
	c.Create(t, Plain(&rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "nodes"},
		Rules:      []rbacv1.PolicyRule{{Verbs: []string{"list"}, APIGroups: []string{""}, Resources: []string{"nodes"}}},
	}))
	bindRole(t, c, "viewer", "nodes")
	var partial string
	testcluster.Eventually(t, "the nodes to be readable", func() bool {
		partial = berth(t, "snapshot", "--kubeconfig", viewer).ok(t)
		return strings.Contains(partial, `"kind":"Node"`)
	})
	for _, source := range [][]string{{"--kubeconfig", viewer}, {"-f", testcluster.File(t, partial)}} {
		pod := decode[answer](t, berth(t, append(source, "explain", "tiny", "-o", "json")...)).Pods[0]
		if !pod.Unjudged || pod.Node != "" || len(pod.Nodes) > 0 {
			t.Errorf("with %v the viewer is told %+v", source[0], pod)
		}
		if got := berth(t, append(source, "simulate", "--fail-on-pending")...); got.status != 1 || got.stdout != "" {
			t.Errorf("with %v simulate gives %+v", source[0], got)
		}
	}
}

func worksAsAPlugin(t *testing.T, c *testcluster.Cluster) {
	wantAll(t, finish(t, c.Kubectl(t, "berth", "explain", "stateful", "-n", "default")).ok(t), "default/stateful")
	wantAll(t, finish(t, c.Kubectl(t, "berth", "explain", "--help")).ok(t), "kubectl berth explain")
}
