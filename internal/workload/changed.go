package workload

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-scheduler/berth/internal/kinds"
)

// Changed reports whether applying a workload over an earlier one, which may be nil,
// would start a rollout. The earlier one may have a server's defaults, so what the
// later one leaves out is a change only if it bears on scheduling.
func Changed(before, after kinds.Object) bool {
	if before == nil {
		return true
	}
	a, b := kinds.TemplateOf(before), kinds.TemplateOf(after)
	had, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(a) // which fails for no API type
	stated, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(b)
	return !equality.Semantic.DeepDerivative(stated, had) || !equality.Semantic.DeepEqual(essentials(a), essentials(b))
}

// essentials are the parts of a template that scheduling reads, and that no server fills in.
func essentials(template *v1.PodTemplateSpec) (t v1.PodTemplateSpec) {
	s := &template.Spec
	t.Labels, t.Spec = template.Labels, v1.PodSpec{
		NodeName: s.NodeName, NodeSelector: s.NodeSelector, Affinity: s.Affinity, Tolerations: s.Tolerations, TopologySpreadConstraints: s.TopologySpreadConstraints,
		PriorityClassName: s.PriorityClassName, RuntimeClassName: s.RuntimeClassName, Resources: s.Resources, ResourceClaims: s.ResourceClaims,
		HostNetwork: s.HostNetwork, SchedulingGates: s.SchedulingGates, Volumes: make([]v1.Volume, len(s.Volumes)),
	}
	for _, containers := range [...][]v1.Container{s.InitContainers, s.Containers} {
		for _, c := range containers {
			t.Spec.Containers = append(t.Spec.Containers, v1.Container{Resources: c.Resources, Ports: make([]v1.ContainerPort, len(c.Ports)), Env: make([]v1.EnvVar, len(c.Env))})
		}
	}
	return t
}
