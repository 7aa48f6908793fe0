package dump

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// check refuses what no server would have accepted, and would give a wrong answer here.
func check(obj kinds.Object) error {
	if pod, ok := obj.(*v1.Pod); ok {
		return checkAmounts(&pod.Spec)
	}
	if node, ok := obj.(*v1.Node); ok {
		for _, taint := range node.Spec.Taints {
			if !slices.Contains([]v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute}, taint.Effect) {
				return fmt.Errorf("a taint has the effect %.40q; use NoSchedule, PreferNoSchedule or NoExecute", taint.Effect)
			}
		}
	}
	template := kinds.TemplateOf(obj)
	if template == nil {
		return nil
	}
	if replicas := kinds.ReplicasOf(obj); replicas != nil && *replicas != nil && **replicas < 0 {
		return errors.New("the number of replicas is negative")
	}
	return checkAmounts(&template.Spec)
}

func checkAmounts(spec *v1.PodSpec) error {
	for _, containers := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, list := range [...]v1.ResourceList{containers[i].Resources.Requests, containers[i].Resources.Limits} {
				for name, amount := range list {
					if amount.Sign() < 0 {
						return fmt.Errorf("the container %q has a negative amount of %s", containers[i].Name, name)
					}
				}
			}
		}
	}
	return nil
}
