package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// newRevision stands in for the hash of a template that no controller has seen.
const newRevision = "new"

// A Maker makes the pods that a workload's controller would, as admission would leave
// them. It adds their claims to the inventory, but not the pods themselves.
type Maker struct {
	inv       *inventory.Inventory
	obj       kinds.Object
	prototype *v1.Pod // every new pod starts as a copy of this
	next      int
}

// NewMaker returns a Maker for any workload but a DaemonSet, or for copies of a pod.
// Previous is the version of the workload that its existing pods were made from, or nil if that is unknown.
func NewMaker(inv *inventory.Inventory, obj, previous kinds.Object) *Maker {
	if pod, ok := obj.(*v1.Pod); ok {
		return &Maker{inv: inv, obj: obj, prototype: Unbound(pod)}
	}
	template := kinds.TemplateOf(obj).DeepCopy()
	m := &Maker{inv: inv, obj: obj, prototype: &v1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Labels: labels.Merge(template.Labels, nil), Annotations: template.Annotations,
	}}}
	if node := template.Spec.NodeName; node != "" {
		daemon.Pin(m.prototype, node) // so that the pod is reported as pending if the node has no room
	}
	pods := Active(inv, obj)
	isCurrent := CurrentTest(inv, obj, previous)
	current := slices.DeleteFunc(slices.Clone(pods), func(p *inventory.Pod) bool { return !isCurrent(p) })
	m.setOwner(newest(current))
	if set, ok := obj.(*appsv1.StatefulSet); ok {
		setClaimVolumes(m.prototype, set, PodName(set, 0)) // a server refuses a pod that mounts a volume which it lacks
	}
	Inject(inv, m.prototype, pods, obj, previous)
	return m
}

// setOwner gives the prototype its controller and revision labels. The sibling is an existing pod of the same revision, or nil.
func (m *Maker) setOwner(sibling *v1.Pod) {
	kind, name := kinds.Of(m.obj), m.obj.GetName()
	setRevision := func(label string) string {
		m.prototype.Labels[label] = newRevision
		if sibling != nil {
			m.prototype.Labels[label] = cmp.Or(sibling.Labels[label], newRevision)
		}
		return m.prototype.Labels[label]
	}
	switch obj := m.obj.(type) {
	case *appsv1.Deployment:
		hash := setRevision(appsv1.DefaultDeploymentUniqueLabelKey)
		kind, name = kinds.ReplicaSet, name+"-"+hash
		m.ensureReplicaSet(obj, name, hash)
	case *appsv1.StatefulSet:
		setRevision(appsv1.StatefulSetRevisionLabel)
	case *batchv1.CronJob:
		kind, name = kinds.Job, name+"-"+newRevision
	}
	if kind == kinds.Job {
		uid := string(m.obj.GetUID())
		added := labels.Set{batchv1.JobNameLabel: name, "job-name": name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
		m.prototype.Labels = labels.Merge(added, m.prototype.Labels)
	}
	m.prototype.OwnerReferences = m.reference(kind, name)
}

// ensureReplicaSet creates a Deployment's ReplicaSet if it is missing, because default topology spreading uses its selector.
func (m *Maker) ensureReplicaSet(d *appsv1.Deployment, name, hash string) {
	if m.inv.Object(kinds.ReplicaSet, d.Namespace, name) != nil {
		return
	}
	selector := cmp.Or(d.Spec.Selector.DeepCopy(), &metav1.LabelSelector{})
	m.inv.Set(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: name, OwnerReferences: m.reference(kinds.Deployment, d.Name)},
		Spec:       appsv1.ReplicaSetSpec{Selector: metav1.AddLabelToSelector(selector, appsv1.DefaultDeploymentUniqueLabelKey, hash)},
	})
}

// reference returns a controller reference. It has no UID if the owner is not in the inventory.
func (m *Maker) reference(kind, name string) []metav1.OwnerReference {
	var owner metav1.Object = &metav1.ObjectMeta{Name: name}
	if obj := m.inv.Object(kind, m.obj.GetNamespace(), name); obj != nil {
		owner = obj
	}
	k, _ := kinds.Named(kind)
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, k.GroupVersionKind)}
}

// Next makes a pod whose name is not taken. For a StatefulSet it has the lowest such ordinal.
func (m *Maker) Next() *v1.Pod {
	if set, ok := m.obj.(*appsv1.StatefulSet); ok {
		return m.Nth(m.nextFreePosition(set))
	}
	pod := m.prototype.DeepCopy()
	pod.Name = m.nextFreeName()
	if kinds.Of(m.obj) == kinds.Pod {
		Renew(m.inv, pod)
	} else {
		admission.Admit(m.inv, pod)
	}
	return pod
}

// ContinueAfter keeps the Maker from using the names that another has given out.
func (m *Maker) ContinueAfter(other *Maker) { m.next = other.next }

func (m *Maker) nextFreePosition(set *appsv1.StatefulSet) int {
	for {
		n := m.next
		m.next++
		if p := m.inv.Pod(set.Namespace, PodName(set, n)); p == nil || !p.Active() {
			return n
		}
	}
}

func (m *Maker) nextFreeName() string {
	for {
		m.next++
		name := fmt.Sprint(prefixOf(m.obj), "new-", m.next)
		if m.inv.Pod(m.obj.GetNamespace(), name) == nil {
			return name
		}
	}
}

// PodName returns the name of a StatefulSet's pod, counting from 0.
func PodName(set *appsv1.StatefulSet, n int) string { return prefixOf(set) + ordinal(set, n) }

// prefixOf returns what the names of a workload's pods start with.
func prefixOf(obj kinds.Object) string {
	_, name := kinds.Represented("", obj.GetName())
	return name + "-"
}

// Position is the inverse of [PodName].
func Position(set *appsv1.StatefulSet, name string) (n int, ok bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(name, prefixOf(set)))
	return n - firstOrdinal(set), err == nil && n >= firstOrdinal(set)
}

func ordinal(set *appsv1.StatefulSet, n int) string { return strconv.Itoa(firstOrdinal(set) + n) }

func firstOrdinal(set *appsv1.StatefulSet) int {
	return int(cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
}

// Nth makes a StatefulSet's pod, counting from 0.
func (m *Maker) Nth(n int) *v1.Pod {
	set := m.obj.(*appsv1.StatefulSet)
	pod := m.prototype.DeepCopy()
	pod.Name = PodName(set, n)
	maps.Copy(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: ordinal(set, n)})
	setClaimVolumes(pod, set, pod.Name)
	CreateClaims(m.inv, set, pod.Name) // whoever stores the pod asks again, and reports any refusal
	admission.Admit(m.inv, pod)
	return pod
}

func setClaimVolumes(pod *v1.Pod, set *appsv1.StatefulSet, podName string) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: template.Name + "-" + podName}}
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == template.Name })
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: template.Name, VolumeSource: source})
	}
}

// InPlaceOf makes a pod with the name and the controller of an earlier one. In a StatefulSet it has that one's claims too.
func (m *Maker) InPlaceOf(old *v1.Pod) *v1.Pod {
	pod := m.prototype.DeepCopy()
	pod.Name, pod.OwnerReferences = old.Name, old.OwnerReferences
	pod.Labels = labels.Merge(old.Labels, pod.Labels)
	if set, ok := m.obj.(*appsv1.StatefulSet); ok && set.Spec.VolumeClaimTemplates != nil {
		isClaim := func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil }
		kept := slices.DeleteFunc(slices.Clone(old.Spec.Volumes), func(v v1.Volume) bool { return !isClaim(v) })
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, isClaim), kept...)
	}
	admission.Admit(m.inv, pod)
	return pod
}

// CreateClaims creates those claims of a StatefulSet's pod that do not exist yet. It stops at one that admission refuses.
func CreateClaims(inv *inventory.Inventory, set *appsv1.StatefulSet, pod string) (refusal string) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim := template.DeepCopy()
		claim.Namespace, claim.Name = set.Namespace, template.Name+"-"+pod
		if inventory.Get[*v1.PersistentVolumeClaim](inv, claim.Namespace, claim.Name) != nil {
			continue
		}
		if refusal := admission.Create(inv, claim); refusal != "" {
			return refusal
		}
	}
	return ""
}

// Unbound returns a copy of a pod as it was before any scheduler saw it.
func Unbound(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName = ""
	pod.Status = v1.PodStatus{}
	pod.DeletionTimestamp = nil
	return pod
}

// Renew gives an [Unbound] copy a UID and claims of its own. It does not admit the pod again.
func Renew(inv *inventory.Inventory, pod *v1.Pod) {
	pod.UID = inv.NewUID()
	admission.ProvideClaims(inv, pod)
}
