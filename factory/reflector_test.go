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

// A gatedHandler takes objects only once its gate is closed.
type gatedHandler struct {
	gate  chan struct{}
	names sets.Set[string]
}

func (s gatedHandler) Set(obj metav1.Object)    { <-s.gate; s.names.Insert(obj.GetName()) }
func (s gatedHandler) Delete(obj metav1.Object) { s.names.Delete(obj.GetName()) }

func TestListThatIsCutShortPassesNothingOnAfterTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := make(chan *v1.PodList, 2)
		lists <- &v1.PodList{Items: []v1.Pod{*Pod("p").On("a").Build(), *Pod("q").On("a").Build()}}
		lists <- &v1.PodList{}
		handler := gatedHandler{make(chan struct{}), sets.New[string]()}
		s := &watchSet{factory: NewConfigFactory(fake.NewClientset(), Options{})}
		f := s.podWatch("pods", &cache.ListWatch{
			ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return <-lists, nil },
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
		}, handler)
		go f.run(t.Context(), fake.NewClientset())
		synctest.Wait()

		listed := f.relist(t.Context())
		synctest.Wait()
		close(handler.gate)
		<-listed
		synctest.Wait()
		if handler.names.Len() > 0 {
			t.Errorf("the deleted pods %v still hold room", sets.List(handler.names))
		}
	})
}
