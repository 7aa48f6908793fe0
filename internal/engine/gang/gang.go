// Package gang gives one model to the three ways in which pods are marked as a gang, which is a group that must be
// bound whole or not at all. Start at [Of], for a pod, and [SpecOf], for its PodGroup.
package gang

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// A Dialect is the API group of a kind of PodGroup.
type Dialect string

// The dialects.
const (
	Kubernetes   Dialect = schedulingv1beta1.GroupName
	Coscheduling Dialect = "scheduling.x-k8s.io"
	Volcano      Dialect = "scheduling.volcano.sh"
)

// The labels and annotations that are read.
const (
	CoschedulingLabel = "scheduling.x-k8s.io/pod-group"
	VolcanoAnnotation = "scheduling.k8s.io/group-name"
	VolcanoTask       = "volcano.sh/task-spec"
	// TopologyAnnotation, on a PodGroup, names the node label of the domains that the gang must be within one of.
	TopologyAnnotation = "berth/topology-key"
)

// An ID names a PodGroup. The zero ID is that of a pod which is in none.
type ID struct {
	Dialect         Dialect
	Namespace, Name string
}

// String returns "namespace/name".
func (id ID) String() string { return id.Namespace + "/" + id.Name }

// A Membership is a pod's PodGroup, and its task in that, if it has one.
type Membership struct {
	ID
	Task string
}

// Of returns nil for a pod that is in no PodGroup.
func Of(pod *v1.Pod) *Membership {
	switch {
	case pod.Spec.SchedulingGroup != nil:
		return &Membership{ID: ID{Kubernetes, pod.Namespace, ptr.Deref(pod.Spec.SchedulingGroup.PodGroupName, "")}}
	case pod.Labels[CoschedulingLabel] != "":
		return &Membership{ID: ID{Coscheduling, pod.Namespace, pod.Labels[CoschedulingLabel]}}
	case pod.Annotations[VolcanoAnnotation] != "":
		task := cmp.Or(pod.Annotations[VolcanoTask], pod.Labels[VolcanoTask])
		return &Membership{ID{Volcano, pod.Namespace, pod.Annotations[VolcanoAnnotation]}, task}
	}
	return nil
}

// IDOf returns the zero ID for a pod that is in no PodGroup.
func IDOf(pod *v1.Pod) ID { return cmp.Or(Of(pod), &Membership{}).ID }

// Object returns an empty PodGroup with the ID's type and name.
func (id ID) Object() metav1.Object {
	meta := metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}
	switch id.Dialect {
	case Coscheduling:
		return &CoschedulingPodGroup{ObjectMeta: meta}
	case Volcano:
		return &VolcanoPodGroup{ObjectMeta: meta}
	}
	return &schedulingv1beta1.PodGroup{ObjectMeta: meta}
}

// A Disruption says what becomes of a gang when one of its pods is preempted.
type Disruption int

// The kinds of disruption.
const (
	// WhileEnough evicts the other pods too, if fewer than the minimum would be left.
	WhileEnough Disruption = iota
	// Single evicts no other pod.
	Single
	// All always evicts the other pods too.
	All
)

// A Spec is what a PodGroup asks for.
type Spec struct {
	ID
	// Min is how many pods must have a node for any to get one, and MinByTask is the same for each task.
	Min       int
	MinByTask map[string]int32
	// TopologyKey, if set, is a node label that must have one value for all the pods.
	TopologyKey   string
	Disruption    Disruption
	NeverPreempts bool
	// Unsupported names a field that berth cannot honour, if one is set.
	Unsupported string
}

// SpecOf returns false if the object is not a PodGroup.
func SpecOf(obj metav1.Object) (_ Spec, ok bool) {
	switch obj := obj.(type) {
	case *schedulingv1beta1.PodGroup:
		return kubernetesSpec(obj), true
	case *CoschedulingPodGroup:
		return customSpec(Coscheduling, (*Custom)(obj)), true
	case *VolcanoPodGroup:
		return customSpec(Volcano, (*Custom)(obj)), true
	}
	return Spec{}, false
}

func kubernetesSpec(group *schedulingv1beta1.PodGroup) Spec {
	given := &group.Spec
	spec := Spec{
		ID: ID{Kubernetes, group.Namespace, group.Name}, TopologyKey: group.Annotations[TopologyAnnotation], Disruption: Single,
		NeverPreempts: string(ptr.Deref(given.PreemptionPolicy, "")) == string(v1.PreemptNever),
	}
	if given.SchedulingPolicy.Gang != nil {
		spec.Min = int(given.SchedulingPolicy.Gang.MinCount)
	}
	if given.SchedulingConstraints != nil && len(given.SchedulingConstraints.Topology) > 0 {
		spec.TopologyKey = given.SchedulingConstraints.Topology[0].Key
	}
	if given.DisruptionMode != nil && given.DisruptionMode.All != nil {
		spec.Disruption = All
	}
	switch {
	case given.ParentCompositePodGroupName != nil:
		spec.Unsupported = "spec.parentCompositePodGroupName"
	case len(given.ResourceClaims) > 0:
		spec.Unsupported = "spec.resourceClaims"
	}
	return spec
}

func customSpec(dialect Dialect, group *Custom) Spec {
	given := &group.Spec
	spec := Spec{
		ID: ID{dialect, group.Namespace, group.Name}, Min: int(given.MinMember), MinByTask: given.MinTaskMember,
		TopologyKey: group.Annotations[TopologyAnnotation],
	}
	switch {
	case given.NetworkTopology != nil && given.NetworkTopology.Mode != "soft" && spec.TopologyKey == "":
		spec.Unsupported = "spec.networkTopology"
	case len(given.SubGroupPolicy) > 0:
		spec.Unsupported = "spec.subGroupPolicy"
	}
	return spec
}

// A Census counts some pods of a gang by task. Those without a task are under "".
type Census map[string]int

// Total counts the pods of all tasks.
func (c Census) Total() (pods int) {
	for _, count := range c {
		pods += count
	}
	return pods
}

// Lacking returns how many more pods it would take to satisfy the spec.
func (s Spec) Lacking(present Census) int {
	var ofTasks int
	for task, wanted := range s.MinByTask {
		ofTasks += max(0, int(wanted)-present[task])
	}
	return max(0, s.Min-present.Total(), ofTasks)
}
