package cmd_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth-scheduler/berth/internal/engine/gang"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var gangSeeds = flag.Uint64("gang.seeds", 2, "how many seeds TestGangsAreBoundWholeThroughFailuresAndAChangeOfLeader tries")

const gangNodes, gangRacks, gangNodeCores = 9, 3, 4

func TestGangsAreBoundWholeThroughFailuresAndAChangeOfLeader(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	for _, version := range podGroupVersions() {
		c.InstallCRD(t, version.String(), "PodGroup", `{"minMember": {"type": "integer"}}`)
	}
	for seed := range *gangSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { gangsCompete(t, c, rand.New(rand.NewPCG(seed, 0))) })
	}
	t.Run("a new leader runs a Job's last worker again", func(t *testing.T) { lastWorkerIsRetried(t, c) })
	t.Run("a plan sends a PodGroup as a dry run", func(t *testing.T) {
		c.Create(t, Node("a"))
		group := testcluster.File(t, string(Must(job{name: "job", dialect: gang.Volcano, size: 2}.group().MarshalJSON())))
		berth(t, "simulate", "--kubeconfig", c.Kubeconfig, "--apply", group, "--dry-run=server", "--fail-on-pending").ok(t)
	})
}

func podGroupVersions() map[gang.Dialect]schema.GroupVersion {
	return map[gang.Dialect]schema.GroupVersion{
		gang.Coscheduling: {Group: string(gang.Coscheduling), Version: "v1alpha1"},
		gang.Volcano:      {Group: string(gang.Volcano), Version: "v1beta1"},
	}
}

// A job is a gang or, without a dialect, a single pod.
type job struct {
	name        string
	dialect     gang.Dialect
	size, cores int
	inOneRack   bool
}

func (j job) group() *unstructured.Unstructured {
	group := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"minMember": int64(j.size)}}}
	group.SetGroupVersionKind(podGroupVersions()[j.dialect].WithKind("PodGroup"))
	group.SetNamespace(metav1.NamespaceDefault)
	group.SetName(j.name)
	if j.inOneRack {
		group.SetAnnotations(map[string]string{gang.TopologyAnnotation: "rack"})
	}
	return group
}

func (j job) objects() []Object {
	pod := Pod(j.name).Labels("job=" + j.name).Requests(fmt.Sprint("cpu=", j.cores))
	if j.dialect == "" {
		return []Object{pod}
	}
	objects := []Object{Plain(j.group())}
	for i := range j.size {
		objects = append(objects, pod.Named(fmt.Sprint(j.name, "-", i)).InGang(j.dialect, j.name))
	}
	return objects
}

func randomJobs(rng *rand.Rand) (jobs []job, objects []Object) {
	for i := range 16 {
		j := job{name: fmt.Sprint("job", i), size: 1, cores: 1 + rng.IntN(3)}
		if i%3 != 0 {
			j.dialect, j.size, j.inOneRack = []gang.Dialect{gang.Coscheduling, gang.Volcano}[i%2], 2+rng.IntN(4), rng.IntN(2) == 0
		}
		jobs, objects = append(jobs, j), append(objects, j.objects()...)
	}
	rng.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
	return jobs, objects
}

// A flakyBinder fails some Bindings before they are stored and some after, and all of them once it has let a number through.
type flakyBinder struct {
	mu   sync.Mutex
	rng  *rand.Rand
	left int
}

func (f *flakyBinder) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if !strings.HasSuffix(r.URL.Path, "/binding") {
		server.ServeHTTP(w, r)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	luck := f.rng.IntN(8)
	switch {
	case f.left == 0 || luck == 0:
		testcluster.Refuse(w, http.StatusForbidden, "Forbidden")
	case luck == 1:
		f.left--
		server.ServeHTTP(httptest.NewRecorder(), r)
		testcluster.Refuse(w, http.StatusInternalServerError, "InternalError")
	default:
		f.left--
		server.ServeHTTP(w, r)
	}
}

func (f *flakyBinder) isSpent() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.left == 0
}

func gangsCompete(t *testing.T, c *testcluster.Cluster, rng *rand.Rand) {
	for i := range gangNodes {
		c.Create(t, Node(fmt.Sprint(i)).Labels(fmt.Sprint("rack=", i%gangRacks)).Has(fmt.Sprint("cpu=", gangNodeCores)))
	}
	start := func(bindings int) (process, *flakyBinder) {
		binder := &flakyBinder{rng: rand.New(rand.NewPCG(rng.Uint64(), 0)), left: bindings}
		return startBerth(t, "schedule", append([]string{"--kubeconfig", c.Proxy(t, binder.serve)}, longLease...)...), binder
	}
	lease := Plain(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "berth"}})
	defer c.Delete(t, lease)
	jobs, objects := randomJobs(rng)
	c.Create(t, objects[:len(objects)*3/4]...)
	leader, binder := start(3 + rng.IntN(7))
	leader.awaitLog(t, "Scheduling pods")
	standby, _ := start(-1)
	c.Create(t, objects[len(objects)*3/4:]...)
	testcluster.Eventually(t, "the first leader's last Binding", binder.isSpent)
	leader.Signal(syscall.SIGKILL)
	leader.Status(t)
	c.Delete(t, lease) // as if it had expired

	for range 2 { // the second time, with the room of two jobs that have ended
		bound := awaitGangs(t, c, jobs)
		for _, j := range bound[:min(2, len(bound))] {
			for _, obj := range j.objects() {
				c.Delete(t, obj)
			}
			jobs = slices.DeleteFunc(jobs, func(other job) bool { return other == j })
		}
	}
	awaitGangs(t, c, jobs)
	standby.Stop(t)
}

// awaitGangs waits until each job is bound whole, or has no room, and its PodGroup says which. It returns those that are bound.
func awaitGangs(t *testing.T, c *testcluster.Cluster, jobs []job) (bound []job) {
	t.Helper()
	var fault, last string
	testcluster.Eventually(t, "the gangs to settle", func() bool {
		pods := Must(c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})).Items
		nodesOf, free := occupancy(t, pods)
		bound, fault = nil, ""
		for _, j := range jobs {
			if len(nodesOf[j.name]) > 0 {
				bound = append(bound, j)
			}
			fault += j.fault(nodesOf[j.name], free)
		}
		for _, j := range jobs {
			if fault == "" {
				fault = j.statusFault(t, c, slices.Contains(bound, j))
			}
		}
		if fault != last {
			t.Log(fault)
		}
		last = fault
		return fault == ""
	})
	return bound
}

// occupancy returns the numbers of each job's nodes, and the cores that each node has free.
func occupancy(t *testing.T, pods []v1.Pod) (nodesOf map[string][]int, free []int) {
	t.Helper()
	nodesOf, free = map[string][]int{}, slices.Repeat([]int{gangNodeCores}, gangNodes)
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			node := int(pod.Spec.NodeName[0] - '0')
			nodesOf[pod.Labels["job"]] = append(nodesOf[pod.Labels["job"]], node)
			free[node] -= int(pod.Spec.Containers[0].Resources.Requests.Cpu().Value())
		}
	}
	if slices.Min(free) < 0 {
		t.Fatalf("a node is overcommitted: %v", free)
	}
	return nodesOf, free
}

func (j job) fault(nodes, free []int) string {
	domainOf := func(node int) int {
		if j.inOneRack {
			return node % gangRacks
		}
		return 0
	}
	room := make([]int, gangRacks)
	for node, cores := range free {
		room[domainOf(node)] += cores / j.cores
	}
	switch {
	case len(nodes) == 0 && slices.Max(room) >= j.size:
		return fmt.Sprintf("%v would fit in %v. ", j, free)
	case len(nodes) > 0 && len(nodes) < j.size:
		return fmt.Sprintf("%v is bound only to %v. ", j, nodes)
	case slices.ContainsFunc(nodes, func(node int) bool { return domainOf(node) != domainOf(nodes[0]) }):
		return fmt.Sprintf("%v is in several racks: %v. ", j, nodes)
	}
	return ""
}

func (j job) statusFault(t *testing.T, c *testcluster.Cluster, isBound bool) string {
	t.Helper()
	if j.dialect == "" {
		return ""
	}
	phases := map[gang.Dialect]map[bool]string{
		gang.Coscheduling: {false: "Pending", true: "Scheduling"},
		gang.Volcano:      {false: "Inqueue", true: "Running"},
	}
	groups := dynamic.NewForConfigOrDie(c.Config).Resource(podGroupVersions()[j.dialect].WithResource("podgroups"))
	group := Must(groups.Namespace(metav1.NamespaceDefault).Get(t.Context(), j.name, metav1.GetOptions{}))
	if phase, _, _ := unstructured.NestedString(group.Object, "status", "phase"); phase != phases[j.dialect][isBound] {
		return fmt.Sprintf("%v is in the phase %q. ", j, phase)
	}
	return ""
}

func lastWorkerIsRetried(t *testing.T, c *testcluster.Cluster) {
	j := job{name: "train", dialect: gang.Volcano, size: 2}
	worker := Pod("").OwnedBy("batch/v1", "Job", j.name).InGang(j.dialect, j.name)
	c.Create(t, Node("a"), Plain(j.group()), worker.Named("done").On("a"), worker.Named("retry"))
	pods, success := c.Client.CoreV1().Pods(metav1.NamespaceDefault), []byte(`{"status": {"phase": "Succeeded"}}`)
	Must(pods.Patch(t.Context(), "done", types.MergePatchType, success, metav1.PatchOptions{}, "status"))
	leader := startBerth(t, "schedule", "--kubeconfig", c.Kubeconfig, "--leader-elect=false")
	defer leader.Stop(t)
	c.Await(t, "retry", "a")
}
