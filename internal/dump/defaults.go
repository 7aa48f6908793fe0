package dump

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// setDefaults fills in what the API server would have, for objects written by
// hand. Objects that came from a server are left as they are.
func setDefaults(obj metav1.Object) {
	switch obj := obj.(type) {
	case *v1.Node:
		if obj.Status.Allocatable == nil {
			obj.Status.Allocatable = obj.Status.Capacity
		}
		return
	case *v1.Namespace:
		metav1.SetMetaDataLabel(&obj.ObjectMeta, v1.LabelMetadataName, obj.Name)
		return
	case *v1.ReplicationController:
		if len(obj.Spec.Selector) == 0 && obj.Spec.Template != nil {
			obj.Spec.Selector = obj.Spec.Template.Labels
		}
	case *v1.Pod:
		setPodDefaults(obj)
	}
	obj.SetNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
}

func setPodDefaults(pod *v1.Pod) {
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			requestLimits(&c.Resources, nil)
			for j := range c.Ports {
				if port := &c.Ports[j]; pod.Spec.HostNetwork && port.HostPort == 0 {
					port.HostPort = port.ContainerPort
				}
			}
		}
	}
	if pod.Spec.Resources != nil {
		requestLimits(pod.Spec.Resources, resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}))
	}
}

// requestLimits makes a request of each limit that has none, here or in containers.
func requestLimits(r *v1.ResourceRequirements, containers v1.ResourceList) {
	for name, limit := range r.Limits {
		_, requested := r.Requests[name]
		_, requestedBelow := containers[name]
		if requested || requestedBelow {
			continue
		}
		if r.Requests == nil {
			r.Requests = v1.ResourceList{}
		}
		r.Requests[name] = limit
	}
}
