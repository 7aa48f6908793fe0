package listers

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/kube"
)

type selector = metav1.LabelSelector

// Services returns a lister of all Services.
func (r *Registry) Services() SelectingLister[*v1.Service] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.CoreV1().Services(r.namespace), "") }
	return SelectingLister[*v1.Service]{
		Lister:     newLister[*v1.Service](r, storeKey{resource: "services"}, source),
		selectorOf: func(o *v1.Service) *selector { return &selector{MatchLabels: o.Spec.Selector} },
	}
}

// ReplicationControllers returns a lister of all ReplicationControllers.
func (r *Registry) ReplicationControllers() SelectingLister[*v1.ReplicationController] {
	source := func() *cache.ListWatch {
		return kube.ListWatch(r.client.CoreV1().ReplicationControllers(r.namespace), "")
	}
	return SelectingLister[*v1.ReplicationController]{
		Lister:     newLister[*v1.ReplicationController](r, storeKey{resource: "replicationcontrollers"}, source),
		selectorOf: func(o *v1.ReplicationController) *selector { return &selector{MatchLabels: o.Spec.Selector} },
	}
}

// ReplicaSets returns a lister of all ReplicaSets.
func (r *Registry) ReplicaSets() SelectingLister[*appsv1.ReplicaSet] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.AppsV1().ReplicaSets(r.namespace), "") }
	return SelectingLister[*appsv1.ReplicaSet]{
		Lister:     newLister[*appsv1.ReplicaSet](r, storeKey{resource: "replicasets"}, source),
		selectorOf: func(o *appsv1.ReplicaSet) *selector { return o.Spec.Selector },
	}
}

// StatefulSets returns a lister of all StatefulSets.
func (r *Registry) StatefulSets() SelectingLister[*appsv1.StatefulSet] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.AppsV1().StatefulSets(r.namespace), "") }
	return SelectingLister[*appsv1.StatefulSet]{
		Lister:     newLister[*appsv1.StatefulSet](r, storeKey{resource: "statefulsets"}, source),
		selectorOf: func(o *appsv1.StatefulSet) *selector { return o.Spec.Selector },
	}
}

// DaemonSets returns a lister of all DaemonSets.
func (r *Registry) DaemonSets() SelectingLister[*appsv1.DaemonSet] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.AppsV1().DaemonSets(r.namespace), "") }
	return SelectingLister[*appsv1.DaemonSet]{
		Lister:     newLister[*appsv1.DaemonSet](r, storeKey{resource: "daemonsets"}, source),
		selectorOf: func(o *appsv1.DaemonSet) *selector { return o.Spec.Selector },
	}
}

// Jobs returns a lister of all Jobs.
func (r *Registry) Jobs() SelectingLister[*batchv1.Job] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.BatchV1().Jobs(r.namespace), "") }
	return SelectingLister[*batchv1.Job]{
		Lister:     newLister[*batchv1.Job](r, storeKey{resource: "jobs"}, source),
		selectorOf: func(o *batchv1.Job) *selector { return o.Spec.Selector },
	}
}

// PodDisruptionBudgets returns a lister of all PodDisruptionBudgets. One whose selector is empty selects every pod of its namespace.
func (r *Registry) PodDisruptionBudgets() SelectingLister[*policyv1.PodDisruptionBudget] {
	source := func() *cache.ListWatch {
		return kube.ListWatch(r.client.PolicyV1().PodDisruptionBudgets(r.namespace), "")
	}
	return SelectingLister[*policyv1.PodDisruptionBudget]{
		Lister:     newLister[*policyv1.PodDisruptionBudget](r, storeKey{resource: "poddisruptionbudgets"}, source),
		selectorOf: func(o *policyv1.PodDisruptionBudget) *selector { return o.Spec.Selector }, emptySelectsAll: true,
	}
}

// PersistentVolumeClaims returns a lister of all PersistentVolumeClaims.
func (r *Registry) PersistentVolumeClaims() Lister[*v1.PersistentVolumeClaim] {
	source := func() *cache.ListWatch {
		return kube.ListWatch(r.client.CoreV1().PersistentVolumeClaims(r.namespace), "")
	}
	return newLister[*v1.PersistentVolumeClaim](r, storeKey{resource: "persistentvolumeclaims"}, source)
}

// PersistentVolumes returns a lister of all PersistentVolumes.
func (r *Registry) PersistentVolumes() Lister[*v1.PersistentVolume] {
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.CoreV1().PersistentVolumes(), "") }
	return newLister[*v1.PersistentVolume](r, storeKey{resource: "persistentvolumes"}, source)
}

// ConfigMaps has those of one namespace, and needs no rights in any other. The namespace "" is "default".
func (r *Registry) ConfigMaps(namespace string) Lister[*v1.ConfigMap] {
	namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	source := func() *cache.ListWatch { return kube.ListWatch(r.client.CoreV1().ConfigMaps(namespace), "") }
	return newLister[*v1.ConfigMap](r, storeKey{resource: "configmaps", part: namespace}, source).In(namespace)
}
