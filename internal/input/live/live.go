// Package live reads a cluster from its API server, once and with nothing but GET.
// Start at [Source.Read]. The only other requests are dry runs, which change nothing either.
package live

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A Source is an API server, as one user sees it.
type Source struct {
	// WithMetrics has [Source.Read] include the kinds of metrics.k8s.io.
	WithMetrics bool

	client  kubernetes.Interface
	home    string
	dryRuns map[string]dryRunReply // by the body of the request
}

// New returns a Source. If the user may not list a kind across all namespaces, it reads that kind from the namespace home.
func New(config *rest.Config, home string) (*Source, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // there is one request at a time
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot set up a client: %w", err)
	}
	return &Source{client: client, home: home, dryRuns: map[string]dryRunReply{}}, nil
}

// Read passes each object of every kind to sink, a page at a time.
func (s *Source) Read(ctx context.Context, sink func(kinds.Object)) (inventory.Coverage, error) {
	coverage := inventory.Coverage{Listed: true}
	for _, kind := range kinds.On(s.client) {
		if kind.Polled && !s.WithMetrics {
			continue
		}
		err := s.list(ctx, kind, metav1.NamespaceAll, sink)
		unserved := s.isUnserved(ctx, kind, err)
		if apierrors.IsForbidden(err) && !unserved {
			coverage.Forbidden = append(coverage.Forbidden, kind.Kind)
			if kind.Namespaced {
				err = s.list(ctx, kind, s.home, sink)
			}
		}
		switch {
		case unserved:
			coverage.Unserved = append(coverage.Unserved, kind.Kind)
		case apierrors.IsForbidden(err) && kind.Kind != kinds.Pod:
		case apierrors.IsForbidden(err):
			return coverage, fmt.Errorf("cannot list pods; name a namespace that you may read with -n: %w", err)
		case err != nil:
			return coverage, fmt.Errorf("cannot list %s: %w", kind.Resource(), err)
		}
	}
	coverage.Release = kube.Release(ctx, s.client)
	return coverage, nil
}

// isUnserved reports whether an error in listing a kind means that the server does not have it.
func (s *Source) isUnserved(ctx context.Context, kind kinds.Kind, err error) bool {
	switch {
	case err == nil || kind.Group == "":
		return false
	case apierrors.IsForbidden(err): // the server checks authorization first, so it can say this of a kind that it does not have
		return kube.Lacks(ctx, s.client, kind.Plural, kind.APIVersions...)
	}
	return apierrors.IsNotFound(err) || kind.Polled // a scheduler too goes on without metrics that it cannot get
}

// maxRestarts is how often a list is started again after its continue token has expired.
const maxRestarts = 3

// list passes on each object once, even if it has to start again.
func (s *Source) list(ctx context.Context, kind kinds.Kind, namespace string, sink func(kinds.Object)) error {
	pages := pager.New(kind.ListWatch(namespace).ListWithContext)
	pages.PageBufferSize = 1
	seen := sets.New[cache.ObjectName]()
	for restarts := 0; ; restarts++ {
		err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			obj := item.(kinds.Object)
			if name := cache.MetaObjectToName(obj); !seen.Has(name) {
				seen.Insert(name)
				obj.GetObjectKind().SetGroupVersionKind(kind.InManifests())
				sink(obj)
			}
			return nil
		})
		if !apierrors.IsResourceExpired(err) || restarts == maxRestarts {
			return err
		}
	}
}

// Events returns a pod's events.
func (s *Source) Events(ctx context.Context, pod *v1.Pod) ([]v1.Event, error) {
	list, err := s.client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	if err != nil {
		return nil, fmt.Errorf("cannot list events: %w", err)
	}
	return list.Items, nil
}
