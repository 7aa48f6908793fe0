package factory

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/listwatch"
)

// A source is where the objects of one kind come from.
type source struct {
	name      string
	listWatch *cache.ListWatch
	blank     runtime.Object
	// optionalIn has the group and versions of a resource that some servers lack.
	optionalIn []string
	// readIn, if set, tells the releases whose kube-scheduler reads the kind. The others have no right to.
	readIn func(algorithm.Behaviour) bool
	// written says that a scheduler writes these, so that a new leader must catch up with them.
	written bool
	// judged says that rules are run on these pods although they have nodes.
	judged bool
}

// sourceOf returns false for a kind that the engine does not take.
func (f *ConfigFactory) sourceOf(kind algorithm.Kind) (source, bool) {
	const all = metav1.NamespaceAll
	storage, devices := f.client.StorageV1(), f.client.ResourceV1()
	device := func(s source) source {
		s.optionalIn = []string{resourcev1.SchemeGroupVersion.String()}
		return s
	}
	s, ok := map[algorithm.Kind]source{
		algorithm.Services:               {name: "services", listWatch: f.ServiceListWatch(), blank: &v1.Service{}},
		algorithm.Namespaces:             {name: "namespaces", listWatch: f.NamespaceListWatch(), blank: &v1.Namespace{}},
		algorithm.ReplicationControllers: {name: "replicationcontrollers", listWatch: f.ReplicationControllerListWatch(), blank: &v1.ReplicationController{}},
		algorithm.ReplicaSets:            {name: "replicasets", listWatch: f.ReplicaSetListWatch(), blank: &appsv1.ReplicaSet{}},
		algorithm.StatefulSets:           {name: "statefulsets", listWatch: f.StatefulSetListWatch(), blank: &appsv1.StatefulSet{}},
		algorithm.DaemonSets:             {name: "daemonsets", listWatch: listwatch.New(f.client.AppsV1().DaemonSets(all), ""), blank: &appsv1.DaemonSet{}},
		algorithm.PodDisruptionBudgets:   {name: "poddisruptionbudgets", listWatch: listwatch.New(f.client.PolicyV1().PodDisruptionBudgets(all), ""), blank: &policyv1.PodDisruptionBudget{}},

		algorithm.PersistentVolumeClaims: {name: "persistentvolumeclaims", listWatch: f.PersistentVolumeClaimListWatch(), blank: &v1.PersistentVolumeClaim{}, written: true},
		algorithm.PersistentVolumes:      {name: "persistentvolumes", listWatch: f.PersistentVolumeListWatch(), blank: &v1.PersistentVolume{}, written: true},
		algorithm.StorageClasses:         {name: "storageclasses", listWatch: listwatch.New(storage.StorageClasses(), ""), blank: &storagev1.StorageClass{}},
		algorithm.CSINodes:               {name: "csinodes", listWatch: listwatch.New(storage.CSINodes(), ""), blank: &storagev1.CSINode{}},
		algorithm.CSIDrivers:             {name: "csidrivers", listWatch: listwatch.New(storage.CSIDrivers(), ""), blank: &storagev1.CSIDriver{}},
		algorithm.VolumeAttachments: {
			name: "volumeattachments", listWatch: listwatch.New(storage.VolumeAttachments(), ""), blank: &storagev1.VolumeAttachment{},
			readIn: func(b algorithm.Behaviour) bool { return b.ReadsVolumeAttachments },
		},
		algorithm.CSIStorageCapacities: {
			name: "csistoragecapacities", listWatch: listwatch.New(storage.CSIStorageCapacities(all), ""), blank: &storagev1.CSIStorageCapacity{},
			optionalIn: []string{storagev1.SchemeGroupVersion.String()},
		},

		algorithm.ResourceClaims: device(source{name: "resourceclaims", listWatch: listwatch.New(devices.ResourceClaims(all), ""), blank: &resourcev1.ResourceClaim{}, written: true}),
		algorithm.ResourceSlices: device(source{name: "resourceslices", listWatch: listwatch.New(devices.ResourceSlices(), ""), blank: &resourcev1.ResourceSlice{}}),
		algorithm.DeviceClasses:  device(source{name: "deviceclasses", listWatch: listwatch.New(devices.DeviceClasses(), ""), blank: &resourcev1.DeviceClass{}}),
		algorithm.DeviceTaintRules: {
			name: "devicetaintrules", listWatch: listwatch.DeviceTaintRules(f.client), blank: &resourcev1.DeviceTaintRule{},
			optionalIn: kinds.DeviceTaintRuleVersions(),
		},
	}[kind]
	return s, ok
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
