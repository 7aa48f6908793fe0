// Package daemon works out which nodes a DaemonSet wants a pod on, and what that pod looks like.
//
// Start at [Set.On]. [Headroom] is the rule that keeps room for the pods that are missing.
package daemon

import (
	"maps"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/internal/model/defaults"
)

// GenerationLabel is the label of a daemon pod that holds the template generation of its DaemonSet, as it was when
// the pod was created.
const GenerationLabel = "pod-template-generation"

// A Set is a DaemonSet, ready to be asked about many nodes.
type Set struct {
	*appsv1.DaemonSet
	pod, prototype *v1.Pod
	affinity       nodeaffinity.RequiredNodeAffinity
}

// NewSet prepares a DaemonSet, which it does not modify.
func NewSet(ds *appsv1.DaemonSet) *Set {
	pod := &v1.Pod{Spec: *ds.Spec.Template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: ds.Namespace, Annotations: maps.Clone(ds.Spec.Template.Annotations),
		Labels:          labels.Merge(ds.Spec.Template.Labels, labels.Set{GenerationLabel: ds.Annotations[appsv1.DeprecatedTemplateGeneration]}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(ds, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))},
	}}
	addTolerations(&pod.Spec)
	defaults.Set(pod)
	return &Set{DaemonSet: ds, pod: pod, affinity: nodeaffinity.GetRequiredNodeAffinity(pod)}
}

// addTolerations adds the tolerations that the DaemonSet controller gives every pod, for nodes that are cordoned or
// unhealthy.
func addTolerations(spec *v1.PodSpec) {
	add := func(effect v1.TaintEffect, keys ...string) {
		for _, key := range keys {
			added := v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: effect}
			spec.Tolerations = slices.DeleteFunc(spec.Tolerations, func(own v1.Toleration) bool { return own.MatchToleration(&added) })
			spec.Tolerations = append(spec.Tolerations, added)
		}
	}
	add(v1.TaintEffectNoExecute, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
	add(v1.TaintEffectNoSchedule, v1.TaintNodeDiskPressure, v1.TaintNodeMemoryPressure, v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		add(v1.TaintEffectNoSchedule, v1.TaintNodeNetworkUnavailable)
	}
}

// A Fit says whether a DaemonSet's pod belongs on a node. It ignores whether the node has room.
type Fit struct {
	// Start says that a pod should be created if there is none.
	Start bool `json:"start"`
	// Stay says that an existing pod may keep running.
	Stay bool `json:"stay"`
	// Why gives the reason if Start is false.
	Why string `json:"why,omitempty"`
}

// On reports whether the DaemonSet's pod belongs on the node.
func (s *Set) On(node *v1.Node) Fit {
	if name := s.pod.Spec.NodeName; name != "" && name != node.Name {
		return Fit{Why: "the template's nodeName is " + name}
	}
	if matches, _ := s.affinity.Match(node); !matches { // a term that does not parse matches nothing
		return Fit{Why: s.mismatch(node)}
	}
	if taint, found := s.untolerated(node, v1.TaintEffectNoExecute); found {
		return Fit{Why: "needs a toleration for " + taint.ToString()}
	}
	if taint, found := s.untolerated(node, v1.TaintEffectNoSchedule); found {
		return Fit{Stay: true, Why: "needs a toleration for " + taint.ToString()}
	}
	return Fit{Start: true, Stay: true}
}

func (s *Set) mismatch(node *v1.Node) string {
	wanted := s.pod.Spec.NodeSelector
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, ok := node.Labels[key]; !ok || value != wanted[key] {
			return "the nodeSelector needs " + key + "=" + wanted[key]
		}
	}
	return "the required node affinity does not match"
}

func (s *Set) untolerated(node *v1.Node, effect v1.TaintEffect) (v1.Taint, bool) {
	return corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, s.pod.Spec.Tolerations,
		func(taint *v1.Taint) bool { return taint.Effect == effect }, false)
}

// Prototype returns what each [Set.NewPod] is a copy of. A caller may change that, without effect on [Set.On].
func (s *Set) Prototype() *v1.Pod {
	if s.prototype == nil {
		s.prototype = s.pod.DeepCopy()
	}
	return s.prototype
}

// NewPod returns the pod that the controller would create for a node.
func (s *Set) NewPod(node string) *v1.Pod {
	pod := s.Prototype().DeepCopy()
	pod.Name = s.Name + "-" + node
	Pin(pod, node)
	return pod
}

// Pin clears a pod's nodeName and gives it a required node affinity for one node, as the DaemonSet controller does.
func Pin(pod *v1.Pod, node string) {
	spec := &pod.Spec
	spec.NodeName = ""
	if spec.Affinity == nil {
		spec.Affinity = &v1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &v1.NodeAffinity{}
	}
	spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
		MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}},
	}}}
}

// NodeOf returns the node that a daemon pod is on or pinned to, or "".
func NodeOf(pod *v1.Pod) string {
	a := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == v1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
