package conformance_test

import (
	_ "embed"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/config/schedconfig"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var liveSeeds = flag.Uint64("live.seeds", 2, "how many random clusters to try the real kube-scheduler on")

var clusters testcluster.Pool

func TestMain(m *testing.M) { os.Exit(clusters.Run(m)) }

//go:embed testdata/tuned.yaml
var tunedConfig string

// The real kube-scheduler places random pods one by one. Each must get the
// scores, the message or the victims that berth gives it. Unlike the
// recordings, this covers resizing and kube-scheduler's oddities.
func TestRunningKubeSchedulerAgrees(t *testing.T) {
	server := clusters.Borrow(t)
	profile, err := factory.NewRegistry().Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	tuned, err := schedconfig.Read("tuned.yaml", strings.NewReader(tunedConfig))
	if err != nil {
		t.Fatal(err)
	}
	twin := &twin{server: server}
	for name, labels := range map[string]string{"shop": "team=red", "lab": "team=blue"} {
		server.Create(t, fixture.Namespace(name, labels))
		twin.namespaces = append(twin.namespaces, fixture.Namespace(name, labels))
	}
	for seed := range *liveSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := fixture.NewRandom(seed, 8)
			twin.populate(t, random)
			twin.startKubeScheduler(t)
			for i := range 40 {
				twin.probe(t, profile, random.Pod(fmt.Sprint("probe-", i)))
			}
		})
		t.Run(fmt.Sprint("configured/seed=", seed), func(t *testing.T) {
			random := fixture.NewRandom(seed, 8)
			twin.populate(t, random)
			twin.runKubeScheduler(t, tunedConfig)
			for i := range 60 {
				p := tuned.Profiles[i%len(tuned.Profiles)]
				twin.probe(t, p.Profile, random.Pod(fmt.Sprint("probe-", i)).With(func(pod *v1.Pod) { pod.Spec.SchedulerName = p.SchedulerName }))
			}
		})
		t.Run(fmt.Sprint("preemption/seed=", seed), func(t *testing.T) {
			random := fixture.NewRandom(seed, 6)
			twin.populate(t, random)
			twin.fill(t, random)
			twin.startKubeScheduler(t)
			for i := range 15 {
				twin.probeVictims(t, profile, random.Pod(fmt.Sprint("urgent-", i)).Priority(1+random.Int32N(4)))
			}
		})
	}
}

// A twin is a real cluster and berth's copy of it.
type twin struct {
	server     *testcluster.Cluster
	copy       *engine.Cluster
	namespaces []fixture.Object
	started    int64
	scheduler  testcluster.Process
}

func (w *twin) create(t *testing.T, obj metav1.Object) {
	t.Helper()
	w.server.Create(t, fixture.Plain(obj)) // which fills in the server's defaults
	w.copy.Set(obj)
}

func (w *twin) populate(t *testing.T, r fixture.Random) {
	t.Helper()
	w.copy, w.started = engine.NewCluster(clock.RealClock{}), 0
	for _, namespace := range w.namespaces {
		w.copy.Set(namespace.Object())
	}
	seen := map[string]bool{}
	for range 16 {
		obj := r.Other()
		if key := fmt.Sprintf("%T %s %s", obj, obj.GetNamespace(), obj.GetName()); obj.GetNamespace() != "" && !seen[key] {
			seen[key] = true
			w.create(t, obj)
		}
	}
	for i := range r.Nodes {
		w.create(t, r.Node(fmt.Sprint("n", i)).Build())
		pod := r.Pod(fmt.Sprint("running-", i)).On(r.NodeName()).Build()
		w.create(t, pod)
		pod.Status.ContainerStatuses = []v1.ContainerStatus{{
			Name: "main", Resources: &v1.ResourceRequirements{Requests: fixture.Resources(fixture.Pick(r, "", "cpu=1", "cpu=50m,memory=2Gi"))},
		}}
		pod.Status.StartTime = w.nextStart()
		if r.OneIn(3) {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: v1.PodReasonInfeasible}}
		}
		if _, err := w.server.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
		w.copy.Set(pod)
	}
}

func (w *twin) probe(t *testing.T, profile *algorithm.Profile, builder fixture.PodBuilder) {
	t.Helper()
	pod := builder.Build()
	w.create(t, pod)
	e, err := w.copy.Explain(t.Context(), profile, pod, 0)
	if err != nil {
		t.Fatal(err)
	}
	testcluster.Eventually(t, "a decision on "+pod.Name, func() bool {
		pod, err = w.server.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		return err != nil || testcluster.Fate(pod) != ""
	})
	if err != nil {
		t.Fatal(err)
	}
	w.copy.Set(pod)

	if e.Rejection != nil {
		if got := testcluster.Fate(pod); !strings.HasPrefix(got, "Unschedulable: "+e.Rejection.Message) {
			t.Fatalf("%s: kube-scheduler says %q, and berth %q", pod.Name, got, e.Rejection.Message)
		}
		w.server.Delete(t, builder)
		return
	}
	got := map[string]int64{}
	for _, node := range e.Nodes {
		if len(node.Refusals) == 0 {
			got[node.Name] = node.Total
		}
	}
	want := w.loggedScores(pod.Name)
	if len(want) == 0 { // a lone feasible node is not scored
		want[testcluster.Fate(pod)] = got[e.Node]
	}
	if !maps.Equal(got, want) {
		t.Fatalf("%s: kube-scheduler gives %v, and berth %v", pod.Name, want, got)
	}
}

func (w *twin) loggedScores(pod string) map[string]int64 {
	scores := map[string]int64{}
	line := regexp.MustCompile(`final score for pod" pod="\w+/` + pod + `" node="(\w+)" score=(\d+)`)
	for _, match := range line.FindAllStringSubmatch(w.scheduler.Log(), -1) {
		scores[match[1]], _ = strconv.ParseInt(match[2], 10, 64)
	}
	return scores
}

func (w *twin) startKubeScheduler(t *testing.T) {
	t.Helper()
	w.runKubeScheduler(t, "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: berth}]\n")
}

func (w *twin) runKubeScheduler(t *testing.T, config string, flags ...string) {
	t.Helper()
	config += fmt.Sprintf("clientConnection: {kubeconfig: %q}", w.server.Kubeconfig)
	flags = append(flags, "--config", testcluster.File(t, config), "--vmodule=schedule_one=10,eventhandlers=3")
	w.scheduler = testcluster.RunKubeScheduler(t, testcluster.Current, flags...)
}
