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

// run keeps the feed going until ctx ends.
func (f *feed) run(ctx context.Context, client kubernetes.Interface) {
	// A reflector that is stopped does not wait for its list, which may still be passing pods on.
	listing := semaphore.NewWeighted(1)
	lw := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			if err := listing.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer listing.Release(1)
			return f.listOnceServed(ctx, client)
		},
		WatchFuncWithContext: f.watch,
	}, client)
	for ctx.Err() == nil {
		current, stop := context.WithCancel(ctx)
		var reflector sync.WaitGroup
		reflector.Go(func() {
			cache.NewReflectorWithOptions(lw, f.kind.New(), f, kube.ReflectorOptions(f.name)).RunWithContext(current)
		})
		var listed chan struct{}
		select {
		case listed = <-f.relists:
		case <-ctx.Done():
		}
		stop()
		reflector.Wait()
		_ = listing.Acquire(context.WithoutCancel(ctx), 1) // which only its context can fail
		f.markListed = sync.OnceFunc(func() { close(listed) })
		listing.Release(1)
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
// the last process bound. Each page is lightened before the next is asked for.
func (f *feed) list(ctx context.Context) (runtime.Object, error) {
	list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := f.listWatch.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		light, place := &internalversion.List{}, page.(metav1.ListInterface)
		light.ResourceVersion, light.Continue = place.GetResourceVersion(), place.GetContinue()
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			item, err := f.lighten(item)
			light.Items = append(light.Items, item)
			return err
		})
		return light, err
	}).List(ctx, metav1.ListOptions{})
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
	if f.kind.ReadBy != nil {
		return !f.kind.ReadBy(engine.BehaviourOf(kube.Release(ctx, client)))
	}
	return f.kind.Optional && kube.Lacks(ctx, client, f.kind.Plural, f.kind.APIVersions...)
}

func (f *feed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil {
		options.ResourceVersion = "" // the latest, like a list: part of an earlier one may have been passed on
	}
	w, err := f.listWatch.WatchWithContext(ctx, options)
	if f.mayNotWatch.Store(apierrors.IsForbidden(err)); err == nil && options.SendInitialEvents != nil {
		f.mayNotList.Store(false) // which is then not needed
	}
	return w, err
}
