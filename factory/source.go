package factory

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A source is where a watch's objects come from.
type source struct {
	kind kinds.Kind
	// name is for messages, such as "assigned pods".
	name      string
	listWatch *cache.ListWatch
	// judged says that rules are run on these pods although they have nodes.
	judged bool
}

// sourceOf returns false for a kind that berth does not read.
func (f *ConfigFactory) sourceOf(name algorithm.Kind) (source, bool) {
	kind, ok := kinds.Find(kinds.On(f.client), name)
	if !ok {
		return source{}, false
	}
	shownAs := kind.Plural
	if kind.Polled {
		shownAs = "nodes and pods of " + kind.Group
	} else if kind.Topic == kinds.Gangs {
		shownAs = kind.Resource()
	}
	return source{kind: kind, name: shownAs, listWatch: kind.ListWatch(metav1.NamespaceAll)}, true
}

// trim drops the bulky parts that the engine takes nothing from.
func trim(obj metav1.Object) {
	obj.SetManagedFields(nil)
	switch obj := obj.(type) {
	case *v1.ReplicationController:
		obj.Annotations, obj.Spec.Template = nil, nil
	case *appsv1.ReplicaSet:
		obj.Annotations, obj.Spec.Template = nil, v1.PodTemplateSpec{}
	case *appsv1.StatefulSet:
		obj.Annotations, obj.Spec.Template = nil, v1.PodTemplateSpec{}
	}
}
