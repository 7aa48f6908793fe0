package operator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// Knows reports whether the catalog describes a kind.
func (c *Catalog) Knows(kind schema.GroupKind) bool {
	_, ok := c.resources[kind]
	return ok
}

// Translate returns, as JSON, the workloads that make the same pods as a custom resource of a known kind.
// An error means that berth cannot tell which pods those are.
func (c *Catalog) Translate(text []byte) (manifests [][]byte, _ error) {
	custom := &unstructured.Unstructured{}
	if err := custom.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	if custom.GetName() == "" {
		custom.SetName(custom.GetGenerateName() + "new")
	}
	r := c.resources[custom.GroupVersionKind().GroupKind()]
	s := &scope{compiler: &c.compiler, object: custom.Object}
	for _, u := range r.Unsupported {
		if decode[bool](s, "when", u.When) {
			return nil, errors.New(cmp.Or(u.Message, "it is marked as unsupported"))
		}
	}
	for _, w := range r.Workloads {
		for _, item := range w.items(s) {
			s.item = item
			manifests = append(manifests, w.manifest(s, custom))
		}
	}
	return manifests, s.err
}

// items returns the values of forEach. Without that expression, there is one.
func (w workload) items(s *scope) (items []ref.Val) {
	if w.ForEach == "" {
		return []ref.Val{types.NullValue}
	}
	list, ok := s.eval("forEach", w.ForEach).(traits.Lister)
	if !ok {
		s.err = cmp.Or(s.err, errors.New("the expression for forEach must give a list"))
		return nil
	}
	for it := list.Iterator(); it.HasNext() == types.True; {
		items = append(items, it.Next())
	}
	return items
}

func (w workload) manifest(s *scope, custom *unstructured.Unstructured) []byte {
	s.variables = map[string]ref.Val{}
	for _, v := range w.Variables {
		s.variables[v.Name] = s.eval(fmt.Sprint("the variable ", v.Name), v.Expression)
	}
	out := &unstructured.Unstructured{Object: map[string]any{"spec": decode[map[string]any](s, "spec", w.Spec)}}
	if s.err != nil {
		return nil
	}
	kind, _ := kinds.Named(w.Creates + w.ActsLike)
	out.SetGroupVersionKind(kind.GroupVersionKind)
	out.SetNamespace(custom.GetNamespace())
	out.SetName(decode[string](s, "name", w.Name))
	if w.ActsLike != "" {
		out.SetName(kinds.StandInName(custom.GetKind(), out.GetName()))
	}
	annotations := map[string]string{kinds.MadeByOperator: "true"}
	if hook := custom.GetAnnotations()[kinds.HelmHook]; hook != "" {
		annotations[kinds.HelmHook] = hook
	}
	if decode[bool](s, "keepsOldPods", w.KeepsOldPods) {
		annotations[kinds.KeepsOldPods] = "true"
	}
	out.SetAnnotations(annotations)
	labelTemplate(out.Object, decode[labels.Set](s, "labels", w.Labels))
	text, _ := json.Marshal(out.Object) // it has only what came from JSON
	return text
}

// labelTemplate adds the labels of a workload's selector to its template, along with some more.
func labelTemplate(manifest map[string]any, more labels.Set) {
	path := []string{"spec", "template", "metadata", "labels"}
	selected, _, _ := unstructured.NestedStringMap(manifest, "spec", "selector", "matchLabels")
	stated, _, _ := unstructured.NestedStringMap(manifest, path...)
	if template, _, _ := unstructured.NestedMap(manifest, path[:2]...); template != nil { // or else decoding reports the fault
		_ = unstructured.SetNestedStringMap(manifest, labels.Merge(labels.Merge(stated, more), selected), path...)
	}
}
