package factory

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/algorithm"
)

// A sink is what feeds lead to: the scheduler's loop, or the extender's handler.
type sink interface {
	Set(metav1.Object)
	Delete(metav1.Object)
}

// A session is the one run of a scheduler's or an extender's feeds.
type session struct {
	factory *ConfigFactory
	cluster *algorithm.Cluster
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

func podFeed(name string, pods *cache.ListWatch, to sink) *feed {
	return newFeed(source{name: name, listWatch: pods, blank: &v1.Pod{}, written: true}, to)
}

// feedsFor connects a sink to nodes, and to more kinds.
func (s *session) feedsFor(kinds []algorithm.Kind, to sink) []*feed {
	feeds := []*feed{newFeed(source{name: "nodes", listWatch: s.factory.NodeListWatch(), blank: &v1.Node{}}, to)}
	for _, kind := range kinds {
		if from, ok := s.factory.sourceOf(kind); ok {
			f := newFeed(from, to)
			f.setServed = func(served bool) { s.cluster.SetServed(kind, served) }
			feeds = append(feeds, f)
		}
	}
	return feeds
}

// run starts the feeds and, unless ctx ends first, calls work once they have all
// listed. They go on until it returns, since it may have writes to finish.
func (s *session) run(ctx context.Context, feeds []*feed, work func()) {
	var watches sync.WaitGroup
	defer watches.Wait()
	defer s.ended.Store(true)
	watching, stop := context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), s.factory.options.Logger))
	defer stop()

	asked := make(chan struct{})
	watches.Go(func() { s.followRelease(watching, sync.OnceFunc(func() { close(asked) })) })
	lists := []<-chan struct{}{asked}
	for _, f := range feeds {
		watches.Go(func() { f.run(watching, s.factory.client) })
		lists = append(lists, f.listed)
	}
	if s.feeds.Store(&feeds); allClose(ctx, lists) {
		work()
	}
}

// catchUp takes in all that other schedulers have written so far, and reports whether ctx has lasted.
func (s *session) catchUp(ctx context.Context) bool {
	var lists []<-chan struct{}
	for _, f := range *s.feeds.Load() {
		if f.written {
			lists = append(lists, f.relist(ctx))
		}
	}
	return allClose(ctx, lists)
}

func allClose(ctx context.Context, channels []<-chan struct{}) bool {
	for _, c := range channels {
		select {
		case <-c:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (s *session) ready() error {
	feeds := s.feeds.Load()
	switch {
	case feeds == nil:
		return errors.New("the " + s.noun + " has not started")
	case s.ended.Load():
		return errors.New("the " + s.noun + " has stopped")
	}
	var missing, faults []string
	for _, f := range *feeds {
		if verbs := f.forbiddenVerbs(); verbs != "" {
			faults = append(faults, "forbidden to "+verbs+" "+f.name)
			continue
		}
		select {
		case <-f.listed:
		default:
			missing = append(missing, f.name)
		}
	}
	if missing != nil {
		faults = append(faults, "still listing "+strings.Join(missing, ", "))
	}
	if faults != nil {
		return errors.New(strings.Join(faults, "; "))
	}
	return nil
}
