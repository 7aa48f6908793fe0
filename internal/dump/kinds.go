package dump

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// newObject returns nil for the kinds that scheduling does not read.
func newObject(kind metav1.TypeMeta) (obj metav1.Object, namespaced bool) {
	switch kind.APIVersion + " " + kind.Kind {
	case "v1 Pod":
		return &v1.Pod{}, true
	case "v1 Node":
		return &v1.Node{}, false
	case "v1 Namespace":
		return &v1.Namespace{}, false
	case "v1 Service":
		return &v1.Service{}, true
	case "v1 ReplicationController":
		return &v1.ReplicationController{}, true
	case "v1 PersistentVolumeClaim":
		return &v1.PersistentVolumeClaim{}, true
	case "v1 PersistentVolume":
		return &v1.PersistentVolume{}, false
	case "apps/v1 ReplicaSet":
		return &appsv1.ReplicaSet{}, true
	case "apps/v1 StatefulSet":
		return &appsv1.StatefulSet{}, true
	case "policy/v1 PodDisruptionBudget":
		return &policyv1.PodDisruptionBudget{}, true
	case "storage.k8s.io/v1 StorageClass":
		return &storagev1.StorageClass{}, false
	case "storage.k8s.io/v1 CSINode":
		return &storagev1.CSINode{}, false
	case "storage.k8s.io/v1 CSIDriver":
		return &storagev1.CSIDriver{}, false
	case "storage.k8s.io/v1 CSIStorageCapacity":
		return &storagev1.CSIStorageCapacity{}, true
	case "storage.k8s.io/v1 VolumeAttachment":
		return &storagev1.VolumeAttachment{}, false
	case "resource.k8s.io/v1 ResourceClaim":
		return &resourcev1.ResourceClaim{}, true
	case "resource.k8s.io/v1 ResourceSlice":
		return &resourcev1.ResourceSlice{}, false
	case "resource.k8s.io/v1 DeviceClass":
		return &resourcev1.DeviceClass{}, false
	case "resource.k8s.io/v1 DeviceTaintRule":
		return &resourcev1.DeviceTaintRule{}, false
	}
	return nil, false
}
