package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Field selectors for pods. There is no "or", so FinishedPods rules out the other phases.
const (
	UnfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"
	FinishedPods   = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
	SucceededPods  = "status.phase=Succeeded"
	AssignedPods   = "spec.nodeName!=," + UnfinishedPods
	UnassignedPods = "spec.nodeName=," + UnfinishedPods
)

// A Resource is any of client-go's typed clients.
type Resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// ListWatch adds a field selector to whatever the caller's options have.
func ListWatch[List runtime.Object](r Resource[List], selector string) *cache.ListWatch {
	narrowed := func(options metav1.ListOptions) metav1.ListOptions {
		if options.FieldSelector != "" && selector != "" {
			options.FieldSelector += ","
		}
		options.FieldSelector += selector
		return options
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return r.List(ctx, narrowed(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return r.Watch(ctx, narrowed(options))
		},
	}
}

// ReflectorOptions retry within 5 seconds. client-go's own backoff would leave a reader blind for up to a minute after an outage.
func ReflectorOptions(name string) cache.ReflectorOptions {
	backoff := &wait.Backoff{Duration: 400 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 5 * time.Second}
	return cache.ReflectorOptions{Name: name, Backoff: backoff}
}
