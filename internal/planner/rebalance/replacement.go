package rebalance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A plan.Mover replaces a pod with a copy, which keeps what webhooks have added. A real replacement
// comes from the controller's template, and is admitted anew. This file allows for the difference.

// templateOf returns the template that both a pod and its replacement should match, or nil.
// There is none for a StatefulSet's pod of another revision, which a Mover makes from the template itself.
func (s *search) templateOf(p *inventory.Pod) *v1.PodTemplateSpec {
	owner := s.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name)
	if set, ok := owner.(*appsv1.StatefulSet); ok && (set.Status.UpdateRevision == "" || workload.IsOutdated(set, p)) {
		return nil
	}
	if template := kinds.TemplateOf(owner); template != nil && template.Spec.Containers != nil {
		return template
	}
	return nil
}

// holdByReplacement holds a pod whose replacement would be refused, or would be placed by other rules than the pod.
func (s *search) holdByReplacement(p *pod, obj *v1.Pod) string {
	if template := s.templateOf(p.Pod); template != nil {
		if field := firstDifference(template, obj); field != "" {
			const differs = "differs from its %s's template in its %s, so berth cannot tell where a replacement would go"
			return fmt.Sprintf(differs, p.Owner.Kind, field)
		}
	}
	specs := []*v1.PodSpec{&obj.Spec}
	if template := kinds.TemplateOf(s.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name)); template != nil {
		specs = append(specs, &template.Spec)
	}
	const refused = "might not be replaced, since berth finds no %s %s"
	for _, spec := range specs {
		if name := spec.PriorityClassName; isMissing[*schedulingv1.PriorityClass](s.inv, name) {
			return fmt.Sprintf(refused, "PriorityClass", name)
		}
		if name := ptr.Deref(spec.RuntimeClassName, ""); isMissing[*nodev1.RuntimeClass](s.inv, name) {
			return fmt.Sprintf(refused, "RuntimeClass", name)
		}
	}
	return ""
}

// isMissing reports whether the input has the objects of a kind, and none with this name.
func isMissing[T kinds.Object](inv *inventory.Inventory, name string) bool {
	var none T
	return name != "" && !inventory.Lacks[T](inv) && inv.Object(kinds.Of(none), "", name) == nil
}

// firstDifference names something that bears on scheduling, that a template states, and that a pod does not have.
func firstDifference(template *v1.PodTemplateSpec, obj *v1.Pod) string {
	stated, has := &template.Spec, &obj.Spec
	isIn := equality.Semantic.DeepDerivative
	lacksContainer := func(c v1.Container) bool {
		running := containerNamed(has, c.Name)
		return running == nil || !isIn(hostPortsOf(&c, stated.HostNetwork), hostPortsOf(running, has.HostNetwork))
	}
	lacksVolume := func(volume v1.Volume) bool {
		isSame := func(other v1.Volume) bool { return isIn(volume, other) }
		isOverridden := inventory.OwnerOf(obj).Kind == kinds.StatefulSet // by a claim template of the same name
		isClaim := volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
		return isClaim && !isOverridden && !slices.ContainsFunc(has.Volumes, isSame)
	}
	switch {
	case !isIn(template.Labels, obj.Labels):
		return "labels"
	case !isIn(stated.NodeSelector, has.NodeSelector):
		return "nodeSelector"
	case !isIn(stated.Affinity, has.Affinity):
		return "affinity"
	case !isIn(stated.TopologySpreadConstraints, has.TopologySpreadConstraints):
		return "topologySpreadConstraints"
	case stated.SchedulerName != v1.DefaultSchedulerName && !isIn(stated.SchedulerName, has.SchedulerName):
		return "schedulerName"
	case !isIn(stated.RuntimeClassName, has.RuntimeClassName):
		return "runtimeClassName"
	case !isIn(stated.ResourceClaims, has.ResourceClaims):
		return "resourceClaims"
	case slices.ContainsFunc(stated.InitContainers, lacksContainer) || slices.ContainsFunc(stated.Containers, lacksContainer):
		return "containers"
	case slices.ContainsFunc(stated.Volumes, lacksVolume):
		return "volumes"
	}
	return ""
}

func hostPortsOf(c *v1.Container, hasHostNetwork bool) (ports []int32) {
	for _, port := range c.Ports {
		if port.HostPort != 0 || hasHostNetwork {
			ports = append(ports, cmp.Or(port.HostPort, port.ContainerPort))
		}
	}
	return ports
}

func containerNamed(spec *v1.PodSpec, name string) *v1.Container {
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		if i := slices.IndexFunc(containers, func(c v1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	return nil
}

// admittedAnew returns a pod with just the resources and tolerations that a replacement would get if there were no webhooks.
func (s *search) admittedAnew(p *inventory.Pod, obj *v1.Pod) *v1.PodSpec {
	stated := &obj.Spec
	if template := s.templateOf(p); template != nil {
		stated = &template.Spec
	}
	fresh := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: obj.Namespace},
		Spec:       v1.PodSpec{Priority: new(int32), Resources: stated.Resources.DeepCopy(), Tolerations: slices.Clone(stated.Tolerations)},
	}
	for _, c := range slices.Concat(obj.Spec.InitContainers, obj.Spec.Containers) {
		resources := cmp.Or(containerNamed(stated, c.Name), &c).Resources.DeepCopy()
		fresh.Spec.Containers = append(fresh.Spec.Containers, v1.Container{Name: c.Name, Resources: *resources})
	}
	if name := ptr.Deref(stated.RuntimeClassName, ""); inventory.Get[*nodev1.RuntimeClass](s.inv, "", name) != nil {
		fresh.Spec.RuntimeClassName = &name
	}
	defer s.inv.Begin().Rollback()
	admission.Admit(s.inv, fresh)
	return &fresh.Spec
}

// hardestToPlace returns a pod as its replacement could be at worst, or nil if that is as the pod is.
// Each amount is the higher of the pod's and the template's, since a webhook may or may not set the pod's again.
func (s *search) hardestToPlace(p *inventory.Pod, obj *v1.Pod) *v1.Pod {
	fresh, worst := s.admittedAnew(p, obj), obj.DeepCopy()
	hasChanged := false
	raise := func(amounts *v1.ResourceList, others v1.ResourceList) {
		for name, amount := range others {
			if own, ok := (*amounts)[name]; !ok || amount.Cmp(own) > 0 {
				higher := v1.ResourceList{}
				maps.Copy(higher, *amounts)
				higher[name] = amount
				*amounts, hasChanged = higher, true
			}
		}
	}
	for _, c := range fresh.Containers {
		resources := &containerNamed(&worst.Spec, c.Name).Resources
		raise(&resources.Requests, c.Resources.Requests)
		raise(&resources.Limits, c.Resources.Limits)
	}
	if fresh.Resources != nil {
		worst.Spec.Resources = cmp.Or(worst.Spec.Resources, &v1.ResourceRequirements{})
		raise(&worst.Spec.Resources.Requests, fresh.Resources.Requests)
		raise(&worst.Spec.Resources.Limits, fresh.Resources.Limits)
	}
	raise(&worst.Spec.Overhead, fresh.Overhead)
	if s.hasEditableTemplate(p) { // a toleration that only the pod has may have been taken out of the template
		worst.Spec.Tolerations = slices.DeleteFunc(worst.Spec.Tolerations, func(t v1.Toleration) bool {
			return !slices.ContainsFunc(fresh.Tolerations, func(other v1.Toleration) bool { return other.MatchToleration(&t) })
		})
	}
	if !hasChanged && len(worst.Spec.Tolerations) == len(obj.Spec.Tolerations) {
		return nil
	}
	return worst
}

// hasEditableTemplate reports whether a pod's template can have changed without a rollout.
func (s *search) hasEditableTemplate(p *inventory.Pod) bool {
	owner := s.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name)
	return owner != nil && p.Owner.Kind != kinds.StatefulSet && inventory.OwnerOf(owner).Kind == ""
}

// replace evicts a pod and places its replacement, which is like worst unless that is nil.
func (s *search) replace(ctx context.Context, id algorithm.PodID, worst *v1.Pod) (to, why string) {
	if worst != nil {
		admission.Release(s.inv, s.inv.Current(id).Object())
		if refusal := admission.Accept(s.inv, worst); refusal != "" {
			return "", "would not be replaced: " + refusal
		}
		s.inv.Set(worst)
	}
	return s.mover.Move(ctx, s.inv.Current(id))
}
