package factory

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/fixture"
)

// BenchmarkListingPods reports the memory that is live when a list of 50,000
// running pods is complete, which is the peak. It should not depend on their environments.
func BenchmarkListingPods(b *testing.B) {
	for _, size := range []int{0, 16 << 10} {
		b.Run("environment="+strconv.Itoa(size), func(b *testing.B) {
			for b.Loop() {
				list := listPods(b, 100, size)
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapAlloc>>20), "MiB")
				runtime.KeepAlive(list)
			}
		})
	}
}

// listPods has a feed list so many pages of running pods, each with an environment of that size.
func listPods(tb testing.TB, pages, size int) apiruntime.Object {
	pods := &cache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (apiruntime.Object, error) {
		page := &v1.PodList{Items: make([]v1.Pod, options.Limit)}
		if pages--; pages > 0 {
			page.Continue = "more"
		}
		for i := range page.Items {
			page.Items[i] = *fixture.Pod("p").On("a").Requests("cpu=1").Build()
			page.Items[i].Spec.Containers[0].Env = []v1.EnvVar{{Name: "BIG", Value: strings.Repeat("x", size)}}
		}
		return page, nil
	}}
	list, err := podFeed("pods", pods, nil).list(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	return list
}

func TestAListOfRunningPodsKeepsNoEnvironment(t *testing.T) {
	pods, err := meta.ExtractList(listPods(t, 2, 1))
	if err != nil || len(pods) != 1000 {
		t.Fatalf("got %d pods (%v), want two pages of 500", len(pods), err)
	}
	for _, pod := range pods {
		if c := pod.(*v1.Pod).Spec.Containers[0]; c.Env != nil || c.Resources.Requests == nil {
			t.Fatalf("the container is %+v, want its requests alone", c)
		}
	}
}
