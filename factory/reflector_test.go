package factory

import (
	"context"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A gatedSink takes objects only once its gate is closed.
type gatedSink struct {
	gate  chan struct{}
	names sets.Set[string]
}

func (s gatedSink) Set(obj metav1.Object)    { <-s.gate; s.names.Insert(obj.GetName()) }
func (s gatedSink) Delete(obj metav1.Object) { s.names.Delete(obj.GetName()) }

func TestListThatIsCutShortPassesNothingOnAfterTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := make(chan *v1.PodList, 2)
		lists <- &v1.PodList{Items: []v1.Pod{*Pod("p").On("a").Build(), *Pod("q").On("a").Build()}}
		lists <- &v1.PodList{}
		sink := gatedSink{make(chan struct{}), sets.New[string]()}
		s := &session{factory: NewConfigFactory(fake.NewClientset(), Options{})}
		f := s.podFeed("pods", &cache.ListWatch{
			ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return <-lists, nil },
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
		}, sink)
		go f.run(t.Context(), fake.NewClientset())
		synctest.Wait()

		listed := f.relist(t.Context())
		synctest.Wait()
		close(sink.gate)
		<-listed
		if synctest.Wait(); sink.names.Len() > 0 {
			t.Errorf("the deleted pods %v still hold room", sets.List(sink.names))
		}
	})
}
