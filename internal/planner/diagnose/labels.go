package diagnose

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// unmet returns the keys of the nodeSelector that the node does not match, and the terms of a node affinity of which it matches none.
func (g guesser) unmet(n *algorithm.Node) (keys []string, terms []v1.NodeSelectorTerm) {
	wanted := g.pod.Spec.NodeSelector
	keys = slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(key string) bool {
		value, ok := n.Labels[key]
		return ok && value == wanted[key]
	})
	if a := g.pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		if ok, _ := corev1helpers.MatchNodeSelectorTerms(n.Node, required); !ok { // a term that does not parse matches nothing
			terms = required.NodeSelectorTerms
		}
	}
	return keys, terms
}

// unselect has the pod ask for less. A daemon pod is of no use on any node but its own.
func (g guesser) unselect(n *algorithm.Node) (changes []change) {
	keys, terms := g.unmet(n)
	for _, key := range keys {
		changes = append(changes, podChange(farReaching, "remove "+key+"="+g.pod.Spec.NodeSelector[key]+" from the nodeSelector",
			func(spec *v1.PodSpec) { delete(spec.NodeSelector, key) }))
	}
	if terms != nil && daemon.NodeOf(g.pod.Pod) == "" {
		changes = append(changes, podChange(farReaching, "make the required node affinity preferred", func(spec *v1.PodSpec) {
			a := spec.Affinity.NodeAffinity
			for _, term := range terms {
				a.PreferredDuringSchedulingIgnoredDuringExecution = append(a.PreferredDuringSchedulingIgnoredDuringExecution, v1.PreferredSchedulingTerm{Weight: 100, Preference: term})
			}
			a.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}))
	}
	return changes
}

// label gives the node what the pod asks for. It overwrites nothing, since a label that is there is likely true.
func (g guesser) label(n *algorithm.Node) (changes []change) {
	keys, terms := g.unmet(n)
	for _, key := range keys {
		changes = append(changes, addLabel(n, key, g.pod.Spec.NodeSelector[key])...)
	}
	for _, term := range terms {
		for _, r := range term.MatchExpressions {
			if r.Operator == v1.NodeSelectorOpExists {
				changes = append(changes, addLabel(n, r.Key, "")...)
			} else if r.Operator == v1.NodeSelectorOpIn && len(r.Values) > 0 {
				changes = append(changes, addLabel(n, r.Key, r.Values[0])...)
			}
		}
	}
	return changes
}

// policyLabels are those that the Policy demands of every node.
func (g guesser) policyLabels(n *algorithm.Node) (changes []change) {
	for _, rule := range g.profile.Predicates {
		if demand, ok := rule.Predicate.(predicates.LabelsPresence); ok && demand.Presence {
			for _, key := range demand.Labels {
				changes = append(changes, addLabel(n, key, g.pod.Spec.NodeSelector[key])...)
			}
		}
	}
	return changes
}

func addLabel(n *algorithm.Node, key, value string) []change {
	isKubelets := strings.HasPrefix(key, "kubernetes.io/") || strings.HasPrefix(key, "node.kubernetes.io/")
	if isKubelets || metav1.HasLabel(n.ObjectMeta, key) {
		return nil
	}
	text := "give NODE the label " + key
	if value != "" {
		text += "=" + value
	}
	return []change{nodeChange(n, notable, text, func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) })}
}
