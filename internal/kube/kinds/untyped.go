package kinds

import (
	"context"
	"io"

	"github.com/go-json-experiment/json"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// get asks for a kind that a [kubernetes.Interface] has no typed client for.
func (k Kind) get(ctx context.Context, client kubernetes.Interface, namespace string, options metav1.ListOptions) (io.ReadCloser, error) {
	rest := client.Discovery().RESTClient()
	if rest == nil { // as in a fake client
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: k.Group, Resource: k.Plural}, "")
	}
	return rest.Get().AbsPath("/apis", k.Group, k.Version).NamespaceIfScoped(namespace, namespace != "").Resource(k.Plural).
		SpecificallyVersionedParams(&options, scheme.ParameterCodec, v1.SchemeGroupVersion).
		SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
}

func (k Kind) listInto(
	ctx context.Context, client kubernetes.Interface, namespace string, options metav1.ListOptions, list runtime.Object,
) (runtime.Object, error) {
	body, err := k.get(ctx, client, namespace, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return list, json.UnmarshalRead(body, list, limits.Amounts())
}
