// Package defaults applies those of the API server's defaults that affect scheduling.
// Start at [Set].
package defaults

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Set applies the defaults in place. It changes nothing in an object that comes from an API server.
func Set(obj metav1.Object) {
	switch obj := obj.(type) {
	case *v1.Node:
		if obj.Status.Allocatable == nil {
			obj.Status.Allocatable = obj.Status.Capacity
		}
	case *v1.Namespace:
		metav1.SetMetaDataLabel(&obj.ObjectMeta, v1.LabelMetadataName, obj.Name)
	case *v1.ReplicationController:
		if len(obj.Spec.Selector) == 0 && obj.Spec.Template != nil {
			obj.Spec.Selector = obj.Spec.Template.Labels
		}
	case *v1.PersistentVolume:
		obj.Status.Phase = cmp.Or(obj.Status.Phase, v1.VolumeAvailable) // as its controller would soon make it
	case *resourcev1.ResourceClaim:
		setClaimDefaults(obj)
	case *v1.Pod:
		setPodDefaults(obj)
	}
}

func setClaimDefaults(claim *resourcev1.ResourceClaim) {
	oneDevice := func(mode *resourcev1.DeviceAllocationMode, count *int64) {
		*mode = cmp.Or(*mode, resourcev1.DeviceAllocationModeExactCount)
		if *mode == resourcev1.DeviceAllocationModeExactCount {
			*count = cmp.Or(*count, 1)
		}
	}
	for _, request := range claim.Spec.Devices.Requests {
		if r := request.Exactly; r != nil {
			oneDevice(&r.AllocationMode, &r.Count)
		}
		for i := range request.FirstAvailable {
			oneDevice(&request.FirstAvailable[i].AllocationMode, &request.FirstAvailable[i].Count)
		}
	}
}

func setPodDefaults(pod *v1.Pod) {
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			defaultRequestsToLimits(&c.Resources, nil)
			for j := range c.Ports {
				if port := &c.Ports[j]; pod.Spec.HostNetwork && port.HostPort == 0 {
					port.HostPort = port.ContainerPort
				}
			}
		}
	}
	if pod.Spec.Resources != nil {
		defaultRequestsToLimits(pod.Spec.Resources, resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}))
	}
}

// defaultRequestsToLimits sets each missing request to its limit. For pod-level resources,
// it skips those that the containers request.
func defaultRequestsToLimits(r *v1.ResourceRequirements, containers v1.ResourceList) {
	for name, limit := range r.Limits {
		_, requested := r.Requests[name]
		_, requestedByContainers := containers[name]
		if requested || requestedByContainers {
			continue
		}
		if r.Requests == nil {
			r.Requests = v1.ResourceList{}
		}
		r.Requests[name] = limit
	}
}
