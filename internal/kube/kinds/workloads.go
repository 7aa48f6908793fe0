package kinds

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// SelectorOf returns the selector of a workload's pods, or nil if it has none.
func SelectorOf(obj Object) *metav1.LabelSelector {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return obj.Spec.Selector
	case *appsv1.ReplicaSet:
		return obj.Spec.Selector
	case *appsv1.StatefulSet:
		return obj.Spec.Selector
	case *appsv1.DaemonSet:
		return obj.Spec.Selector
	case *batchv1.Job:
		return obj.Spec.Selector
	case *v1.ReplicationController:
		return &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}
	}
	return nil
}

// A stand-in is a Deployment or a StatefulSet that exists only in a plan. It represents pods that an operator manages
// itself, and has every pod that its selector matches. Its name is one that no real object can have.

// StandInName returns the name of a stand-in for a kind of custom resource.
func StandInName(kind, name string) string { return kind + ":" + name }

// IsStandIn reports whether a workload is a stand-in.
func IsStandIn(obj metav1.Object) bool { return strings.Contains(obj.GetName(), ":") }

// Represented returns the kind and the name that users know a workload by. They differ from its own only for a stand-in.
func Represented(kind, name string) (knownKind, knownName string) {
	if customKind, customName, isStandIn := strings.Cut(name, ":"); isStandIn {
		return customKind, customName
	}
	return kind, name
}

// The annotations of the workloads that a plan derives from a custom resource.
const (
	// MadeByOperator is on all of them.
	MadeByOperator = "berth/made-by-operator"
	// KeepsOldPods is on a Deployment whose old pods stay until all of its new ones are ready.
	KeepsOldPods = "berth/keeps-old-pods"
)
