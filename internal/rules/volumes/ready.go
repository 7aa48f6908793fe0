package volumes

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/algorithm"
)

// Bound reports whether the claims behind a pod's reserved objects are bound, to volumes that the node can reach. An
// error means that they never will be.
func Bound(v *algorithm.View, node *v1.Node, reserved []metav1.Object) (bool, error) {
	all := true
	for _, obj := range reserved {
		var ref *v1.ObjectReference
		var stillRequested bool
		switch obj := obj.(type) {
		case *v1.PersistentVolume:
			pv := algorithm.Get[*v1.PersistentVolume](v, "", obj.Name)
			ref = obj.Spec.ClaimRef
			stillRequested = pv != nil && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == ref.UID
		case *v1.PersistentVolumeClaim:
			// A provisioner removes the annotation to have another node tried.
			claim := algorithm.Get[*v1.PersistentVolumeClaim](v, obj.Namespace, obj.Name)
			ref = &v1.ObjectReference{Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID}
			stillRequested = claim != nil && claim.Annotations[volume.AnnSelectedNode] == node.Name
		default:
			continue
		}
		claim := algorithm.Get[*v1.PersistentVolumeClaim](v, ref.Namespace, ref.Name)
		switch {
		case claim == nil || claim.UID != ref.UID || claim.DeletionTimestamp != nil:
			return false, fmt.Errorf("the claim %s was deleted", ref.Name)
		case !IsBound(claim) && !stillRequested:
			return false, fmt.Errorf("the binding of the claim %s was called off", ref.Name)
		case !IsBound(claim) || volumeOf(v, claim) == nil:
			all = false
		case !newBoundClaim(v, claim).reaches(v, node):
			return false, fmt.Errorf("the claim %s got a volume that the node cannot reach", ref.Name)
		}
	}
	return all, nil
}
