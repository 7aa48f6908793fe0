package factory

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// absentRetry is how often a kind that the server lacks is asked for again.
const absentRetry = time.Minute

// run keeps the watch going until ctx ends.
func (w *resourceWatch) run(ctx context.Context, client kubernetes.Interface) {
	if w.wanted != nil {
		w.markListed()
		select {
		case <-w.wanted:
		case <-ctx.Done():
			return
		}
	}
	// A reflector that is stopped does not wait for its list, which may still be passing pods on.
	listing := semaphore.NewWeighted(1)
	lw := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			if err := listing.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer listing.Release(1)
			return w.listOnceServed(ctx, client)
		},
		WatchFuncWithContext: w.watch,
	}, client)
	for ctx.Err() == nil {
		current, stop := context.WithCancel(ctx)
		var reflector sync.WaitGroup
		reflector.Go(func() {
			cache.NewReflectorWithOptions(lw, w.kind.New(), w, kube.ReflectorOptions(w.name)).RunWithContext(current)
		})
		var listed chan struct{}
		select {
		case listed = <-w.relists:
		case <-ctx.Done():
		}
		stop()
		reflector.Wait()
		_ = listing.Acquire(context.WithoutCancel(ctx), 1) // this context never ends, so there is no error
		w.markListed = sync.OnceFunc(func() { close(listed) })
		listing.Release(1)
	}
}

// relist has the watch start again from a list that is up to date. The channel is
// closed once that has been passed on.
func (w *resourceWatch) relist(ctx context.Context) <-chan struct{} {
	listed := make(chan struct{})
	select {
	case w.relists <- listed:
	case <-ctx.Done():
	}
	return listed
}

// list is always of the latest version, since any other could miss the pods that
// the last process bound. Each page is shrunk before the next is asked for.
func (w *resourceWatch) list(ctx context.Context) (runtime.Object, error) {
	list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := w.listWatch.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		light := &internalversion.List{}
		listMeta := page.(metav1.ListInterface)
		light.ResourceVersion, light.Continue = listMeta.GetResourceVersion(), listMeta.GetContinue()
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			item, err := w.shrink(item)
			light.Items = append(light.Items, item)
			return err
		})
		return light, err
	}).List(ctx, metav1.ListOptions{})
	w.mayNotList.Store(apierrors.IsForbidden(err))
	return list, err
}

// listOnceServed lists the kind. For as long as the server lacks it, it counts as listed and empty.
func (w *resourceWatch) listOnceServed(ctx context.Context, client kubernetes.Interface) (runtime.Object, error) {
	for {
		list, err := w.list(ctx)
		// Rights are checked first, so a kind that is not there can be forbidden too.
		mayBeAbsent := apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
		if !mayBeAbsent || !w.isAbsent(ctx, client) {
			w.setServed(true)
			return list, err
		}
		w.mayNotList.Store(false)
		w.mayNotWatch.Store(false)
		w.setServed(false)
		w.markListed()
		select {
		case <-time.After(absentRetry):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *resourceWatch) isAbsent(ctx context.Context, client kubernetes.Interface) bool {
	if w.kind.ReadBy != nil {
		return !w.kind.ReadBy(engine.BehaviourOf(kube.Release(ctx, client)))
	}
	return w.kind.Optional && kube.Lacks(ctx, client, w.kind.Plural, w.kind.APIVersions...)
}

func (w *resourceWatch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil {
		options.ResourceVersion = "" // the latest, like a list: part of an earlier one may have been passed on
	}
	events, err := w.listWatch.WatchWithContext(ctx, options)
	w.mayNotWatch.Store(apierrors.IsForbidden(err))
	if err == nil && options.SendInitialEvents != nil {
		w.mayNotList.Store(false) // the watch sends the list, so no right to list is needed
	}
	return events, err
}
