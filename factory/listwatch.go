package factory

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/listers"
)

// AssignedPodListWatch covers the pods, of any scheduler, that have a node and have not finished.
func (f *ConfigFactory) AssignedPodListWatch() *cache.ListWatch {
	return kube.ListWatch(f.client.CoreV1().Pods(metav1.NamespaceAll), kube.AssignedPods)
}

// UnassignedPodListWatch covers the pods, of any scheduler, that have no node and have not finished.
func (f *ConfigFactory) UnassignedPodListWatch() *cache.ListWatch {
	return kube.ListWatch(f.client.CoreV1().Pods(metav1.NamespaceAll), kube.UnassignedPods)
}

// NodeListWatch covers all nodes.
func (f *ConfigFactory) NodeListWatch() *cache.ListWatch {
	return f.listWatch(kinds.Node)
}

// NamespaceListWatch covers all namespaces.
func (f *ConfigFactory) NamespaceListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.Namespaces)
}

// ServiceListWatch covers all Services.
func (f *ConfigFactory) ServiceListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.Services)
}

// PersistentVolumeClaimListWatch covers all PersistentVolumeClaims.
func (f *ConfigFactory) PersistentVolumeClaimListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.PersistentVolumeClaims)
}

// PersistentVolumeListWatch covers all PersistentVolumes.
func (f *ConfigFactory) PersistentVolumeListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.PersistentVolumes)
}

// ReplicationControllerListWatch covers all ReplicationControllers.
func (f *ConfigFactory) ReplicationControllerListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.ReplicationControllers)
}

// ReplicaSetListWatch covers all ReplicaSets.
func (f *ConfigFactory) ReplicaSetListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.ReplicaSets)
}

// StatefulSetListWatch covers all StatefulSets.
func (f *ConfigFactory) StatefulSetListWatch() *cache.ListWatch {
	return f.listWatch(algorithm.StatefulSets)
}

func (f *ConfigFactory) listWatch(kind algorithm.Kind) *cache.ListWatch {
	from, _ := f.sourceOf(kind)
	return from.listWatch
}

// NewListers returns a registry of listers on the same ListWatches. It shares nothing
// with a scheduler, and watches nothing until a lister is used. Its watches end with ctx.
func (f *ConfigFactory) NewListers(ctx context.Context) *listers.Registry {
	return listers.New(ctx, f.client, metav1.NamespaceAll)
}
