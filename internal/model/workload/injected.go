package workload

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// Inject adds to a new pod of a workload what admission plugins and webhooks would. It asks the server if the inventory has
// one. Otherwise it learns from the workload's pods, which were made from the previous version. That is nil if unknown.
func Inject(inv *inventory.Inventory, pod *v1.Pod, pods []*inventory.Pod, obj, previous kinds.Object) {
	if admission.AskAboutPod(inv, pod, Name(obj), len(pods) > 0) {
		return
	}
	if kinds.IsStandIn(obj) {
		previous = obj
	}
	if previous != nil {
		addMissing(&pod.Spec, injectedInto(inv, pods, previous))
	}
}

// injectedInto compares the newest of the pods whose template is known with that template.
func injectedInto(inv *inventory.Inventory, pods []*inventory.Pod, obj kinds.Object) v1.PodSpec {
	pod := newest(slices.DeleteFunc(slices.Clone(pods), func(p *inventory.Pod) bool { return templateOf(inv, p, obj) == nil }))
	if pod == nil || kinds.HandWritten(pod) {
		return v1.PodSpec{}
	}
	template := templateOf(inv, inv.Pod(pod.Namespace, pod.Name), obj)
	injected := difference(&pod.Spec, &template.Spec)
	if kinds.IsStandIn(obj) && template == kinds.TemplateOf(obj) {
		// This is the new template, so the user may have removed a toleration. Only those for extended resources are admission's.
		requested := algorithm.NewPod(pod)
		injected.Tolerations = slices.DeleteFunc(injected.Tolerations, func(t v1.Toleration) bool {
			return requested.Request(v1.ResourceName(t.Key)) == 0
		})
	}
	return injected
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

// addMissing adds whatever a new pod does not state itself.
func addMissing(spec *v1.PodSpec, injected v1.PodSpec) {
	added := difference(&injected, spec)
	spec.InitContainers = append(added.InitContainers, spec.InitContainers...)
	spec.Containers = append(spec.Containers, added.Containers...)
	if class := ptr.Deref(injected.RuntimeClassName, ""); class != "" && class != ptr.Deref(spec.RuntimeClassName, "") {
		return // the rest may have come from the RuntimeClass that the pod no longer has
	}
	spec.Tolerations = append(spec.Tolerations, added.Tolerations...)
	if len(added.NodeSelector) > 0 {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, added.NodeSelector)
	}
}
