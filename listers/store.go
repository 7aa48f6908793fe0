package listers

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-scheduler/berth/internal/kube"
)

type storeKey struct {
	resource string
	part     string // a field selector or a namespace
}

// A store holds what one ListWatch gives.
type store struct {
	cache.Indexer
	lifetime context.Context

	answered     chan struct{} // closed once a list has come whole, or has failed
	markAnswered func()
	listed       atomic.Bool
	failure      atomic.Pointer[error]
}

func newStore(lifetime context.Context) *store {
	answered := make(chan struct{})
	return &store{
		Indexer:  cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}),
		lifetime: lifetime, answered: answered, markAnswered: sync.OnceFunc(func() { close(answered) }),
	}
}

func fixedStore[T Object](objects []runtime.Object) *store {
	var items []any
	for _, obj := range objects {
		if _, ok := obj.(T); ok {
			items = append(items, obj)
		}
	}
	s := newStore(context.Background())
	_ = s.Replace(items, "") // it fails only for items without metadata
	return s
}

func watchedStore[T Object](lifetime context.Context, resource string, source *cache.ListWatch) *store {
	s := newStore(lifetime)
	// A list is always of the latest version, so that a view never goes back in time.
	list := func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		list, _, err := pager.New(source.ListWithContext).ListWithAlloc(ctx, metav1.ListOptions{})
		if err != nil {
			s.failure.Store(new(fmt.Errorf("cannot list %s: %w", resource, err)))
			s.markAnswered()
		}
		return list, err
	}
	var blank T
	lw := listsFirst{&cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: source.WatchFuncWithContext}}
	go cache.NewReflectorWithOptions(lw, blank, s, kube.ReflectorOptions(resource)).RunWithContext(lifetime)
	return s
}

// listsFirst keeps a reflector from streaming its first list, which it would retry for ever without reporting an error.
type listsFirst struct{ *cache.ListWatch }

func (listsFirst) IsWatchListSemanticsUnSupported() bool { return true }

func (s *store) Replace(items []any, version string) error {
	defer s.markAnswered()
	defer s.listed.Store(true)
	return s.Indexer.Replace(items, version)
}

func (s *store) await(ctx context.Context) error {
	select {
	case <-s.answered:
	case <-s.lifetime.Done():
	case <-ctx.Done():
	}
	failure := s.failure.Load()
	switch {
	case s.lifetime.Err() != nil:
		return fmt.Errorf("the listers have stopped: %w", context.Cause(s.lifetime))
	case s.listed.Load():
		return nil
	case failure != nil:
		return *failure
	}
	return ctx.Err()
}
