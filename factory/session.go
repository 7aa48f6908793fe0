package factory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A sink is what feeds lead to: the scheduler's loop, or the extender's handler.
type sink interface {
	Set(metav1.Object)
	Delete(metav1.Object)
}

// A session is the one run of a scheduler's or an extender's feeds.
type session struct {
	factory *ConfigFactory
	cluster *engine.Cluster
	noun    string
	started atomic.Bool
	feeds   atomic.Pointer[[]*feed]
	ended   atomic.Bool
	sample  podSample

	firstRulesFault atomic.Pointer[error] // nil once the rules have been seen to work

	// mu is held while the run starts or ends, and throughout a reload.
	mu       sync.Mutex
	to       sink            // of all but pods; nil unless it is running
	watching context.Context // ends the feeds
	watches  sync.WaitGroup
}

func (s *session) begin() error {
	if s.started.Swap(true) {
		return errors.New("this " + s.noun + " has already run; create another")
	}
	return nil
}

func (s *session) podFeed(name string, pods *cache.ListWatch, to sink) *feed {
	from, _ := s.factory.sourceOf(kinds.Pod)
	from.name, from.listWatch = name, pods
	return newFeed(from, sampling{to, &s.sample})
}

// feedsFor returns one for each of the kinds that none of the others has.
func (s *session) feedsFor(wanted []algorithm.Kind, others []*feed) (feeds []*feed) {
	for _, kind := range wanted {
		from, ok := s.factory.sourceOf(kind)
		hasOwnFeeds := kind == kinds.Pod
		if ok && !hasOwnFeeds && !slices.ContainsFunc(slices.Concat(others, feeds), func(f *feed) bool { return f.name == from.name }) {
			f := newFeed(from, s.to)
			f.setServed = func(served bool) { s.cluster.SetServed(kind, served) }
			f.unlisted = func(version string) []metav1.Object { return s.cluster.MissingFromList(from.kind.New(), version) }
			feeds = append(feeds, f)
		}
	}
	return feeds
}

// A wiring says what a session is to feed: pods, nodes and some more kinds.
type wiring struct {
	pods  []*feed
	kinds []algorithm.Kind
	to    sink
	// profiles are those to start with.
	profiles []*algorithm.Profile
}

// run starts the feeds and, unless ctx ends first, calls work once they have all
// listed. They go on until it returns, since it may have writes to finish.
// No reload comes between the call of wire and their start.
func (s *session) run(ctx context.Context, wire func() wiring, work func()) {
	watching, stop := context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), s.factory.options.Logger))
	defer s.end()
	defer stop()

	s.mu.Lock()
	w := wire()
	s.to, s.watching = w.to, watching
	feeds := slices.Concat(w.pods, s.feedsFor(append([]algorithm.Kind{kinds.Node}, w.kinds...), nil))
	asked := make(chan struct{})
	s.watches.Go(func() { s.followRelease(watching, sync.OnceFunc(func() { close(asked) })) })
	lists := []<-chan struct{}{asked}
	for _, f := range feeds {
		s.watches.Go(func() { f.run(watching, s.factory.client) })
		lists = append(lists, f.listed)
	}
	s.firstRulesFault.Store(new(errors.New("still trying the rules")))
	s.feeds.Store(&feeds)
	s.mu.Unlock()

	if allClose(ctx, lists) {
		s.watches.Go(func() { s.tryFirstRules(watching, w.profiles) })
		work()
	}
}

func (s *session) end() {
	s.ended.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to = nil
	s.watches.Wait()
}

// catchUp takes in all that other schedulers have written so far, and reports whether ctx has lasted.
func (s *session) catchUp(ctx context.Context) bool {
	var lists []<-chan struct{}
	for _, f := range *s.feeds.Load() {
		if f.kind.Written {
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
	return cmp.Or(unready(*feeds), ptr.Deref(s.firstRulesFault.Load(), nil))
}

// unready returns nil if the feeds have all listed, and none is forbidden.
func unready(feeds []*feed) error {
	var missing, faults []string
	for _, f := range feeds {
		if verbs := f.forbiddenVerbs(); verbs != "" {
			faults = append(faults, "forbidden to "+verbs+" "+f.name)
		} else if !f.hasListed() {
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
