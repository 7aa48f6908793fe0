package algorithm

import (
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Watcher is a rule that reads objects besides nodes and pods. A live
// scheduler watches only the kinds that its rules ask for.
type Watcher interface {
	Watches() []Kind
}

// A Kind is a kind of object that a [Watcher] can ask for.
type Kind string

// The kinds behind [View.Services], [View.ControllerSelector] and
// [PodSelector.NamespaceLabels].
const (
	Services               Kind = "Service"
	ReplicationControllers Kind = "ReplicationController"
	ReplicaSets            Kind = "ReplicaSet"
	StatefulSets           Kind = "StatefulSet"
	Namespaces             Kind = "Namespace"
)

// The kinds that are kept whole, in version v1, for [Get] and [List].
const (
	PersistentVolumeClaims Kind = "PersistentVolumeClaim"
	PersistentVolumes      Kind = "PersistentVolume"
	StorageClasses         Kind = "StorageClass"
	CSINodes               Kind = "CSINode"
	CSIDrivers             Kind = "CSIDriver"
	CSIStorageCapacities   Kind = "CSIStorageCapacity"
	VolumeAttachments      Kind = "VolumeAttachment"
	ResourceClaims         Kind = "ResourceClaim"
	ResourceSlices         Kind = "ResourceSlice"
	DeviceClasses          Kind = "DeviceClass"
	DeviceTaintRules       Kind = "DeviceTaintRule"
	// DaemonSets may have an outdated status, since a change to that alone is ignored.
	DaemonSets Kind = "DaemonSet"
	// PodDisruptionBudgets are for [Cluster.Preempt]. A change to one wakes no pod.
	PodDisruptionBudgets Kind = "PodDisruptionBudget"
)

func isKeptWhole(obj metav1.Object) bool {
	switch obj.(type) {
	case *v1.PersistentVolumeClaim, *v1.PersistentVolume, *policyv1.PodDisruptionBudget,
		*storagev1.StorageClass, *storagev1.CSINode, *storagev1.CSIDriver, *storagev1.CSIStorageCapacity, *storagev1.VolumeAttachment,
		*resourcev1.ResourceClaim, *resourcev1.ResourceSlice, *resourcev1.DeviceClass, *resourcev1.DeviceTaintRule:
		return true
	}
	return false
}

// SetServed records whether the API server has a kind. It is taken to, at first.
func (c *Cluster) SetServed(kind Kind, served bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unserved[kind] = !served
}

// Served reports whether the API server has the kind.
func (v *View) Served(kind Kind) bool { return !v.cluster.unserved[kind] }
