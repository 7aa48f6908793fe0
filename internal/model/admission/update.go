package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// ImmutableChange names a field of a workload that has changed although it cannot, or returns "".
func ImmutableChange(stored, updated kinds.Object, templateChanged bool) (field string) {
	if _, isJob := stored.(*batchv1.Job); isJob { // whose selector the server makes
		if templateChanged {
			return "template"
		}
		return ""
	}
	before, after := kinds.SelectorOf(stored), kinds.SelectorOf(updated)
	_, isMutable := stored.(*v1.ReplicationController)
	if !isMutable && before != nil && after != nil && !equality.Semantic.DeepEqual(before, after) {
		return "selector"
	}
	if set, ok := stored.(*appsv1.StatefulSet); ok {
		return immutableChangeOf(&set.Spec, &updated.(*appsv1.StatefulSet).Spec)
	}
	return ""
}

// immutableChangeOf compares only what a snapshot keeps, and what no server fills in.
func immutableChangeOf(before, after *appsv1.StatefulSetSpec) (field string) {
	isSameClaim := func(a, b v1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && sizeOf(&a).Equal(sizeOf(&b)) && ptr.Equal(a.Spec.StorageClassName, b.Spec.StorageClassName)
	}
	const ordered = appsv1.OrderedReadyPodManagement
	switch {
	case !slices.EqualFunc(before.VolumeClaimTemplates, after.VolumeClaimTemplates, isSameClaim):
		return "volumeClaimTemplates"
	case cmp.Or(before.PodManagementPolicy, ordered) != cmp.Or(after.PodManagementPolicy, ordered):
		return "podManagementPolicy"
	case before.ServiceName != "" && before.ServiceName != after.ServiceName:
		return "serviceName"
	}
	return ""
}

// IsRecreated reports whether a manifest asks Helm, Argo CD, Flux or an operator to delete the stored object first.
func IsRecreated(manifest kinds.Object) bool {
	has := manifest.GetAnnotations()
	return IsHook(manifest) || has[kinds.MadeByOperator] != "" ||
		strings.Contains(has["argocd.argoproj.io/sync-options"], "Force=true") ||
		strings.EqualFold(has["kustomize.toolkit.fluxcd.io/force"], "enabled")
}

// IsHook reports whether an object is created again at each release, even if it has not changed.
func IsHook(manifest kinds.Object) bool {
	return manifest.GetAnnotations()[kinds.HelmHook] != "" || manifest.GetAnnotations()["argocd.argoproj.io/hook"] != ""
}

func sizeOf(claim *v1.PersistentVolumeClaim) resource.Quantity {
	return claim.Spec.Resources.Requests[v1.ResourceStorage]
}

// Resize gives a stored claim the size that another one requests, or says why an API server would refuse that.
func Resize(inv *inventory.Inventory, claim, like *v1.PersistentVolumeClaim) (refusal string) {
	size, old := sizeOf(like), sizeOf(claim)
	class := inventory.Get[*storagev1.StorageClass](inv, "", volume.GetPersistentVolumeClaimClass(claim))
	isUnknown := slices.Contains(inv.Coverage().Omitted.Fields, "StorageClass.allowVolumeExpansion")
	switch {
	case size.IsZero() || old.IsZero() || size.Equal(old):
		return ""
	case size.Cmp(old) < 0:
		return fmt.Sprintf("a claim cannot shrink from %v to %v", &old, &size)
	case class == nil || isUnknown:
		inv.AddDecisiveGap("the input does not say whether the StorageClass of the claim %s/%s allows it to grow", claim.Namespace, claim.Name)
	case !ptr.Deref(class.AllowVolumeExpansion, false):
		return fmt.Sprintf("it cannot grow to %v, since the StorageClass %s does not set allowVolumeExpansion", &size, class.Name)
	}
	grown := claim.DeepCopy()
	grown.Spec.Resources.Requests[v1.ResourceStorage] = size
	Release(inv, claim)
	refusal = Accept(inv, grown)
	if refusal != "" {
		charge(inv, claim)
		return refusal
	}
	inv.Set(grown)
	return ""
}

// NamespaceRefusal says so if a server has listed its namespaces, and that of the object is not among them.
func NamespaceRefusal(inv *inventory.Inventory, obj kinds.Object) string {
	coverage := inv.Coverage()
	isKnown := coverage.Listed && !slices.Contains(coverage.Forbidden, "Namespace") && inv.Objects("Namespace", "") != nil
	if isKnown && inventory.Get[*v1.Namespace](inv, "", obj.GetNamespace()) == nil {
		return fmt.Sprintf("there is no namespace %s; if the deploy creates it, add it to --apply", obj.GetNamespace())
	}
	return ""
}
