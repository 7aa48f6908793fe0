package engine

import (
	"iter"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// volumesOf returns the volumes that other pods' placement can depend on.
func volumesOf(pod *v1.Pod) (volumes []v1.Volume) {
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.Ephemeral != nil:
			v.Ephemeral = &v1.EphemeralVolumeSource{}
			fallthrough
		case v.PersistentVolumeClaim != nil, v.GCEPersistentDisk != nil, v.AWSElasticBlockStore != nil, v.AzureDisk != nil,
			v.Cinder != nil, v.ISCSI != nil, v.RBD != nil, v.PortworxVolume != nil:
			volumes = append(volumes, v)
		}
	}
	return volumes
}

// claims yields the PersistentVolumeClaims that the pod names.
func (p *AssignedPod) claims() iter.Seq[types.NamespacedName] {
	return func(yield func(types.NamespacedName) bool) {
		for i := range p.Volumes {
			claim := p.Volumes[i].PersistentVolumeClaim
			if claim != nil && !yield(types.NamespacedName{Namespace: p.Namespace, Name: claim.ClaimName}) {
				return
			}
		}
	}
}

// ClaimInUse reports whether a pod on some node names the PersistentVolumeClaim.
func (v *View) ClaimInUse(namespace, name string) bool {
	claim := types.NamespacedName{Namespace: namespace, Name: name}
	v.cluster.trace.noteClaim(claim)
	return v.cluster.claimUsers[claim] > 0
}
