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
	inv   *inventory.Inventory
	obj   kinds.Object
	model *v1.Pod
	next  int
}

// NewMaker takes any workload but a DaemonSet, or a pod to copy. If the workload has
// been changed, before is what its present pods were made from, if that is known.
func NewMaker(inv *inventory.Inventory, obj, before kinds.Object) *Maker {
	if pod, ok := obj.(*v1.Pod); ok {
		return &Maker{inv: inv, obj: obj, model: Unbound(pod)}
	}
	template := kinds.TemplateOf(obj).DeepCopy()
	m := &Maker{inv: inv, obj: obj, model: &v1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Labels: labels.Merge(template.Labels, nil), Annotations: template.Annotations,
	}}}
	if node := template.Spec.NodeName; node != "" {
		daemon.Pin(m.model, node) // so that a node without room for it shows
	}
	pods := Active(inv, obj)
	if pod := newest(pods); pod != nil && before != nil && !kinds.HandWritten(pod) {
		m.addInjected(&pod.Spec, &kinds.TemplateOf(before).Spec)
	}
	isCurrent := CurrentTest(inv, obj, before)
	m.setOwner(newest(slices.DeleteFunc(pods, func(p *inventory.Pod) bool { return !isCurrent(p) })))
	return m
}

func newest(pods []*inventory.Pod) (newest *v1.Pod) {
	for _, pod := range inventory.Objects(pods) {
		if newest == nil || pod.CreationTimestamp.After(newest.CreationTimestamp.Time) {
			newest = pod
		}
	}
	return newest
}

// addInjected copies the containers that a webhook must have added to a pod.
func (m *Maker) addInjected(pod, template *v1.PodSpec) {
	known := slices.Concat(template.InitContainers, template.Containers, m.model.Spec.InitContainers, m.model.Spec.Containers)
	injected := func(containers []v1.Container) []v1.Container {
		return slices.DeleteFunc(slices.Clone(containers), func(c v1.Container) bool {
			return slices.ContainsFunc(known, func(k v1.Container) bool { return k.Name == c.Name })
		})
	}
	m.model.Spec.InitContainers = append(injected(pod.InitContainers), m.model.Spec.InitContainers...)
	m.model.Spec.Containers = append(m.model.Spec.Containers, injected(pod.Containers)...)
}

// setOwner takes a pod of the same revision, or nil.
func (m *Maker) setOwner(sibling *v1.Pod) {
	kind, name := kinds.Of(m.obj), m.obj.GetName()
	revise := func(label string) string {
		if m.model.Labels[label] = newRevision; sibling != nil {
			m.model.Labels[label] = cmp.Or(sibling.Labels[label], newRevision)
		}
		return m.model.Labels[label]
	}
	switch obj := m.obj.(type) {
	case *appsv1.Deployment:
		hash := revise(appsv1.DefaultDeploymentUniqueLabelKey)
		if kind, name = kinds.ReplicaSet, name+"-"+hash; m.inv.Object(kind, obj.Namespace, name) == nil {
			selector := cmp.Or(obj.Spec.Selector.DeepCopy(), &metav1.LabelSelector{})
			m.inv.Set(&appsv1.ReplicaSet{ // which default spreading goes by
				ObjectMeta: metav1.ObjectMeta{Namespace: obj.Namespace, Name: name, OwnerReferences: m.reference(kinds.Deployment, obj.Name)},
				Spec:       appsv1.ReplicaSetSpec{Selector: metav1.AddLabelToSelector(selector, appsv1.DefaultDeploymentUniqueLabelKey, hash)},
			})
		}
	case *appsv1.StatefulSet:
		revise(appsv1.StatefulSetRevisionLabel)
	case *batchv1.CronJob:
		kind, name = kinds.Job, name+"-"+newRevision
	}
	if kind == kinds.Job {
		m.model.Labels = labels.Merge(labels.Set{batchv1.JobNameLabel: name, "job-name": name}, m.model.Labels)
	}
	m.model.OwnerReferences = m.reference(kind, name)
}

func (m *Maker) reference(kind, name string) []metav1.OwnerReference {
	k, _ := kinds.Named(kind)
	owner := cmp.Or(m.inv.Object(kind, m.obj.GetNamespace(), name), kinds.Object(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, k.GroupVersionKind)}
}

// Next makes a pod whose name is not taken. For a StatefulSet it has the lowest such ordinal.
func (m *Maker) Next() *v1.Pod {
	set, isOrdered := m.obj.(*appsv1.StatefulSet)
	for {
		m.next++
		name := fmt.Sprint(m.obj.GetName(), "-new-", m.next)
		if isOrdered {
			name = PodName(set, m.next-1)
		}
		if p := m.inv.Pod(m.obj.GetNamespace(), name); p != nil && (p.Active() || !isOrdered) {
			continue
		} else if isOrdered {
			return m.Nth(m.next - 1)
		}
		pod := m.model.DeepCopy()
		if pod.Name = name; kinds.Of(m.obj) == kinds.Pod {
			Renew(m.inv, pod)
		} else {
			admission.Admit(m.inv, pod)
		}
		return pod
	}
}

// PodName returns the name of a StatefulSet's pod, counting from 0.
func PodName(set *appsv1.StatefulSet, n int) string { return set.Name + "-" + ordinal(set, n) }

// Position is the inverse of [PodName].
func Position(set *appsv1.StatefulSet, name string) (n int, ok bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(name, set.Name+"-"))
	return n - firstOrdinal(set), err == nil && n >= firstOrdinal(set)
}

func ordinal(set *appsv1.StatefulSet, n int) string { return strconv.Itoa(firstOrdinal(set) + n) }

func firstOrdinal(set *appsv1.StatefulSet) int {
	return int(cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
}

// Nth makes a StatefulSet's pod, counting from 0.
func (m *Maker) Nth(n int) *v1.Pod {
	set, pod := m.obj.(*appsv1.StatefulSet), m.model.DeepCopy()
	pod.Name = PodName(set, n)
	maps.Copy(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: ordinal(set, n)})
	for _, template := range set.Spec.VolumeClaimTemplates {
		name := template.Name + "-" + pod.Name
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == template.Name }),
			v1.Volume{Name: template.Name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
		if inventory.Get[*v1.PersistentVolumeClaim](m.inv, pod.Namespace, name) == nil {
			claim := template.DeepCopy()
			claim.Namespace, claim.Name = pod.Namespace, name
			admission.Create(m.inv, claim)
		}
	}
	admission.Admit(m.inv, pod)
	return pod
}

// Unbound returns a copy of a pod as it was before any scheduler saw it.
func Unbound(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName, pod.Status, pod.DeletionTimestamp = "", v1.PodStatus{}, nil
	return pod
}

// Renew makes a pod of its own out of an [Unbound] copy, which has been through admission already.
func Renew(inv *inventory.Inventory, pod *v1.Pod) {
	pod.UID = inv.NewUID()
	admission.ProvideClaims(inv, pod)
}
