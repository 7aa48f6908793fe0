package listers

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// An Object is a pointer to any API object.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Lister is one view of a cluster.
//
// Its methods wait for the first list. If that fails they return its error, until a retry
// succeeds. From then on they answer from memory: through an outage, with what was last seen.
type Lister[T Object] struct {
	resource  string
	open      func() *store
	namespace string
	tests     []func(T) bool
}

func (l Lister[T]) where(test func(T) bool) Lister[T] {
	l.tests = append(slices.Clip(l.tests), test)
	return l
}

func (l Lister[T]) has(obj T) bool {
	return !slices.ContainsFunc(l.tests, func(test func(T) bool) bool { return !test(obj) })
}

// In narrows the view to one namespace. The namespace "" leaves it as it is.
func (l Lister[T]) In(namespace string) Lister[T] {
	if namespace == metav1.NamespaceAll {
		return l
	}
	l.namespace = namespace
	return l.where(func(obj T) bool { return obj.GetNamespace() == namespace })
}

// List returns the objects whose labels match, by namespace and name. A nil selector matches all.
func (l Lister[T]) List(ctx context.Context, selector labels.Selector) ([]T, error) {
	s := l.open()
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	if selector == nil {
		selector = labels.Everything()
	}
	var objects []T
	err := cache.ListAllByNamespace(s, l.namespace, selector, func(item any) {
		if obj := item.(T); l.has(obj) {
			objects = append(objects, obj)
		}
	})
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, err
}

// Get returns one object, or an error for which [apierrors.IsNotFound] holds if the view does not have it.
func (l Lister[T]) Get(ctx context.Context, namespace, name string) (none T, _ error) {
	s := l.open()
	if err := s.await(ctx); err != nil {
		return none, err
	}
	key := cache.NewObjectName(namespace, name).String()
	item, found, _ := s.GetByKey(key) // a store in memory returns no errors
	if found && l.has(item.(T)) {
		return item.(T), nil
	}
	return none, apierrors.NewNotFound(schema.GroupResource{Resource: l.resource}, name)
}

// A SelectingLister has objects that select pods.
type SelectingLister[T Object] struct {
	Lister[T]
	selectorOf      func(T) *metav1.LabelSelector
	emptySelectsAll bool
}

// ForPod returns those in the pod's namespace that select it, whether or not they own it.
// A selector that is missing, empty or invalid selects nothing.
func (l SelectingLister[T]) ForPod(ctx context.Context, pod *v1.Pod) ([]T, error) {
	return l.In(pod.Namespace).where(func(obj T) bool {
		selector, err := metav1.LabelSelectorAsSelector(l.selectorOf(obj))
		if err != nil || obj.GetNamespace() != pod.Namespace {
			return false
		}
		return (l.emptySelectsAll || !selector.Empty()) && selector.Matches(labels.Set(pod.Labels))
	}).List(ctx, nil)
}
