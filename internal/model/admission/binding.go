package admission

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// CompleteBinding does what the volume controller or a provisioner would, once a scheduler has written
// an object for a claim that waits for its first consumer. It reports whether it has bound the claim.
func CompleteBinding(inv *inventory.Inventory, written kinds.Object) bool {
	var claim *v1.PersistentVolumeClaim
	var pv *v1.PersistentVolume
	switch written := written.(type) {
	case *v1.PersistentVolume:
		claim = unboundClaim(inv, written.Spec.ClaimRef.Namespace, written.Spec.ClaimRef.Name)
		pv = written.DeepCopy()
	case *v1.PersistentVolumeClaim:
		claim = unboundClaim(inv, written.Namespace, written.Name)
		if claim != nil {
			pv = provisionForSelectedNode(inv, claim)
		}
	}
	if claim == nil || pv == nil {
		return false
	}
	bind(inv, claim, pv)
	inv.Set(claim)
	return true
}

// unboundClaim returns a copy, or nil if the claim has gone or has a volume.
func unboundClaim(inv *inventory.Inventory, namespace, name string) *v1.PersistentVolumeClaim {
	claim := inventory.Get[*v1.PersistentVolumeClaim](inv, namespace, name)
	if claim == nil || claim.Spec.VolumeName != "" {
		return nil
	}
	return claim.DeepCopy()
}

// provisionForSelectedNode returns nil if berth cannot tell what the volume would be like.
// The claim then stays as it is, which keeps its pods to the selected node.
func provisionForSelectedNode(inv *inventory.Inventory, claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	class := inventory.Get[*storagev1.StorageClass](inv, "", volume.GetPersistentVolumeClaimClass(claim))
	node := inventory.Get[*v1.Node](inv, "", claim.Annotations[volume.AnnSelectedNode])
	if class == nil || node == nil || strings.HasPrefix(class.Provisioner, "kubernetes.io/") { // an in-tree provisioner makes no CSI volume
		return nil
	}
	var term v1.NodeSelectorTerm
	for _, key := range topologyKeys(inv, claim, class, node.Name) {
		value, ok := node.Labels[key]
		if !ok {
			return nil
		}
		requirement := v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}
		term.MatchExpressions = append(term.MatchExpressions, requirement)
	}
	pv := provision(claim, class)
	if term.MatchExpressions != nil {
		pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}}}
	}
	return pv
}

// topologyKeys returns the labels that a node must share with the selected one in order to reach a new volume.
// If the node's CSINode does not have the driver, a volume that many nodes can mount is taken to be on
// the network. Any other is taken to be local, which is the worst case.
func topologyKeys(inv *inventory.Inventory, claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node string) []string {
	if drivers := inventory.Get[*storagev1.CSINode](inv, "", node); drivers != nil {
		for _, driver := range drivers.Spec.Drivers {
			if driver.Name == class.Provisioner {
				return driver.TopologyKeys
			}
		}
	}
	if slices.Contains(claim.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, v1.ReadOnlyMany) {
		return nil
	}
	return []string{v1.LabelHostname}
}
