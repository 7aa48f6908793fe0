// Package volumes has the rules about storage.
//
// Start at [Binding], which chooses volumes for the claims that wait for their first consumer. [Bound] tells
// the scheduler when those claims are bound, so that the pod can be. [Conflicts], [Zones], [AttachLimits]
// and [ClassicLimit] only refuse nodes, and [SpareCapacity] ranks them.
package volumes

import (
	"fmt"
	"iter"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/algorithm"
)

// claimName returns the name of the claim behind a pod's volume, or "".
func claimName(podName string, v *v1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: podName}}, v)
	}
	return ""
}

// claimsOf yields each of the pod's volumes that has a claim, with that claim or, if it is missing, nil.
func claimsOf(v *algorithm.View, pod *v1.Pod) iter.Seq2[*v1.Volume, *v1.PersistentVolumeClaim] {
	return func(yield func(*v1.Volume, *v1.PersistentVolumeClaim) bool) {
		for i := range pod.Spec.Volumes {
			vol := &pod.Spec.Volumes[i]
			if name := claimName(pod.Name, vol); name != "" && !yield(vol, algorithm.Get[*v1.PersistentVolumeClaim](v, pod.Namespace, name)) {
				return
			}
		}
	}
}

// IsBound reports whether the volume controller has finished binding the claim. It reads the controller's annotation,
// not the claim's phase.
func IsBound(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volume.AnnBindCompleted)
}

// waitsForConsumer reports whether the claim is unbound and its class leaves the binding to the scheduler.
func waitsForConsumer(v *algorithm.View, claim *v1.PersistentVolumeClaim) bool {
	class := classOf(v, claim)
	if claim.Spec.VolumeName != "" || class == nil || class.VolumeBindingMode == nil {
		return false
	}
	return *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func classOf(v *algorithm.View, claim *v1.PersistentVolumeClaim) *storagev1.StorageClass {
	return algorithm.Get[*storagev1.StorageClass](v, "", volume.GetPersistentVolumeClaimClass(claim))
}

func volumeOf(v *algorithm.View, claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	return algorithm.Get[*v1.PersistentVolume](v, "", claim.Spec.VolumeName)
}

// claimKinds returns the kinds that a rule must watch to follow claims to their volumes, plus any more.
func claimKinds(more ...algorithm.Kind) []algorithm.Kind {
	return append(more, algorithm.PersistentVolumeClaims, algorithm.PersistentVolumes, algorithm.StorageClasses)
}

func claimMissing(vol *v1.Volume) algorithm.Filter {
	return algorithm.Nowhere(fmt.Sprintf("persistentvolumeclaim %q not found", vol.PersistentVolumeClaim.ClaimName), "")
}

const unboundImmediate = "pod has unbound immediate PersistentVolumeClaims"
