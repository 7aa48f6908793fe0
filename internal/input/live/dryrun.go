package live

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

type dryRunReply struct {
	admitted kinds.Object
	err      error
}

// DryRun sends an object through the server's admission, as an update if it exists. The server stores nothing.
// The same object is sent only once.
func (s *Source) DryRun(ctx context.Context, obj kinds.Object, exists bool) (kinds.Object, error) {
	kind, _ := kinds.Named(kinds.Of(obj))
	obj = obj.DeepCopyObject().(kinds.Object)
	obj.GetObjectKind().SetGroupVersionKind(kind.InManifests())
	body, _ := json.Marshal(obj) // cannot fail for API objects
	reply, asked := s.dryRuns[string(body)]
	if !asked {
		method, name := http.MethodPost, ""
		if exists {
			method, name = http.MethodPut, obj.GetName()
		}
		prefix := "/apis/" + kind.GroupVersion().String()
		if kind.Group == "" {
			prefix = "/api/" + kind.Version
		}
		reply.admitted = kind.New()
		reply.err = s.client.CoreV1().RESTClient().Verb(method).AbsPath(prefix, "namespaces", obj.GetNamespace(), kind.Plural, name).
			Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Into(reply.admitted)
		s.dryRuns[string(body)] = reply
	}
	if reply.err != nil {
		return nil, reply.err
	}
	return reply.admitted.DeepCopyObject().(kinds.Object), nil
}

// DryRunCustom sends a custom resource through the server's validation and admission, as a server-side apply.
func (s *Source) DryRunCustom(ctx context.Context, obj *unstructured.Unstructured) error {
	served, err := s.client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, obj.GetAPIVersion())
	if err != nil {
		return fmt.Errorf("cannot find the API %s: %w", obj.GetAPIVersion(), err)
	}
	isKind := func(r metav1.APIResource) bool { return r.Kind == obj.GetKind() && !strings.Contains(r.Name, "/") }
	i := slices.IndexFunc(served.APIResources, isKind)
	if i < 0 {
		return fmt.Errorf("the API %s has no such kind", obj.GetAPIVersion())
	}
	body, _ := obj.MarshalJSON() // it came from JSON
	return s.client.CoreV1().RESTClient().Patch(types.ApplyYAMLPatchType).
		AbsPath("/apis", obj.GetAPIVersion(), "namespaces", cmp.Or(obj.GetNamespace(), s.home), served.APIResources[i].Name, obj.GetName()).
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", "berth").Param("force", "true").
		SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}
