package cmd_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var (
	faultPods = flag.Int("faults.pods", 300, "how many pods TestNothingIsBrokenByFaults churns")
	faultSeed = flag.Uint64("faults.seed", 1, "its seed")
)

// The cluster has three pools of nodes with 4 cpu each. In "churn", pods and nodes
// come and go. "full" is filled with pods of 1 cpu, for urgent pods of 2 cpu to
// evict. "gpu" has fewer devices than there are pods that want one.
const (
	podsPerRound = 15
	churnNodes   = 12
	gpuDevices   = 6
)

// Two replicas work through a proxy that spoils one request in six, while leaders
// are killed and the API server restarts. Only API objects are judged, by arithmetic of the test's own.
func TestNothingIsBrokenByFaults(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	rounds := *faultPods / podsPerRound
	random := rand.New(rand.NewPCG(*faultSeed, 2))
	w := &faultTest{t: t, c: c, proxy: newFaultProxy(t, c, *faultSeed), random: random, victims: map[string]bool{}}
	w.build(rounds)

	for round := range rounds {
		w.churn(round)
		w.await("the round's pods", func(s *state) bool { return s.placeable("churn") <= podsPerRound/3 })
		if round == rounds/2 {
			c.Restart(t)
		} else if round%(rounds/3) == rounds/4 {
			w.killLeader()
		}
	}
	w.proxy.disabled.Store(true)
	w.await("every pod that fits to be bound", func(s *state) bool {
		return s.placeable("churn") == 0 && s.bound("urgent") == w.urgent && s.bound("gpu") == gpuDevices
	})
	t.Logf("faults: %v; replicas started: %d; victims: %d", w.proxy.faultCounts(), w.started, len(w.victims))

	// Each urgent pod needs exactly two victims, so a needless one would be one too many.
	if len(w.victims) != 2*w.urgent {
		t.Errorf("%d urgent pods cost %d victims", w.urgent, len(w.victims))
	}
	w.wantEachDeviceOnce()

	for _, pod := range w.readState().pods {
		c.Delete(t, Plain(&pod))
	}
	w.await("berth's own counts to return to zero", func(*state) bool { return w.replicas[0].isEmpty(t) && w.replicas[1].isEmpty(t) })
}

type faultTest struct {
	t      *testing.T
	c      *testcluster.Cluster
	proxy  *faultProxy
	random *rand.Rand

	replicas        [2]process
	started, urgent int
	victims         map[string]bool
}

func inPool(pool, name string) PodBuilder { return Pod(name).NodeSelector("pool=" + pool) }

// create leaves the objects to go with the server.
func (w *faultTest) create(pods ...PodBuilder) {
	for _, pod := range pods {
		if _, err := w.c.Client.CoreV1().Pods("default").Create(w.t.Context(), pod.Build(), metav1.CreateOptions{}); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *faultTest) build(rounds int) {
	for i := range churnNodes {
		w.c.Create(w.t, Node(fmt.Sprint("churn-", i)).Labels("pool=churn"))
	}
	for i := range min(rounds, 100) {
		node := fmt.Sprint("full-", i)
		w.c.Create(w.t, Node(node).Labels("pool=full"))
		for j := range 4 {
			w.create(inPool("full", fmt.Sprint("filler-", i, "-", j)).Requests("cpu=1").Priority(-1).On(node))
		}
	}
	w.c.Create(w.t, GPUs(), Node("gpu").Labels("pool=gpu"), Devices("gpu", gpuDevices))
}

func (w *faultTest) churn(round int) {
	for i := range podsPerRound {
		group := fmt.Sprint("group=", w.random.IntN(4))
		pod := inPool("churn", fmt.Sprint("churn-", round, "-", i)).Priority(-1).Requests(fmt.Sprint("cpu=", 1+w.random.IntN(2)))
		w.create([]PodBuilder{pod, pod.HostPort("", 80), pod.Labels(group).Avoids(Required, Term(v1.LabelHostname, group))}[w.random.IntN(3)])
	}
	if name := fmt.Sprint("gpu-", round); round < 2*gpuDevices {
		w.c.Create(w.t, DeviceClaim(name, 1))
		w.create(inPool("gpu", name).Uses(name))
	}
	if w.urgent < 100 || round%8 == 0 {
		w.create(inPool("full", fmt.Sprint("urgent-", round)).Requests("cpu=2").Priority(5))
		w.urgent++
	}

	s := w.readState()
	for _, pod := range s.pods {
		if odds := w.random.IntN(10); strings.HasPrefix(pod.Name, "churn") && (odds == 0 || odds < 6 && pod.Spec.NodeName != "") {
			w.c.Delete(w.t, Plain(&pod))
		}
	}
	if round%3 == 0 {
		w.c.Delete(w.t, Node(fmt.Sprint("churn-", round/3)))
		w.c.Create(w.t, Node(fmt.Sprint("churn-", round/3+churnNodes)).Labels("pool=churn"))
	}
}

// await does the kubelets' and the Deployment's work until the condition holds.
func (w *faultTest) await(what string, condition func(*state) bool) {
	w.t.Helper()
	testcluster.Eventually(w.t, what, func() bool {
		for i, replica := range w.replicas {
			if w.started < len(w.replicas) || !replica.Running() {
				w.started++
				w.replicas[i] = startBerth(w.t, "schedule", "--kubeconfig", w.proxy.kubeconfig, "--pod-initial-backoff=100ms", "--pod-max-backoff=2s",
					"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=200ms")
			}
		}
		s := w.readState()
		for _, pod := range s.pods {
			if pod.DeletionTimestamp != nil {
				w.victims[pod.Name] = true
				w.c.Delete(w.t, Plain(&pod))
			}
		}
		return condition(s)
	})
}

func (w *faultTest) killLeader() {
	for _, replica := range w.replicas {
		if strings.Contains(replica.Log(), "Scheduling pods") {
			replica.Signal(syscall.SIGKILL)
			replica.Status(w.t)
		}
	}
}

func (p process) isEmpty(t *testing.T) bool {
	for _, series := range []string{
		`scheduler_cache_size{type="pods"}`, `scheduler_cache_size{type="nominated_pods"}`,
		`scheduler_pending_pods{queue="active"}`, `scheduler_pending_pods{queue="backoff"}`,
		`scheduler_pending_pods{queue="unschedulable"}`, `scheduler_pending_pods{queue="gated"}`,
	} {
		if !p.Running() || p.metric(t, series) != "0" {
			return false
		}
	}
	return true
}

func (w *faultTest) wantEachDeviceOnce() {
	claims, err := w.c.Client.ResourceV1().ResourceClaims("").List(w.t.Context(), metav1.ListOptions{})
	if err != nil {
		w.t.Fatal(err)
	}
	var devices []string
	for _, claim := range claims.Items {
		if a := claim.Status.Allocation; a != nil {
			devices = append(devices, a.Devices.Results[0].Device)
		}
	}
	slices.Sort(devices)
	if len(devices) != gpuDevices || len(slices.Compact(slices.Clone(devices))) != gpuDevices {
		w.t.Errorf("the devices allocated are %v", devices)
	}
}

// A state is the cluster at one moment.
type state struct {
	pods  []v1.Pod
	nodes []v1.Node
	on    map[string][]*v1.Pod
}

// readState fails the test if any node has pods that do not belong together. The test
// looks before it removes any pod, and nothing else removes one.
func (w *faultTest) readState() *state {
	w.t.Helper()
	pods, err := w.c.Client.CoreV1().Pods("default").List(w.t.Context(), metav1.ListOptions{})
	nodes, nodesErr := w.c.Client.CoreV1().Nodes().List(w.t.Context(), metav1.ListOptions{})
	if err != nil || nodesErr != nil {
		w.t.Fatal(err, nodesErr)
	}
	s := &state{pods.Items, nodes.Items, map[string][]*v1.Pod{}}
	for i := range s.pods {
		if pod := &s.pods[i]; pod.Spec.NodeName != "" {
			if !s.fits(pod, pod.Spec.NodeName) {
				w.t.Fatalf("%s does not belong on %s, beside %d others", pod.Name, pod.Spec.NodeName, len(s.on[pod.Spec.NodeName]))
			}
			s.on[pod.Spec.NodeName] = append(s.on[pod.Spec.NodeName], pod)
		}
	}
	return s
}

func (s *state) fits(pod *v1.Pod, node string) bool {
	cpu := pod.Spec.Containers[0].Resources.Requests.Cpu().Value()
	for _, other := range s.on[node] {
		cpu += other.Spec.Containers[0].Resources.Requests.Cpu().Value()
		sameGroup := pod.Labels["group"] != "" && pod.Labels["group"] == other.Labels["group"]
		samePort := pod.Spec.Containers[0].Ports != nil && other.Spec.Containers[0].Ports != nil
		if sameGroup || samePort {
			return false
		}
	}
	return cpu <= 4 && strings.HasPrefix(node, pod.Spec.NodeSelector["pool"])
}

func (s *state) count(prefix string, counts func(*v1.Pod) bool) (n int) {
	for i := range s.pods {
		if strings.HasPrefix(s.pods[i].Name, prefix) && counts(&s.pods[i]) {
			n++
		}
	}
	return n
}

func (s *state) bound(prefix string) int {
	return s.count(prefix, func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
}

// placeable counts the pending pods that would fit somewhere.
func (s *state) placeable(prefix string) int {
	return s.count(prefix, func(pod *v1.Pod) bool {
		return pod.Spec.NodeName == "" && slices.ContainsFunc(s.nodes, func(n v1.Node) bool { return s.fits(pod, n.Name) })
	})
}
