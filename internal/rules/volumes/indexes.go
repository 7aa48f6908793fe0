package volumes

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/algorithm"
)

// freeVolumes indexes a class's unclaimed volumes by the nodes that may reach them.
type freeVolumes struct{ class string }

func (f freeVolumes) Keys(pv *v1.PersistentVolume) []algorithm.IndexKey {
	if pv.Spec.ClaimRef != nil || volume.GetPersistentVolumeClass(pv) != f.class {
		return nil
	}
	return algorithm.SelectorKeys(affinityOf(pv))
}

// affinityOf returns nil for a volume that every node can reach.
func affinityOf(pv *v1.PersistentVolume) *v1.NodeSelector {
	if pv.Spec.NodeAffinity == nil {
		return nil
	}
	return pv.Spec.NodeAffinity.Required
}

// volumesByClaim indexes volumes by the namespace and name of the claim that they are kept for.
type volumesByClaim struct{}

func (volumesByClaim) Keys(pv *v1.PersistentVolume) []algorithm.IndexKey {
	if pv.Spec.ClaimRef == nil {
		return nil
	}
	return []algorithm.IndexKey{{Name: pv.Spec.ClaimRef.Namespace, Value: pv.Spec.ClaimRef.Name}}
}

// capacities indexes a class's published capacities by the nodes that may be in their topology.
type capacities struct{ class string }

func (c capacities) Keys(capacity *storagev1.CSIStorageCapacity) []algorithm.IndexKey {
	if capacity.StorageClassName != c.class || capacity.NodeTopology == nil {
		return nil
	}
	// Any one of the labels narrows the search, and it must be the same one each time.
	var key algorithm.IndexKey
	for name, value := range capacity.NodeTopology.MatchLabels {
		if key.Name == "" || name < key.Name {
			key = algorithm.IndexKey{Name: name, Value: value}
		}
	}
	return []algorithm.IndexKey{key}
}

// attachmentsByNode indexes the attachments of PersistentVolumes.
type attachmentsByNode struct{}

func (attachmentsByNode) Keys(a *storagev1.VolumeAttachment) []algorithm.IndexKey {
	if a.Spec.Source.PersistentVolumeName == nil {
		return nil
	}
	return []algorithm.IndexKey{algorithm.NodeKey(a.Spec.NodeName)}
}
