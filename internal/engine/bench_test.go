package engine_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

const benchNodes, benchPods, benchApps = 5000, 5000, 200

// BenchmarkPlace places and assumes 5,000 pods on 5,000 nodes that already run
// 5,000. Compare µs/pod between "reusing" and "exhaustive" within one run.
func BenchmarkPlace(b *testing.B) {
	web := fixture.Pod("").Labels("app=web").Requests("cpu=100m,memory=500Mi")
	workloads := []struct {
		name string
		pod  func(i int, rng *rand.Rand) fixture.PodBuilder
	}{
		{"basic", func(int, *rand.Rand) fixture.PodBuilder { return web }},
		{"antiaffinity", func(int, *rand.Rand) fixture.PodBuilder {
			return web.Avoids(fixture.Required, fixture.Term(v1.LabelHostname, "app=web"))
		}},
		{"spread", func(int, *rand.Rand) fixture.PodBuilder {
			return web.Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, "app=web")
		}},
		{"deployments", func(_ int, rng *rand.Rand) fixture.PodBuilder { return replicaOf(rng.IntN(benchApps)) }},
		{"distinct", func(i int, rng *rand.Rand) fixture.PodBuilder {
			return web.Labels(fmt.Sprint("app=", i)).Requests(fmt.Sprintf("cpu=%dm,memory=%dMi", 50+rng.IntN(900), 128+i))
		}},
	}
	profile, err := factory.NewRegistry().Build(nil)
	if err != nil {
		b.Fatal(err)
	}
	for _, workload := range workloads {
		rng := rand.New(rand.NewPCG(1, 2))
		pods := make([]*v1.Pod, benchPods)
		for i := range pods {
			pods[i] = workload.pod(i, rng).Named(fmt.Sprint("new-", i)).Build()
		}
		b.Run(workload.name+"/reusing", func(b *testing.B) { placeAll(b, profile, pods, benchCluster) })
		b.Run(workload.name+"/exhaustive", func(b *testing.B) {
			placeAll(b, profile, pods, func() *engine.Cluster { return benchCluster().Exhaustive() })
		})
	}
}

// BenchmarkOwnRules shows what all the recipes together add to the default rules. Each applies to most of the pods.
func BenchmarkOwnRules(b *testing.B) {
	pods, rng := make([]*v1.Pod, benchPods), rand.New(rand.NewPCG(1, 2))
	for i := range pods {
		app := rng.IntN(benchApps)
		pod := replicaOf(app).Named(fmt.Sprint("new-", i)).Limits(fmt.Sprintf("memory=%dMi", 256+16*app))
		limit := fixture.Pick(fixture.NewRandom(uint64(app), 1), "example.com/max-per-node", "example.com/max-per-zone")
		pods[i] = pod.Annotation(limit, "40").Build()
	}
	all := &policy.Policy{Extends: factory.DefaultProvider}
	for _, path := range fixture.Must(filepath.Glob("../../examples/policies/*.*")) {
		recipe := fixture.Must(policy.Load(path))
		all.Variables = append(all.Variables, recipe.Variables...)
		all.Predicates = append(all.Predicates, recipe.Predicates...)
		all.Priorities = append(all.Priorities, recipe.Priorities...)
	}
	var took [2]time.Duration
	for b.Loop() {
		for i, p := range []*policy.Policy{nil, all} {
			took[i] += timeToPlace(b, fixture.Must(factory.NewRegistry().Build(p)), pods, benchCluster())
		}
	}
	b.ReportMetric(float64(took[0].Microseconds())/float64(b.N*len(pods)), "µs/pod-default")
	b.ReportMetric(float64(took[1])/float64(took[0]), "times-default")
}

func placeAll(b *testing.B, profile *algorithm.Profile, pods []*v1.Pod, newCluster func() *engine.Cluster) {
	b.Helper()
	var took time.Duration
	for b.Loop() {
		took += timeToPlace(b, profile, pods, newCluster())
	}
	b.ReportMetric(float64(took.Microseconds())/float64(b.N*len(pods)), "µs/pod")
}

func timeToPlace(b *testing.B, profile *algorithm.Profile, pods []*v1.Pod, cluster *engine.Cluster) time.Duration {
	b.Helper()
	runtime.GC() // of what building the cluster has left
	began := time.Now()
	for _, pod := range pods {
		placement, err := cluster.Place(b.Context(), profile, pod, 0)
		if err != nil || placement.Node == "" {
			b.Fatalf("Place(%s) = %+v, %v", pod.Name, placement.Rejection, err)
		}
		cluster.Assume(pod, placement.Node)
	}
	return time.Since(began)
}

// replicaOf gives each app a size and one of four kinds of constraint.
func replicaOf(app int) fixture.PodBuilder {
	name := fmt.Sprint("app-", app)
	pod := fixture.Pod("").Labels("app="+name).OwnedBy("apps/v1", "ReplicaSet", name).
		Requests(fmt.Sprintf("cpu=%dm,memory=%dMi", 50+5*app, 128+8*app))
	return [...]fixture.PodBuilder{
		pod.Avoids(100, fixture.Term(v1.LabelHostname, "app="+name)),
		pod.Avoids(fixture.Required, fixture.Term(v1.LabelHostname, "app="+name)),
		pod.Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, "app="+name),
		pod.NodeSelector(fmt.Sprint("pool=", app%5)),
	}[app%4]
}

func benchCluster() *engine.Cluster {
	cluster := engine.NewCluster(clock.RealClock{})
	for i := range benchNodes {
		name := fmt.Sprint("node-", i)
		labels := fmt.Sprint("rack=", i%50, ",pool=", i%5, ",karpenter.sh/capacity-type=", [...]string{"on-demand", "spot", "spot"}[i/15%3])
		cluster.Set(fixture.Node(name).Has("cpu=16,memory=64Gi").Zone(fmt.Sprint(i % 3)).Labels(labels).
			Created(time.Now().Add(-time.Duration(i) * 8 * time.Minute)).Build())
		cluster.Set(fixture.NodeMetrics(name, fmt.Sprintf("cpu=%dm,memory=%dMi", 100+i*7%9000, 1000+i*13%40000), time.Now()))
		old := fixture.Pod(fmt.Sprint("old-", i)).Labels(fmt.Sprint("app=old-", i%benchApps))
		cluster.Set(old.Requests("cpu=100m,memory=256Mi").On(name).Build())
	}
	cluster.Set(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Annotations: fixture.Labels("example.com/cores-per-zone=9000")}})
	for app := range benchApps {
		cluster.Set(fixture.ReplicaSet(fmt.Sprint("app-", app), fmt.Sprint("app=app-", app)).Object())
	}
	return cluster
}
