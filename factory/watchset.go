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

// An eventHandler takes the events of watches. It is the scheduler's loop, the shadow auditor or the extender's
// handler.
type eventHandler interface {
	Set(metav1.Object)
	Delete(metav1.Object)
}

// A watchSet has the watches of a scheduler or an extender. It can be run once.
type watchSet struct {
	factory *ConfigFactory
	cluster *engine.Cluster
	noun    string // "scheduler" or "extender", for messages
	started atomic.Bool
	watches atomic.Pointer[[]*resourceWatch]
	ended   atomic.Bool
	sample  podSample

	firstRulesFault atomic.Pointer[error] // nil once the rules have been seen to work

	// mu is held while the run starts or ends, and throughout a reload.
	mu         sync.Mutex
	handler    eventHandler    // for all kinds but pods; nil unless the set is running
	watching   context.Context // ends the watches
	goroutines sync.WaitGroup
}

func (s *watchSet) begin() error {
	if s.started.Swap(true) {
		return errors.New("this " + s.noun + " has already run; create another")
	}
	return nil
}

func (s *watchSet) podWatch(name string, pods *cache.ListWatch, handler eventHandler) *resourceWatch {
	from, _ := s.factory.sourceOf(kinds.Pod)
	from.name, from.listWatch = name, pods
	return newResourceWatch(from, sampling{handler, &s.sample})
}

// watchesFor returns a watch for each wanted kind that the others do not cover.
func (s *watchSet) watchesFor(wanted []algorithm.Kind, others []*resourceWatch) (watches []*resourceWatch) {
	for _, kind := range wanted {
		if kind == algorithm.PodMetrics { // which are polled with these
			kind = algorithm.NodeMetrics
		}
		from, ok := s.factory.sourceOf(kind)
		if !ok || kind == kinds.Pod { // pods have watches of their own
			continue
		}
		isSame := func(w *resourceWatch) bool { return w.name == from.name }
		if slices.ContainsFunc(others, isSame) || slices.ContainsFunc(watches, isSame) {
			continue
		}
		w := newResourceWatch(from, s.handler)
		w.setServed = func(served bool) { s.cluster.SetServed(kind, served) }
		w.unlisted = func(version string) []metav1.Object { return s.cluster.MissingFromList(from.kind.New(), version) }
		watches = append(watches, w)
	}
	return watches
}

// follow keeps a watch going until ctx ends.
func (s *watchSet) follow(ctx context.Context, w *resourceWatch) {
	if w.kind.Polled {
		s.pollMetrics(ctx, w)
	} else {
		w.run(ctx, s.factory.client)
	}
}

// A watchConfig says what a watchSet is to watch besides nodes, and who gets the events.
type watchConfig struct {
	pods    []*resourceWatch
	kinds   []algorithm.Kind
	handler eventHandler
	// profiles are those to start with.
	profiles []*algorithm.Profile
}

// run starts the watches and, unless ctx ends first, calls work once they have all listed. They go on until work
// returns, since it may have writes to finish. No reload can happen between the call of configure and their
// start.
func (s *watchSet) run(ctx context.Context, configure func() watchConfig, work func()) {
	watching, stop := context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), s.factory.options.Logger))
	defer s.end()
	defer stop()

	s.mu.Lock()
	config := configure()
	s.handler = config.handler
	s.watching = watching
	wanted := append([]algorithm.Kind{kinds.Node}, config.kinds...)
	watches := slices.Concat(config.pods, s.watchesFor(wanted, nil))
	asked := make(chan struct{})
	s.goroutines.Go(func() { s.followRelease(watching, sync.OnceFunc(func() { close(asked) })) })
	lists := []<-chan struct{}{asked}
	for _, w := range watches {
		s.goroutines.Go(func() { s.follow(watching, w) })
		lists = append(lists, w.listed)
	}
	s.firstRulesFault.Store(new(errors.New("still trying the rules")))
	s.watches.Store(&watches)
	s.mu.Unlock()

	if allClose(ctx, lists) {
		s.goroutines.Go(func() { s.tryFirstRules(watching, config.profiles) })
		work()
	}
}

func (s *watchSet) end() {
	s.ended.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = nil
	s.goroutines.Wait()
}

// catchUp lists again the kinds that schedulers write, so as to miss nothing that the last leader wrote. It
// returns false if ctx ends first.
func (s *watchSet) catchUp(ctx context.Context) bool {
	var lists []<-chan struct{}
	for _, w := range *s.watches.Load() {
		if w.kind.Written {
			lists = append(lists, w.relist(ctx))
		}
	}
	return allClose(ctx, lists)
}

// allClose waits until all the channels are closed. It returns false if ctx has ended.
func allClose(ctx context.Context, channels []<-chan struct{}) bool {
	for _, c := range channels {
		select {
		case <-c:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (s *watchSet) ready() error {
	watches := s.watches.Load()
	switch {
	case watches == nil:
		return errors.New("the " + s.noun + " has not started")
	case s.ended.Load():
		return errors.New("the " + s.noun + " has stopped")
	}
	return cmp.Or(unready(*watches), ptr.Deref(s.firstRulesFault.Load(), nil))
}

// unready returns nil if the watches have all listed, and none is forbidden.
func unready(watches []*resourceWatch) error {
	var missing, faults []string
	for _, w := range watches {
		if verbs := w.forbiddenVerbs(); verbs != "" {
			faults = append(faults, "forbidden to "+verbs+" "+w.name)
		} else if !w.hasListed() {
			missing = append(missing, w.name)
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
