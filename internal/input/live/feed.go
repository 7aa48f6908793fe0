package live

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// metricsInterval is how often a feed reads the kinds that cannot be watched.
const metricsInterval = 15 * time.Second

// A Feed collects the changes to a cluster, for a reader who takes them between transactions of its own.
type Feed struct {
	// Changed has a value while there are changes to take.
	Changed chan struct{}

	mu      sync.Mutex
	changes []change
}

type change struct {
	obj       kinds.Object
	isDeleted bool
}

// Follow watches the kinds that an earlier [Source.Read] could list, until ctx ends. It returns once the feed has every object.
func (s *Source) Follow(ctx context.Context, coverage inventory.Coverage) (*Feed, error) {
	f := &Feed{Changed: make(chan struct{}, 1)}
	var synced []cache.InformerSynced
	for _, kind := range kinds.On(s.client) {
		objects := kind.ListWatch(metav1.NamespaceAll)
		switch {
		case slices.Contains(coverage.Forbidden, kind.Kind) || slices.Contains(coverage.Unserved, kind.Kind):
		case kind.Polled && s.WithMetrics:
			f.poll(ctx, objects)
			go wait.UntilWithContext(ctx, func(ctx context.Context) { f.poll(ctx, objects) }, metricsInterval)
		case !kind.Polled:
			probe, err := objects.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: "0"}) // an informer would only retry
			if err != nil {
				return nil, fmt.Errorf("cannot watch %s: %w", kind.Resource(), err)
			}
			probe.Stop()
			_, informer := cache.NewInformerWithOptions(cache.InformerOptions{ListerWatcher: objects, ObjectType: kind.New(), Handler: f})
			go informer.RunWithContext(ctx)
			synced = append(synced, informer.HasSynced)
		}
	}
	cache.WaitForCacheSync(ctx.Done(), synced...)
	return f, ctx.Err()
}

// poll ignores a failure, after which the last figures go out of date, as they do for a scheduler.
func (f *Feed) poll(ctx context.Context, objects *cache.ListWatch) {
	if list, err := objects.ListWithContext(ctx, metav1.ListOptions{}); err == nil {
		_ = meta.EachListItem(list, func(obj runtime.Object) error {
			f.add(obj, false)
			return nil
		})
	}
}

// OnAdd implements [cache.ResourceEventHandler].
func (f *Feed) OnAdd(obj any, _ bool) { f.add(obj, false) }

// OnUpdate implements [cache.ResourceEventHandler].
func (f *Feed) OnUpdate(_, obj any) { f.add(obj, false) }

// OnDelete implements [cache.ResourceEventHandler].
func (f *Feed) OnDelete(obj any) {
	if last, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = last.Obj
	}
	f.add(obj, true)
}

func (f *Feed) add(obj any, isDeleted bool) {
	f.mu.Lock()
	f.changes = append(f.changes, change{obj.(kinds.Object), isDeleted})
	f.mu.Unlock()
	select {
	case f.Changed <- struct{}{}:
	default:
	}
}

// Take passes on the changes since the last call. The objects that it gives to set are copies.
func (f *Feed) Take(set, remove func(kinds.Object)) {
	f.mu.Lock()
	changes := f.changes
	f.changes = nil
	f.mu.Unlock()
	for _, c := range changes {
		if c.isDeleted {
			remove(c.obj)
		} else {
			set(c.obj.DeepCopyObject().(kinds.Object))
		}
	}
}
