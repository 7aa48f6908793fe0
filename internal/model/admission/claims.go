package admission

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// ProvideClaims creates the claims that a pod has templates for, and that do not exist yet.
func ProvideClaims(inv *inventory.Inventory, pod *v1.Pod) {
	owned := func(name string, template metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod"))},
		}
	}
	for i, vol := range pod.Spec.Volumes {
		if vol.Ephemeral == nil || vol.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		name := ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i])
		if inventory.Get[*v1.PersistentVolumeClaim](inv, pod.Namespace, name) == nil {
			template := vol.Ephemeral.VolumeClaimTemplate.DeepCopy()
			Create(inv, &v1.PersistentVolumeClaim{ObjectMeta: owned(name, template.ObjectMeta), Spec: template.Spec})
		}
	}
	for _, wanted := range pod.Spec.ResourceClaims {
		templateName := ptr.Deref(wanted.ResourceClaimTemplateName, "")
		template := inventory.Get[*resourcev1.ResourceClaimTemplate](inv, pod.Namespace, templateName).DeepCopy()
		exists := slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(s v1.PodResourceClaimStatus) bool { return s.Name == wanted.Name })
		if template == nil || exists {
			continue
		}
		name := pod.Name + "-" + wanted.Name
		Create(inv, &resourcev1.ResourceClaim{ObjectMeta: owned(name, template.Spec.ObjectMeta), Spec: template.Spec.Spec})
		status := v1.PodResourceClaimStatus{Name: wanted.Name, ResourceClaimName: &name}
		pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, status)
	}
}

// admitClaim gives a claim the default class, and binds it if it names a volume.
func admitClaim(inv *inventory.Inventory, claim *v1.PersistentVolumeClaim) {
	if !volume.PersistentVolumeClaimHasClass(claim) {
		if class := defaultStorageClass(inv); class != nil {
			claim.Spec.StorageClassName = &class.Name
		}
	}
	pv := inventory.Get[*v1.PersistentVolume](inv, "", claim.Spec.VolumeName)
	if pv != nil && (pv.Spec.ClaimRef == nil || volume.IsVolumeBoundToClaim(pv, claim)) {
		bind(inv, claim, pv.DeepCopy())
	} else if claim.Status.Phase == v1.ClaimBound && claim.Spec.VolumeName != "" {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
	}
}

// defaultStorageClass returns the newest class that is marked as the default, or nil.
func defaultStorageClass(inv *inventory.Inventory) (newest *storagev1.StorageClass) {
	for _, class := range inventory.List[*storagev1.StorageClass](inv, "") {
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (newest == nil || class.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = class
		}
	}
	return newest
}

// bindImmediately gives a new claim a volume, unless its class is WaitForFirstConsumer.
// A volume that a provisioner would create is assumed to be reachable from every node.
func bindImmediately(inv *inventory.Inventory, claim *v1.PersistentVolumeClaim) {
	class := inventory.Get[*storagev1.StorageClass](inv, "", volume.GetPersistentVolumeClaimClass(claim))
	waitsForPod := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if claim.Spec.VolumeName != "" || waitsForPod {
		return
	}
	lacksAccessMode := func(pv *v1.PersistentVolume) bool { return !volume.CheckAccessModes(claim, pv) }
	volumes := slices.DeleteFunc(inventory.List[*v1.PersistentVolume](inv, ""), lacksAccessMode)
	if pv, _ := volume.FindMatchingVolume(claim, volumes, nil, nil, false, true); pv != nil { // a bad selector matches nothing
		bind(inv, claim, pv.DeepCopy())
	} else if class != nil && class.Provisioner != volume.NotSupportedProvisioner {
		bind(inv, claim, provision(claim, class))
	}
}

func provision(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass) *v1.PersistentVolume {
	name := "pvc-" + cmp.Or(string(claim.UID), claim.Namespace+"-"+claim.Name)
	return &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{
		StorageClassName: class.Name, Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: name}},
	}}
}

func bind(inv *inventory.Inventory, claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) {
	pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	pv.Status.Phase = v1.VolumeBound
	claim.Spec.VolumeName = pv.Name
	claim.Status.Phase = v1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
	inv.Set(pv)
}
