package kinds

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// polled returns the row for a kind of metrics.k8s.io. Its ListWatch can only list.
func polled[T Object, List any](client kubernetes.Interface, plural string, namespaced bool) Kind {
	goType, version := reflect.TypeFor[T]().Elem(), metricsv1.SchemeGroupVersion
	k := Kind{
		GroupVersionKind: version.WithKind(goType.Name()), Plural: plural, Namespaced: namespaced, Topic: Load,
		APIVersions: []string{version.String()}, FileVersions: []string{version.Group + "/v1"}, Optional: true, Polled: true, goType: goType,
	}
	k.listWatch = func(namespace string) *cache.ListWatch {
		return &cache.ListWatch{ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return k.listInto(ctx, client, namespace, metav1.ListOptions{}, any(new(List)).(runtime.Object))
		}}
	}
	return k
}
