package main_test

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/hack/bench/scene"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/scheduler"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

// BenchmarkEngine is what berth simulate times, in this process so that it can be profiled.
func BenchmarkEngine(b *testing.B) {
	for _, w := range slices.Concat(scene.Workloads(), scene.WithOthers()) {
		b.Run(string(w), func(b *testing.B) { benchmarkEngine(b, w, scene.Size{Nodes: 5000, Running: 5000, Pending: 5000}) })
	}
	b.Run("crowded", func(b *testing.B) {
		benchmarkEngine(b, scene.Production, scene.Size{Nodes: 5000, Running: 150_000, Pending: 5000})
	})
	b.Run("wide", func(b *testing.B) {
		benchmarkEngine(b, scene.Production, scene.Size{Nodes: 50_000, Running: 5000, Pending: 5000})
	})
}

func benchmarkEngine(b *testing.B, w scene.Workload, size scene.Size) {
	s, err := scene.New(w, size)
	if err != nil {
		b.Fatal(err)
	}
	profile, err := factory.NewRegistry().Build(&policy.Policy{})
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		b.StopTimer()
		cluster := engine.NewCluster(clock.RealClock{})
		for _, item := range s.Objects() {
			obj := item.(metav1.Object)
			obj.SetUID(types.UID(obj.GetName()))
			cluster.Set(obj)
		}
		b.StartTimer()
		offline := scheduler.Offline{
			Cluster: cluster, ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile },
			Clock: clock.RealClock{}, Store: &fixture.Bindings{Cluster: cluster},
		}
		if pending := offline.Run(b.Context(), s.Pending); pending != nil {
			b.Fatalf("%d pods are left: %s", len(pending), pending[0].Message)
		}
	}
	b.ReportMetric(float64(b.Elapsed()/time.Microsecond)/float64(b.N*len(s.Pending)), "µs/pod")
}
