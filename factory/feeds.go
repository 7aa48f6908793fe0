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
)

// A sink is what feeds lead to: the scheduler's loop, or the extender's handler.
type sink interface {
	Set(metav1.Object)
	Delete(metav1.Object)
}

// feedsFor connects a sink to nodes, and to the kinds that a profile's rules ask for.
func (f *ConfigFactory) feedsFor(profile *algorithm.Profile, to sink) []*feed {
	feeds := []*feed{newFeed("nodes", f.NodeListWatch(), &v1.Node{}, to.Set, to.Delete)}
	optional := map[algorithm.Kind]*feed{
		algorithm.Services:               newFeed("services", f.ServiceListWatch(), &v1.Service{}, to.Set, to.Delete),
		algorithm.Namespaces:             newFeed("namespaces", f.NamespaceListWatch(), &v1.Namespace{}, to.Set, to.Delete),
		algorithm.ReplicationControllers: newFeed("replicationcontrollers", f.ReplicationControllerListWatch(), &v1.ReplicationController{}, to.Set, to.Delete),
		algorithm.ReplicaSets:            newFeed("replicasets", f.ReplicaSetListWatch(), &appsv1.ReplicaSet{}, to.Set, to.Delete),
		algorithm.StatefulSets:           newFeed("statefulsets", f.StatefulSetListWatch(), &appsv1.StatefulSet{}, to.Set, to.Delete),
	}
	for _, kind := range profile.Kinds() {
		if feed, ok := optional[kind]; ok {
			feeds = append(feeds, feed)
		}
	}
	return feeds
}

// trimPod drops the bulky parts that an [algorithm.AssignedPod] takes nothing from.
func trimPod(obj metav1.Object) {
	pod := obj.(*v1.Pod)
	pod.Annotations = nil
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = v1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
		}
	}
}

// A session is the one run of a scheduler's or an extender's feeds.
type session struct {
	factory *ConfigFactory
	noun    string
	started atomic.Bool
	feeds   atomic.Pointer[[]*feed]
	ended   atomic.Bool
}

func (s *session) begin() error {
	if s.started.Swap(true) {
		return errors.New("this " + s.noun + " has already run; create another")
	}
	return nil
}

// run starts the feeds, and calls work once they have all listed or ctx has ended.
func (s *session) run(ctx context.Context, feeds []*feed, work func()) {
	s.feeds.Store(&feeds)
	var watches sync.WaitGroup
	defer watches.Wait()
	defer s.ended.Store(true)
	for _, f := range feeds {
		watches.Go(func() { f.run(logr.NewContextWithSlogLogger(ctx, s.factory.options.Logger), s.factory.client) })
	}
	for _, f := range feeds {
		select {
		case <-f.listed:
		case <-ctx.Done():
		}
	}
	work()
}

func (s *session) ready() error {
	feeds := s.feeds.Load()
	switch {
	case feeds == nil:
		return errors.New("the " + s.noun + " has not started")
	case s.ended.Load():
		return errors.New("the " + s.noun + " has stopped")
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
