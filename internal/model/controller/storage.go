package controller

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
)

// storage is what the Manager knows of volumes. Its indexes are built when they are first needed.
type storage struct {
	written       []kinds.Object                 // by the scheduler, and not yet seen by the volume controller
	unprovisioned sets.Set[types.NamespacedName] // the claims for which the selected node has no capacity left

	capacities  inventory.Selectors[types.NamespacedName] // by class
	attachments map[string][]*storagev1.VolumeAttachment  // by volume
}

// Write stores an object that the scheduler has changed. A volume that is to be provisioned takes its capacity at
// once. A real scheduler might choose the node for another pod first, but that pod would be scheduled again.
func (m *Manager) Write(obj kinds.Object) {
	m.inv.Set(obj)
	if claim, ok := obj.(*v1.PersistentVolumeClaim); ok && !m.spendCapacity(claim) {
		m.storage.unprovisioned.Insert(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
		return
	}
	m.storage.written = append(m.storage.written, obj)
}

// BindClaims does what the volume controller and the provisioners would with what has been written. It reports whether it bound any.
func (m *Manager) BindClaims() (bound bool) {
	for _, obj := range m.storage.written {
		if admission.CompleteBinding(m.inv, obj) {
			bound = true
		}
	}
	m.storage.written = nil
	return bound
}

// NoteCapacity must be called after a CSIStorageCapacity has been added.
func (m *Manager) NoteCapacity(c *storagev1.CSIStorageCapacity) {
	if m.storage.capacities != nil {
		m.storage.capacities.Add(c.StorageClassName, c.NodeTopology, types.NamespacedName{Namespace: c.Namespace, Name: c.Name})
	}
}

// spendCapacity returns false if the driver reports capacity for the claim's selected node, and too little is left.
func (m *Manager) spendCapacity(claim *v1.PersistentVolumeClaim) bool {
	node := inventory.Get[*v1.Node](m.inv, "", claim.Annotations[volume.AnnSelectedNode])
	class := inventory.Get[*storagev1.StorageClass](m.inv, "", volume.GetPersistentVolumeClaimClass(claim))
	if node == nil || class == nil || claim.Spec.VolumeName != "" {
		return true
	}
	if driver := inventory.Get[*storagev1.CSIDriver](m.inv, "", class.Provisioner); driver == nil || !ptr.Deref(driver.Spec.StorageCapacity, false) {
		return true
	}
	if m.storage.capacities == nil {
		m.storage.capacities = inventory.Selectors[types.NamespacedName]{}
		for _, c := range inventory.List[*storagev1.CSIStorageCapacity](m.inv, "") {
			m.NoteCapacity(c)
		}
	}
	size := claim.Spec.Resources.Requests[v1.ResourceStorage]
	names := m.storage.capacities.Matching(class.Name, node.Labels)
	for _, name := range names {
		c := inventory.Get[*storagev1.CSIStorageCapacity](m.inv, name.Namespace, name.Name).DeepCopy()
		if c.Capacity == nil { // it gives only the largest size of a volume
			return true
		}
		if c.Capacity.Cmp(size) >= 0 {
			c.Capacity.Sub(size)
			if c.MaximumVolumeSize != nil && c.MaximumVolumeSize.Cmp(*c.Capacity) > 0 {
				c.MaximumVolumeSize = c.Capacity
			}
			m.inv.Set(c)
			return true
		}
	}
	return len(names) == 0
}

func (m *Manager) volumeOf(namespace, claim string) *v1.PersistentVolume {
	bound := inventory.Get[*v1.PersistentVolumeClaim](m.inv, namespace, claim)
	if bound == nil {
		return nil
	}
	return inventory.Get[*v1.PersistentVolume](m.inv, "", bound.Spec.VolumeName)
}

// attachedElsewhere returns the node of another pod that keeps a claim's volume from being attached for this one, or "".
func (m *Manager) attachedElsewhere(p *inventory.Pod, claim string) string {
	if pv := m.volumeOf(p.Namespace, claim); pv == nil || !m.attachesToOneNode(pv) {
		return ""
	}
	for _, other := range m.inv.PodsUsing(p.Namespace, claim) {
		if other.Node != "" && other.Node != p.Node && !other.Finished && other.Object().Status.Phase != v1.PodPending {
			return other.Node
		}
	}
	return ""
}

func (m *Manager) attachesToOneNode(pv *v1.PersistentVolume) bool {
	spec := &pv.Spec
	if slices.Contains(spec.AccessModes, v1.ReadWriteMany) || slices.Contains(spec.AccessModes, v1.ReadOnlyMany) {
		return false
	}
	if spec.CSI == nil {
		return spec.AWSElasticBlockStore != nil || spec.GCEPersistentDisk != nil || spec.AzureDisk != nil || spec.Cinder != nil
	}
	driver := inventory.Get[*storagev1.CSIDriver](m.inv, "", spec.CSI.Driver)
	return driver == nil || ptr.Deref(driver.Spec.AttachRequired, true)
}

// detachVolumes deletes the VolumeAttachments that only a deleted pod needed.
func (m *Manager) detachVolumes(pod *v1.Pod) {
	isOnNode := func(p *inventory.Pod) bool { return p.Node == pod.Spec.NodeName && !p.Finished }
	for _, vol := range pod.Spec.Volumes {
		if vol.PersistentVolumeClaim == nil {
			continue
		}
		claim := vol.PersistentVolumeClaim.ClaimName
		for _, attachment := range m.attachmentsOf(m.volumeOf(pod.Namespace, claim)) {
			if attachment.Spec.NodeName == pod.Spec.NodeName && !slices.ContainsFunc(m.inv.PodsUsing(pod.Namespace, claim), isOnNode) {
				m.inv.Delete(attachment)
			}
		}
	}
}

func (m *Manager) attachmentsOf(pv *v1.PersistentVolume) []*storagev1.VolumeAttachment {
	if pv == nil {
		return nil
	}
	if m.storage.attachments == nil {
		m.storage.attachments = map[string][]*storagev1.VolumeAttachment{}
		for _, attachment := range inventory.List[*storagev1.VolumeAttachment](m.inv, "") {
			name := ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")
			m.storage.attachments[name] = append(m.storage.attachments[name], attachment)
		}
	}
	return m.storage.attachments[pv.Name]
}
