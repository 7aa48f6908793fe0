package factory

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/kube/listwatch"
	"github.com/berth-scheduler/berth/listers"
)

// AssignedPodListWatch covers the pods, of any scheduler, that have a node and have not finished.
func (f *ConfigFactory) AssignedPodListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().Pods(metav1.NamespaceAll), listwatch.Assigned)
}

// UnassignedPodListWatch covers the pods, of any scheduler, that have no node and have not finished.
func (f *ConfigFactory) UnassignedPodListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().Pods(metav1.NamespaceAll), listwatch.Unassigned)
}

// NodeListWatch covers all nodes.
func (f *ConfigFactory) NodeListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().Nodes(), "")
}

// NamespaceListWatch covers all namespaces.
func (f *ConfigFactory) NamespaceListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().Namespaces(), "")
}

// ServiceListWatch covers all Services.
func (f *ConfigFactory) ServiceListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().Services(metav1.NamespaceAll), "")
}

// PersistentVolumeClaimListWatch covers all PersistentVolumeClaims.
func (f *ConfigFactory) PersistentVolumeClaimListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll), "")
}

// PersistentVolumeListWatch covers all PersistentVolumes.
func (f *ConfigFactory) PersistentVolumeListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().PersistentVolumes(), "")
}

// ReplicationControllerListWatch covers all ReplicationControllers.
func (f *ConfigFactory) ReplicationControllerListWatch() *cache.ListWatch {
	return listwatch.New(f.client.CoreV1().ReplicationControllers(metav1.NamespaceAll), "")
}

// ReplicaSetListWatch covers all ReplicaSets.
func (f *ConfigFactory) ReplicaSetListWatch() *cache.ListWatch {
	return listwatch.New(f.client.AppsV1().ReplicaSets(metav1.NamespaceAll), "")
}

// StatefulSetListWatch covers all StatefulSets.
func (f *ConfigFactory) StatefulSetListWatch() *cache.ListWatch {
	return listwatch.New(f.client.AppsV1().StatefulSets(metav1.NamespaceAll), "")
}

// NewListers returns a registry of listers on the same ListWatches. It shares nothing
// with a scheduler, and watches nothing until a lister is used. Its watches end with ctx.
func (f *ConfigFactory) NewListers(ctx context.Context) *listers.Registry {
	return listers.New(ctx, f.client, metav1.NamespaceAll)
}
