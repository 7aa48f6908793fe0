package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// claimNames returns the names of a pod's PersistentVolumeClaims, including those of its ephemeral volumes.
func claimNames(pod *v1.Pod) (names []string) {
	for i, vol := range pod.Spec.Volumes {
		if vol.PersistentVolumeClaim != nil {
			names = append(names, vol.PersistentVolumeClaim.ClaimName)
		} else if vol.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i]))
		}
	}
	return names
}

// claimsOf returns those of a pod's claims that exist.
func (e Explainer) claimsOf(pod *v1.Pod) (claims []*v1.PersistentVolumeClaim) {
	for _, name := range claimNames(pod) {
		if claim := inventory.Get[*v1.PersistentVolumeClaim](e.Inventory, pod.Namespace, name); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// strandedClaim says which of a pod's claims is tied to a node that does not exist, or returns "".
func (e Explainer) strandedClaim(pod *v1.Pod) string {
	for _, claim := range e.claimsOf(pod) {
		if why := cmp.Or(e.selectedNodeIsGone(claim), e.volumeHasNoNode(claim)); why != "" {
			return why
		}
	}
	return ""
}

func (e Explainer) selectedNodeIsGone(claim *v1.PersistentVolumeClaim) string {
	node := claim.Annotations[volume.AnnSelectedNode]
	if claim.Spec.VolumeName != "" || node == "" || inventory.Get[*v1.Node](e.Inventory, "", node) != nil {
		return ""
	}
	const text = "its claim %s is waiting for a volume on %s, a node that is gone. Remove the claim's annotation %s."
	return fmt.Sprintf(text, claim.Name, node, volume.AnnSelectedNode)
}

func (e Explainer) volumeHasNoNode(claim *v1.PersistentVolumeClaim) string {
	pv := inventory.Get[*v1.PersistentVolume](e.Inventory, "", claim.Spec.VolumeName)
	if pv == nil || pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return ""
	}
	required := pv.Spec.NodeAffinity.Required
	for _, node := range inventory.List[*v1.Node](e.Inventory, "") {
		if ok, _ := corev1helpers.MatchNodeSelectorTerms(node, required); ok { // a term that does not parse matches nothing
			return ""
		}
	}
	const text = "its claim %s is bound to the volume %s, which needs a node with %s, and there is none. " +
		"Bring such a node back, or delete the claim and the pod to start again without the data."
	return fmt.Sprintf(text, claim.Name, pv.Name, describeTerms(required.NodeSelectorTerms))
}

func describeTerms(terms []v1.NodeSelectorTerm) string {
	var alternatives []string
	for _, term := range terms {
		var needs []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == v1.NodeSelectorOpIn && len(r.Values) == 1 {
				needs = append(needs, r.Key+"="+r.Values[0])
			} else {
				needs = append(needs, strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ","))))
			}
		}
		alternatives = append(alternatives, strings.Join(needs, " and "))
	}
	return strings.Join(alternatives, " or ")
}

// bypassedClaim is for the claim of a pod that has a node. It says if the claim still waits for a scheduler, or returns "".
func (e Explainer) bypassedClaim(claim *v1.PersistentVolumeClaim) string {
	class := inventory.Get[*storagev1.StorageClass](e.Inventory, "", volume.GetPersistentVolumeClaimClass(claim))
	waits := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if !waits || claim.Spec.VolumeName != "" || claim.Annotations[volume.AnnSelectedNode] != "" {
		return ""
	}
	const text = "its claim %s waits for a scheduler to choose a node, and spec.nodeName bypasses the scheduler. " +
		"Use a nodeSelector on %s instead of nodeName."
	return fmt.Sprintf(text, claim.Name, v1.LabelHostname)
}

// stuckAttachment says why a claim's volume cannot be attached to a node, or returns "".
func (e Explainer) stuckAttachment(claim *v1.PersistentVolumeClaim, node string) (why string) {
	pv := inventory.Get[*v1.PersistentVolume](e.Inventory, "", claim.Spec.VolumeName)
	if pv == nil {
		return ""
	}
	isShared := slices.Contains(pv.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(pv.Spec.AccessModes, v1.ReadOnlyMany)
	for _, a := range inventory.List[*storagev1.VolumeAttachment](e.Inventory, "") {
		if ptr.Deref(a.Spec.Source.PersistentVolumeName, "") != pv.Name {
			continue
		}
		switch {
		case a.Spec.NodeName == node && a.Status.Attached:
			return ""
		case a.Spec.NodeName == node && a.Status.AttachError != nil:
			return fmt.Sprintf("the volume of its claim %s fails to attach to %s: %s", claim.Name, node, a.Status.AttachError.Message)
		case a.Spec.NodeName != node && !isShared:
			const text = "the volume of its claim %s is still attached to %s, and can be on only one node. " +
				"Stop the pod that uses it there or, if that node is shut down, give the node the taint %s."
			why = fmt.Sprintf(text, claim.Name, a.Spec.NodeName, v1.TaintNodeOutOfService)
		}
	}
	return why
}
