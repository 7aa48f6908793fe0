package kinds

import (
	"context"
	"reflect"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// polled returns the row for a kind of metrics.k8s.io. A [kubernetes.Interface] has no typed client
// for those, so they are read through its REST client. The ListWatch can only list.
func polled[T Object, List any](client kubernetes.Interface, plural string, namespaced bool) Kind {
	goType, version := reflect.TypeFor[T]().Elem(), metricsv1.SchemeGroupVersion
	k := Kind{
		GroupVersionKind: version.WithKind(goType.Name()), Plural: plural, Namespaced: namespaced, Topic: Load,
		APIVersions: []string{version.String()}, FileVersions: []string{version.Group + "/v1"}, Optional: true, Polled: true, goType: goType,
	}
	k.listWatch = func(namespace string) *cache.ListWatch {
		return &cache.ListWatch{ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			rest := client.Discovery().RESTClient()
			if rest == nil { // as in a fake client
				return nil, apierrors.NewNotFound(metricsv1.Resource(plural), "")
			}
			text, err := rest.Get().AbsPath("/apis", version.String()).NamespaceIfScoped(namespace, namespace != "").Resource(plural).
				SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
			if err != nil {
				return nil, err
			}
			list := any(new(List)).(runtime.Object)
			return list, json.Unmarshal(text, list, limits.Amounts())
		}}
	}
	return k
}
