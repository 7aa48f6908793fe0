package dump

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// validate refuses mistakes that an API server would reject and that would change berth's answer.
func validate(obj kinds.Object) error {
	switch obj := obj.(type) {
	case *v1.Pod:
		return validateResources(&obj.Spec)
	case *v1.Node:
		return validateTaints(obj.Spec.Taints)
	}
	template := kinds.TemplateOf(obj)
	if template == nil {
		return nil
	}
	replicas := kinds.ReplicasOf(obj)
	if replicas != nil && *replicas != nil && **replicas < 0 {
		return errors.New("the number of replicas is negative")
	}
	return validateResources(&template.Spec)
}

func validateTaints(taints []v1.Taint) error {
	effects := []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute}
	for _, taint := range taints {
		if !slices.Contains(effects, taint.Effect) {
			return fmt.Errorf("a taint has the effect %.40q; use NoSchedule, PreferNoSchedule or NoExecute", taint.Effect)
		}
	}
	return nil
}

func validateResources(spec *v1.PodSpec) error {
	for _, containers := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if err := validateContainer(&containers[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func validateContainer(c *v1.Container) error {
	for _, list := range [...]v1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
		for name, quantity := range list {
			if quantity.Sign() < 0 {
				return fmt.Errorf("the container %q has a negative amount of %s", c.Name, name)
			}
		}
	}
	return nil
}
