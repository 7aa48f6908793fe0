package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// changes is a watch that reconnects if it is cut off.
type changes struct{ watch.Interface }

type watchable[List metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// watchFromNow watches the objects from their present state until ctx ends.
func watchFromNow[List metav1.ListInterface](ctx context.Context, objects watchable[List]) (changes, error) {
	head, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return changes{}, err
	}
	w, err := watchtools.NewRetryWatcherWithContext(ctx, head.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: objects.Watch})
	return changes{w}, err
}

// watches are of all that a scheduler writes.
type watches struct{ pods, volumes, volumeClaims, deviceClaims changes }

func (p plane) watch(ctx context.Context) (w watches, err error) {
	var errs [4]error
	w.pods, errs[0] = watchFromNow(ctx, p.pods())
	w.volumes, errs[1] = watchFromNow(ctx, p.CoreV1().PersistentVolumes())
	w.volumeClaims, errs[2] = watchFromNow(ctx, p.volumeClaims())
	w.deviceClaims, errs[3] = watchFromNow(ctx, p.deviceClaims())
	return w, errors.Join(errs[:]...)
}

// patience is the longest that a contender may go without writing to a pod.
const patience = 3 * time.Minute

func (w changes) nextPod(ctx context.Context) (*v1.Pod, error) { return next[*v1.Pod](ctx, w) }

func next[T runtime.Object](ctx context.Context, w changes) (obj T, _ error) {
	select {
	case e := <-w.ResultChan():
		if obj, ok := e.Object.(T); ok {
			return obj, nil
		}
		if e.Object != nil {
			return obj, apierrors.FromObject(e.Object)
		}
		return obj, errors.Join(errors.New("the watch has ended"), context.Cause(ctx))
	case <-time.After(patience):
		return obj, fmt.Errorf("no %T has changed for %v", obj, patience)
	}
}

// drain decodes every change, which is the cost of watching.
func (w changes) drain() {
	for range w.ResultChan() { //nolint:revive // there is nothing else to do
	}
}
