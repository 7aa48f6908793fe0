package kinds

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
)

// TemplateOf returns the template of a workload's pods, or nil for any other object.
func TemplateOf(obj Object) *v1.PodTemplateSpec {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return &obj.Spec.Template
	case *appsv1.ReplicaSet:
		return &obj.Spec.Template
	case *appsv1.StatefulSet:
		return &obj.Spec.Template
	case *appsv1.DaemonSet:
		return &obj.Spec.Template
	case *batchv1.Job:
		return &obj.Spec.Template
	case *batchv1.CronJob:
		return &obj.Spec.JobTemplate.Spec.Template
	case *v1.ReplicationController:
		if obj.Spec.Template == nil {
			return &v1.PodTemplateSpec{}
		}
		return obj.Spec.Template
	}
	return nil
}

// ReplicasOf returns the field that says how many pods run at once, or nil if the kind has none.
func ReplicasOf(obj Object) **int32 {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return &obj.Spec.Replicas
	case *appsv1.ReplicaSet:
		return &obj.Spec.Replicas
	case *appsv1.StatefulSet:
		return &obj.Spec.Replicas
	case *batchv1.Job:
		return &obj.Spec.Parallelism
	case *batchv1.CronJob:
		return &obj.Spec.JobTemplate.Spec.Parallelism
	case *v1.ReplicationController:
		return &obj.Spec.Replicas
	}
	return nil
}
