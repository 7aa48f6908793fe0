package controller

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// startStandIn acts as an operator whose pods keep their names and claims, like a StatefulSet's, but are named as the
// operator likes. It scales, and then replaces the pods one at a time, each when the last one is ready.
func (ro *rollout) startStandIn(set *appsv1.StatefulSet, pods []*inventory.Pod, want int) {
	surplus := max(0, len(pods)-want)
	ro.deleteAll(pods[:surplus])
	ro.create(want - len(pods))
	for _, p := range pods[surplus:] {
		ro.standIns[types.NamespacedName{Namespace: p.Namespace, Name: p.Name}] = ro.maker
		ro.resizeClaims(set, p)
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return
	}
	ro.old = slices.Clone(pods[surplus:])
	ro.step = func() bool {
		if len(ro.unavailable) > 0 || len(ro.old) == 0 {
			return false
		}
		old := ro.old[0].Object()
		ro.old = ro.old[1:]
		ro.delete(old.Name)
		ro.createPod(workload.Name(set), ro.maker.InPlaceOf(old))
		ro.noteUpdated(old.Name)
		return true
	}
}

// resizeClaims gives a pod's claims the sizes of the stand-in's templates. Operators name claims as they like, so it pairs them by size.
func (ro *rollout) resizeClaims(set *appsv1.StatefulSet, p *inventory.Pod) {
	var claims, templates []*v1.PersistentVolumeClaim
	for i := range set.Spec.VolumeClaimTemplates {
		templates = append(templates, &set.Spec.VolumeClaimTemplates[i])
	}
	for _, name := range p.Claims {
		if claim := inventory.Get[*v1.PersistentVolumeClaim](ro.inv, p.Namespace, name); claim != nil {
			claims = append(claims, claim)
		}
	}
	if templates == nil {
		return
	}
	if len(claims) != len(templates) {
		const gap = "the pods of %s have other claims than it asks for, and berth cannot tell what its operator does then"
		ro.inv.AddDecisiveGap(gap, workload.Name(set))
		return
	}
	bySize := func(a, b *v1.PersistentVolumeClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	}
	slices.SortStableFunc(claims, bySize)
	slices.SortStableFunc(templates, bySize)
	for i, claim := range claims {
		if refusal := admission.Resize(ro.inv, claim, templates[i]); refusal != "" {
			ro.NoteRefused(claim, refusal)
		}
	}
}
