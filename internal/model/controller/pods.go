package controller

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// scaleDown deletes a pod that its controller no longer wants.
func (m *Manager) scaleDown(p *inventory.Pod) {
	m.DeletePod(p.Object())
	if p.Active() {
		m.log.Deleted = append(m.log.Deleted, departure(p))
	}
}

// Succeed ends a running pod.
func (m *Manager) Succeed(p *inventory.Pod) {
	pod := p.Object().DeepCopy()
	admission.Release(m.inv, pod)
	pod.Status.Phase = v1.PodSucceeded
	m.inv.Set(pod)
}

// DeletePod deletes a pod and the claims that were created for it, and releases its devices.
func (m *Manager) DeletePod(pod *v1.Pod) {
	admission.Release(m.inv, pod)
	m.inv.Delete(pod)
	m.detachVolumes(pod)
	for i, vol := range pod.Spec.Volumes {
		if vol.Ephemeral == nil {
			continue
		}
		name := ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i])
		if claim := inventory.Get[*v1.PersistentVolumeClaim](m.inv, pod.Namespace, name); claim != nil {
			admission.Release(m.inv, claim)
			m.inv.Delete(claim)
		}
	}
	for i := range pod.Spec.ResourceClaims {
		m.releaseClaim(pod, &pod.Spec.ResourceClaims[i])
	}
	for _, claim := range devices.ExtendedClaimsIn(m.inv.Cluster, pod) {
		m.inv.Delete(claim)
	}
}

// releaseClaim deletes a ResourceClaim that the pod owns. A shared claim is deallocated once no pod has reserved it.
func (m *Manager) releaseClaim(pod *v1.Pod, ref *v1.PodResourceClaim) {
	name, isOwned, _ := resourceclaim.Name(pod, ref) // the name is nil if the claim has not been created yet
	claim := inventory.Get[*resourcev1.ResourceClaim](m.inv, pod.Namespace, ptr.Deref(name, "")).DeepCopy()
	if claim == nil {
		return
	}
	if isOwned {
		m.inv.Delete(claim)
		return
	}
	isThisPod := func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return consumer.Resource == "pods" && consumer.Name == pod.Name
	}
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, isThisPod)
	if len(claim.Status.ReservedFor) == 0 {
		claim.Status.Allocation = nil
	}
	m.inv.Set(claim)
}
