package factory

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-scheduler/berth/internal/listwatch"
)

// absentRetry is how often a kind that the server lacks is asked for again.
const absentRetry = time.Minute

// run keeps the feed going until ctx ends.
func (f *feed) run(ctx context.Context, client kubernetes.Interface) {
	lw := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return f.listOnceServed(ctx, client)
		},
		WatchFuncWithContext: f.watch,
	}, client)
	for ctx.Err() == nil {
		current, stop := context.WithCancel(ctx)
		var reflector sync.WaitGroup
		reflector.Go(func() {
			cache.NewReflectorWithOptions(lw, f.blank, f, listwatch.ReflectorOptions(f.name)).RunWithContext(current)
		})
		var listed chan struct{}
		select {
		case listed = <-f.relists:
		case <-ctx.Done():
		}
		stop()
		reflector.Wait()
		f.markListed = sync.OnceFunc(func() { close(listed) })
	}
}

// relist has the feed start again from a list that is up to date. The channel is
// closed once that has been passed on.
func (f *feed) relist(ctx context.Context) <-chan struct{} {
	listed := make(chan struct{})
	select {
	case f.relists <- listed:
	case <-ctx.Done():
	}
	return listed
}

// list is always of the latest version, since any other could miss the pods that
// the last process bound. Each page is trimmed before the next is asked for.
func (f *feed) list(ctx context.Context) (runtime.Object, error) {
	list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := f.listWatch.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			f.trim(item.(metav1.Object))
			return nil
		})
	}).ListWithAlloc(ctx, metav1.ListOptions{})
	f.mayNotList.Store(apierrors.IsForbidden(err))
	return list, err
}

// listOnceServed takes a kind that the server lacks to have no objects, for as long as that lasts.
func (f *feed) listOnceServed(ctx context.Context, client kubernetes.Interface) (runtime.Object, error) {
	for {
		list, err := f.list(ctx)
		// Rights are checked first, so a kind that is not there can be forbidden too.
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) || !f.isAbsent(ctx, client) {
			f.setServed(true)
			return list, err
		}
		f.mayNotList.Store(false)
		f.mayNotWatch.Store(false)
		f.setServed(false)
		f.markListed()
		select {
		case <-time.After(absentRetry):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *feed) isAbsent(ctx context.Context, client kubernetes.Interface) bool {
	if f.grantedSince > 0 {
		release := releaseOf(ctx, client)
		return release > 0 && release < f.grantedSince
	} else if f.optionalIn == "" {
		return false
	}
	served, err := client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, f.optionalIn)
	return apierrors.IsNotFound(err) || err == nil && !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == f.name })
}

func (f *feed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := f.listWatch.WatchWithContext(ctx, options)
	if f.mayNotWatch.Store(apierrors.IsForbidden(err)); err == nil && options.SendInitialEvents != nil {
		f.mayNotList.Store(false) // which is then not needed
	}
	return w, err
}
