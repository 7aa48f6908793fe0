package factory

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

// AssignedPodListWatch covers the pods, of any scheduler, that have a node and have not finished.
func (f *ConfigFactory) AssignedPodListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().Pods(metav1.NamespaceAll), "spec.nodeName!=,"+unfinished)
}

// UnassignedPodListWatch covers the pods, of any scheduler, that have no node and have not finished.
func (f *ConfigFactory) UnassignedPodListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().Pods(metav1.NamespaceAll), "spec.nodeName=,"+unfinished)
}

// NodeListWatch covers all nodes.
func (f *ConfigFactory) NodeListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().Nodes(), "")
}

// NamespaceListWatch covers all namespaces.
func (f *ConfigFactory) NamespaceListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().Namespaces(), "")
}

// ServiceListWatch covers all Services.
func (f *ConfigFactory) ServiceListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().Services(metav1.NamespaceAll), "")
}

// PersistentVolumeClaimListWatch covers all PersistentVolumeClaims.
func (f *ConfigFactory) PersistentVolumeClaimListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll), "")
}

// PersistentVolumeListWatch covers all PersistentVolumes.
func (f *ConfigFactory) PersistentVolumeListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().PersistentVolumes(), "")
}

// ReplicationControllerListWatch covers all ReplicationControllers.
func (f *ConfigFactory) ReplicationControllerListWatch() *cache.ListWatch {
	return listWatch(f.client.CoreV1().ReplicationControllers(metav1.NamespaceAll), "")
}

// ReplicaSetListWatch covers all ReplicaSets.
func (f *ConfigFactory) ReplicaSetListWatch() *cache.ListWatch {
	return listWatch(f.client.AppsV1().ReplicaSets(metav1.NamespaceAll), "")
}

// StatefulSetListWatch covers all StatefulSets.
func (f *ConfigFactory) StatefulSetListWatch() *cache.ListWatch {
	return listWatch(f.client.AppsV1().StatefulSets(metav1.NamespaceAll), "")
}

// A resource is any of client-go's typed clients.
type resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// listWatch adds a field selector to whatever the caller's options have.
func listWatch[List runtime.Object](r resource[List], selector string) *cache.ListWatch {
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
