package kinds

import (
	"context"
	"io"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// PodGroups returns the three kinds of PodGroup, by the names that they have in the table.
func PodGroups() []algorithm.Kind {
	return []algorithm.Kind{"PodGroup", "CoschedulingPodGroup", "VolcanoPodGroup"}
}

// podGroups returns the row for a kind of PodGroup that is a custom resource. Its Go type is T.
func podGroups[T any](client kubernetes.Interface, dialect gang.Dialect, version string) Kind {
	goType, groupVersion := reflect.TypeFor[T](), schema.GroupVersion{Group: string(dialect), Version: version}
	k := Kind{
		GroupVersionKind: groupVersion.WithKind(goType.Name()), writtenAs: "PodGroup", Plural: "podgroups", Namespaced: true,
		Topic: Gangs, APIVersions: []string{groupVersion.String()}, Optional: true, goType: goType,
	}
	k.listWatch = func(namespace string) *cache.ListWatch {
		return &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return k.listInto(ctx, client, namespace, options, &gang.List[T]{})
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.Watch = true
				stream, err := k.get(ctx, client, namespace, options)
				if err != nil {
					return nil, err
				}
				return watch.NewStreamWatcher(&eventDecoder{k, stream, jsontext.NewDecoder(stream)}, reporter{}), nil
			},
		}
	}
	return k
}

// An eventDecoder reads a watch of a kind that client-go's scheme does not have.
type eventDecoder struct {
	kind   Kind
	stream io.Closer
	values *jsontext.Decoder
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if json.UnmarshalDecode(d.values, &event) != nil {
		return "", nil, io.EOF // the reflector starts another watch from where this one has got to
	}
	var obj runtime.Object = d.kind.New()
	if event.Type == watch.Error {
		obj = &metav1.Status{}
	}
	return event.Type, obj, json.Unmarshal(event.Object, obj, limits.Amounts())
}

func (d *eventDecoder) Close() { _ = d.stream.Close() }

type reporter struct{}

func (reporter) AsObject(err error) runtime.Object {
	return &metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
}
