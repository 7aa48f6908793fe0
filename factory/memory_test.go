package factory

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"weak"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// onlooker is an eventHandler that keeps no pod alive.
type onlooker map[string]weak.Pointer[v1.Pod]

func (o onlooker) Set(obj metav1.Object)    { o[obj.GetName()] = weak.Make(obj.(*v1.Pod)) }
func (o onlooker) Delete(obj metav1.Object) { delete(o, obj.GetName()) }

func TestAListKeepsNoRunningPod(t *testing.T) {
	pages := 2
	pods := &cache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (apiruntime.Object, error) {
		page := &v1.PodList{Items: make([]v1.Pod, options.Limit)}
		pages--
		if pages > 0 {
			page.Continue = "more"
		}
		for i := range page.Items {
			page.Items[i] = *fixture.Pod(fmt.Sprint(pages, "-", i)).On("a").Build()
		}
		return page, nil
	}}
	seen := onlooker{}
	f := (&watchSet{factory: NewConfigFactory(fake.NewClientset(), Options{})}).podWatch("pods", pods, seen)
	if err := f.Add(fixture.Pod("gone").On("a").Build()); err != nil {
		t.Fatal(err)
	}
	list, err := f.list(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	for name, pod := range seen {
		if pod.Value() != nil {
			t.Fatalf("%s is still in memory", name)
		}
	}

	var items []any
	if err := meta.EachListItem(list, func(item apiruntime.Object) error { items = append(items, item); return nil }); err != nil {
		t.Fatal(err)
	}
	if err := f.Replace(items, ""); err != nil {
		t.Fatal(err)
	}
	if _, stale := seen["gone"]; stale || len(seen) != 1000 {
		t.Errorf("the sink has %d pods, want the two pages of 500 and no other", len(seen))
	}
}
