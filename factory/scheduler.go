package factory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// A Scheduler binds the pods that ask for it by name. A [ConfigFactory] creates one.
type Scheduler struct {
	factory *ConfigFactory
	config  scheduler.Config
	started atomic.Bool
	feeds   atomic.Pointer[[]*feed]
}

// Run watches the cluster and schedules until ctx ends, and then returns nil. It
// places no pod before it has taken in every list, and outlasts any failure of
// the server. It can be called once.
//
// Run holds no lock on the cluster: two schedulers of one name would race.
func (s *Scheduler) Run(ctx context.Context) error {
	if s.started.Swap(true) {
		return errors.New("this scheduler has already run; create another")
	}
	loop := scheduler.New(s.config)
	feeds := s.newFeeds(loop)
	s.feeds.Store(&feeds)

	var watches sync.WaitGroup
	defer watches.Wait()
	for _, f := range feeds {
		watches.Go(func() { f.run(logr.NewContextWithSlogLogger(ctx, s.config.Log), s.factory.client) })
	}
	for _, f := range feeds {
		select {
		case <-f.listed:
		case <-ctx.Done():
		}
	}
	if ctx.Err() == nil {
		s.config.Log.Info("Scheduling pods", "schedulerName", s.config.Name)
	}
	loop.Run(ctx)
	return nil
}

// Ready returns nil once the scheduler is placing pods, and until then says what it waits for.
func (s *Scheduler) Ready() error {
	feeds := s.feeds.Load()
	if feeds == nil {
		return errors.New("the scheduler has not started")
	}
	var missing []string
	for _, f := range *feeds {
		select {
		case <-f.listed:
		default:
			missing = append(missing, f.name)
		}
	}
	if missing != nil {
		return fmt.Errorf("still listing %s", strings.Join(missing, ", "))
	}
	return nil
}

// newFeeds connects the loop to pods, nodes, and the kinds that its rules ask for.
func (s *Scheduler) newFeeds(loop *scheduler.Scheduler) []*feed {
	f := s.factory
	assigned := newFeed("assigned pods", f.AssignedPodListWatch(), &v1.Pod{}, loop.Set, loop.Delete)
	assigned.trim = trimAssignedPod
	feeds := []*feed{
		assigned,
		newFeed("unassigned pods", f.UnassignedPodListWatch(), &v1.Pod{},
			func(pod metav1.Object) { loop.SetUnassigned(pod.(*v1.Pod)) },
			func(pod metav1.Object) { loop.DeleteUnassigned(algorithm.IDOf(pod)) }),
		newFeed("nodes", f.NodeListWatch(), &v1.Node{}, loop.Set, loop.Delete),
	}
	optional := map[algorithm.Kind]*feed{
		algorithm.Services:               newFeed("services", f.ServiceListWatch(), &v1.Service{}, loop.Set, loop.Delete),
		algorithm.Namespaces:             newFeed("namespaces", f.NamespaceListWatch(), &v1.Namespace{}, loop.Set, loop.Delete),
		algorithm.ReplicationControllers: newFeed("replicationcontrollers", f.ReplicationControllerListWatch(), &v1.ReplicationController{}, loop.Set, loop.Delete),
		algorithm.ReplicaSets:            newFeed("replicasets", f.ReplicaSetListWatch(), &appsv1.ReplicaSet{}, loop.Set, loop.Delete),
		algorithm.StatefulSets:           newFeed("statefulsets", f.StatefulSetListWatch(), &appsv1.StatefulSet{}, loop.Set, loop.Delete),
	}
	for _, kind := range s.config.Profile.Kinds() {
		if feed, ok := optional[kind]; ok {
			feeds = append(feeds, feed)
		}
	}
	return feeds
}

// trimAssignedPod drops the bulky parts that an [algorithm.AssignedPod] takes nothing from.
func trimAssignedPod(obj metav1.Object) {
	pod := obj.(*v1.Pod)
	pod.Annotations = nil
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = v1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
		}
	}
}
