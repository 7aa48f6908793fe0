package workload

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// Injected is what admission plugins and webhooks add to a workload's pods.
type Injected struct{ spec v1.PodSpec }

// InjectedInto learns that from the newest of the pods whose template is known, by comparing the two.
// The workload is the version that the cluster has, and may be nil.
func InjectedInto(inv *inventory.Inventory, pods []*inventory.Pod, obj kinds.Object) Injected {
	if obj == nil {
		return Injected{}
	}
	pod := newest(slices.DeleteFunc(slices.Clone(pods), func(p *inventory.Pod) bool { return templateOf(inv, p, obj) == nil }))
	if pod == nil || kinds.HandWritten(pod) {
		return Injected{}
	}
	return Injected{difference(&pod.Spec, &templateOf(inv, inv.Pod(pod.Namespace, pod.Name), obj).Spec)}
}

// templateOf returns the template that a pod was made from, or nil if that was an earlier one, which berth cannot see.
func templateOf(inv *inventory.Inventory, p *inventory.Pod, obj kinds.Object) *v1.PodTemplateSpec {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		if set := inventory.Get[*appsv1.ReplicaSet](inv, p.Namespace, p.Owner.Name); set != nil && set.Spec.Template.Spec.Containers != nil {
			return &set.Spec.Template
		}
	case *appsv1.StatefulSet:
		if IsOutdated(obj, p) {
			return nil
		}
	case *appsv1.DaemonSet:
		if p.Labels[daemon.GenerationLabel] != obj.Annotations[appsv1.DeprecatedTemplateGeneration] {
			return nil
		}
	}
	return kinds.TemplateOf(obj)
}

// IsOutdated reports whether a StatefulSet's status shows that a pod is of an earlier revision.
func IsOutdated(set *appsv1.StatefulSet, p *inventory.Pod) bool {
	return set.Status.UpdateRevision != "" && set.Status.UpdateRevision != p.Labels[appsv1.StatefulSetRevisionLabel]
}

func newest(pods []*inventory.Pod) (newest *v1.Pod) {
	for _, pod := range inventory.Objects(pods) {
		if newest == nil || pod.CreationTimestamp.After(newest.CreationTimestamp.Time) {
			newest = pod
		}
	}
	return newest
}

// difference returns the containers, tolerations and node selector that only the first spec has.
func difference(spec, other *v1.PodSpec) v1.PodSpec {
	known := slices.Concat(other.InitContainers, other.Containers)
	isKnown := func(c v1.Container) bool {
		return slices.ContainsFunc(known, func(k v1.Container) bool { return k.Name == c.Name })
	}
	isTolerated := func(t v1.Toleration) bool {
		return slices.ContainsFunc(other.Tolerations, func(k v1.Toleration) bool { return k.Key == t.Key && k.Effect == t.Effect })
	}
	only := v1.PodSpec{
		InitContainers:   slices.DeleteFunc(slices.Clone(spec.InitContainers), isKnown),
		Containers:       slices.DeleteFunc(slices.Clone(spec.Containers), isKnown),
		Tolerations:      slices.DeleteFunc(slices.Clone(spec.Tolerations), isTolerated),
		NodeSelector:     maps.Clone(spec.NodeSelector),
		RuntimeClassName: other.RuntimeClassName,
	}
	for key := range other.NodeSelector {
		delete(only.NodeSelector, key)
	}
	return only
}

// AddTo adds whatever a new pod does not state itself.
func (i Injected) AddTo(spec *v1.PodSpec) {
	added := difference(&i.spec, spec)
	spec.InitContainers = append(added.InitContainers, spec.InitContainers...)
	spec.Containers = append(spec.Containers, added.Containers...)
	if class := ptr.Deref(i.spec.RuntimeClassName, ""); class != "" && class != ptr.Deref(spec.RuntimeClassName, "") {
		return // the rest may have come from the RuntimeClass that the pod no longer has
	}
	spec.Tolerations = append(spec.Tolerations, added.Tolerations...)
	if len(added.NodeSelector) > 0 {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, added.NodeSelector)
	}
}
