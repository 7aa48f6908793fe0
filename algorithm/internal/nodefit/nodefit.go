// Package nodefit matches a pod against node objects, for the rules that share
// those tests. Start at [Tolerations] and [Affinity].
package nodefit

import (
	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
)

// Tolerations are the tolerations of a pod.
type Tolerations []v1.Toleration

// Tolerate reports whether any of them matches the taint.
func (t Tolerations) Tolerate(taint *v1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), t, taint, true)
}

// IsObstacle reports whether the taint keeps the pod off its node.
func (t Tolerations) IsObstacle(taint *v1.Taint) bool {
	return (taint.Effect == v1.TaintEffectNoSchedule || taint.Effect == v1.TaintEffectNoExecute) && !t.Tolerate(taint)
}

// Admit reports whether the pod tolerates all the node's NoSchedule and NoExecute taints.
func (t Tolerations) Admit(n *algorithm.Node) bool {
	for i := range n.Spec.Taints {
		if t.IsObstacle(&n.Spec.Taints[i]) {
			return false
		}
	}
	return true
}

// Reads returns the Reads of a rule that only checks these tolerations against a node's taints.
func (t Tolerations) Reads() algorithm.Reads {
	type key string
	return algorithm.NodeObject(key(Encode(&v1.PodSpec{Tolerations: t})))
}

// Affinity is a pod's node selector together with its required node affinity.
type Affinity struct {
	Reads    algorithm.Reads
	required nodeaffinity.RequiredNodeAffinity
}

// AffinityOf returns nil for a pod that may run on any node.
func AffinityOf(p *algorithm.Pod) *Affinity {
	required := Required(p)
	if required == nil && len(p.Spec.NodeSelector) == 0 {
		return nil
	}
	type key string
	affinity := &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	return &Affinity{
		Reads:    algorithm.NodeObject(key(Encode(&v1.PodSpec{NodeSelector: p.Spec.NodeSelector, Affinity: affinity}))),
		required: nodeaffinity.NewRequiredNodeAffinity(p.Spec.NodeSelector, affinity),
	}
}

// Admit reports whether the node matches.
func (a *Affinity) Admit(n *algorithm.Node) bool {
	ok, _ := a.required.Match(n.Node) // a term that does not parse matches nothing
	return ok
}

// Required returns the pod's required node affinity, or nil.
func Required(p *algorithm.Pod) *v1.NodeSelector {
	if p.Spec.Affinity == nil || p.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// Encode serializes part of an API object, for use as a cache key.
func Encode(part interface{ Marshal() ([]byte, error) }) string {
	data, _ := part.Marshal() // generated code, which fails for no value
	return string(data)
}
