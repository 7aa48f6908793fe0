package factory

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// succeededPodWatch returns a watch of the pods that have succeeded. There can be very many, and only gangs
// need them, so it starts when the first PodGroup passes through the handler that is returned with it.
// The loop can start before it has listed, because without these pods a gang only waits longer.
func (s *watchSet) succeededPodWatch(loop *scheduler.Scheduler) (*resourceWatch, eventHandler) {
	from, _ := s.factory.sourceOf(kinds.Pod)
	from.name, from.listWatch = "succeeded pods", kube.ListWatch(s.factory.client.CoreV1().Pods(metav1.NamespaceAll), kube.SucceededPods)
	from.kind.Written = false // so a new leader need not list them again
	w := newResourceWatch(from, succeededPods{loop, s.cluster})
	w.wanted = make(chan struct{})
	return w, onPodGroup{loop, sync.OnceFunc(func() { close(w.wanted) })}
}

// succeededPods is the loop's eventHandler for pods that have succeeded.
type succeededPods struct {
	loop    *scheduler.Scheduler
	cluster *engine.Cluster
}

func (s succeededPods) Set(pod metav1.Object)    { s.loop.SetSucceeded(pod.(*v1.Pod)) }
func (s succeededPods) Delete(pod metav1.Object) { s.cluster.DeleteSucceeded(algorithm.IDOf(pod)) }

// onPodGroup passes events on, and calls seen for each PodGroup.
type onPodGroup struct {
	eventHandler
	seen func()
}

func (h onPodGroup) Set(obj metav1.Object) {
	if _, isPodGroup := gang.SpecOf(obj); isPodGroup {
		h.seen()
	}
	h.eventHandler.Set(obj)
}
