package predicates

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// NoClaims refuses a pod whose placement depends on volumes or devices. berth
// has no rules for those, and binding such a pod blindly could strand it.
type NoClaims struct{}

// Filter implements [algorithm.Predicate].
func (NoClaims) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	refuse := func(what, name string) algorithm.Filter {
		return nowhere("berth cannot place pods with "+what+" yet", fmt.Sprintf("the pod has %q; give it another schedulerName", name))
	}
	if len(p.Spec.ResourceClaims) > 0 {
		return refuse("resource claims", p.Spec.ResourceClaims[0].Name), nil
	}
	for i := range p.Spec.Volumes {
		switch volume := &p.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil:
			return refuse("persistent volume claims", volume.Name), nil
		case isAttachedDisk(&volume.VolumeSource):
			return refuse("attached disks", volume.Name), nil
		}
	}
	return algorithm.Filter{}, nil
}

// isAttachedDisk picks the inline volumes that can conflict or count towards a node's limit.
func isAttachedDisk(v *v1.VolumeSource) bool {
	return v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.AzureDisk != nil ||
		v.Cinder != nil || v.ISCSI != nil || v.RBD != nil || v.PortworxVolume != nil
}
