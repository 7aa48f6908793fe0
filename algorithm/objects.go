package algorithm

import (
	"iter"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/engine"
)

// A Watcher is a rule that reads objects besides nodes and pods. A live scheduler watches
// only the kinds that its rules ask for:
//
//	Watches() []Kind
type Watcher = engine.Watcher

// A Kind is the kind of an API object, as a manifest spells it. A [Watcher] can ask for any
// kind that berth reads, whether or not it has a constant here.
type Kind = engine.Kind

// The kinds behind a view's Services and ControllerSelector, and behind a [PodSelector]'s
// NamespaceLabels. Only their selectors, labels or annotations are kept, so [Get] does not have them.
const (
	Services               Kind = "Service"
	ReplicationControllers Kind = "ReplicationController"
	ReplicaSets            Kind = "ReplicaSet"
	StatefulSets           Kind = "StatefulSet"
	Namespaces             Kind = "Namespace"
)

// The kinds that the built-in rules read through [Get] and [List], in version v1.
const (
	PersistentVolumeClaims Kind = "PersistentVolumeClaim"
	PersistentVolumes      Kind = "PersistentVolume"
	StorageClasses         Kind = "StorageClass"
	CSINodes               Kind = "CSINode"
	CSIDrivers             Kind = "CSIDriver"
	CSIStorageCapacities   Kind = "CSIStorageCapacity"
	VolumeAttachments      Kind = "VolumeAttachment"
	ResourceClaims         Kind = "ResourceClaim"
	ResourceSlices         Kind = "ResourceSlice"
	DeviceClasses          Kind = "DeviceClass"
	DeviceTaintRules       Kind = "DeviceTaintRule"
	// DaemonSets may have an outdated status, since a change to that alone is ignored.
	DaemonSets Kind = "DaemonSet"
	// PodDisruptionBudgets are for preemption. A change to one does not cause any pod to be retried.
	PodDisruptionBudgets Kind = "PodDisruptionBudget"
)

// The kinds of metrics.k8s.io, in version v1beta1. They cannot be watched, so a live scheduler lists them every 15 seconds.
const (
	NodeMetrics Kind = "NodeMetrics"
	PodMetrics  Kind = "PodMetrics"
)

// Get returns an object, or nil. If a pod has reserved the object, the result includes the changes that are yet to be
// written. The rule must be a [Watcher] of the kind, and must not modify the result.
func Get[T metav1.Object](v *View, namespace, name string) T {
	return engine.Get[T](v, namespace, name)
}

// List is [Get] for all the objects of a kind, in no particular order.
func List[T metav1.Object](v *View) iter.Seq[T] { return engine.List[T](v) }

// The types for finding objects without a [List] of them all.
type (
	// An Index finds objects by key with Lookup, and by the node that they are for with Near. See [engine.Index].
	Index[T metav1.Object] = engine.Index[T]
	// An IndexKey is a Name and a Value that objects are looked up by, such as a label and its value.
	IndexKey = engine.IndexKey
	// An Indexer has a method Keys(T) []IndexKey. Its values must be comparable, and equal ones must give the same keys.
	Indexer[T metav1.Object] = engine.Indexer[T]
)

// IndexBy returns the index that an indexer makes. Only its first use looks at every
// object; from then on the cluster keeps it up to date.
func IndexBy[T metav1.Object](v *View, indexer Indexer[T]) *Index[T] {
	return engine.IndexBy(v, indexer)
}

// NodeKey returns the key of an object that is for one node alone.
func NodeKey(name string) IndexKey { return engine.NodeKey(name) }

// SelectorKeys returns the keys of an object that is for the nodes of a selector. A nil selector stands for all nodes.
func SelectorKeys(selector *v1.NodeSelector) []IndexKey { return engine.SelectorKeys(selector) }
