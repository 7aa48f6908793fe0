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

// unmet returns the keys of the nodeSelector that the node does not match.
// If the node matches no term of the required node affinity, it also returns those terms.
func (p proposer) unmet(n *algorithm.Node) (keys []string, terms []v1.NodeSelectorTerm) {
	wanted := p.pod.Spec.NodeSelector
	keys = slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(key string) bool {
		value, ok := n.Labels[key]
		return ok && value == wanted[key]
	})
	if a := p.pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		if ok, _ := corev1helpers.MatchNodeSelectorTerms(n.Node, required); !ok { // a term that does not parse matches nothing
			terms = required.NodeSelectorTerms
		}
	}
	return keys, terms
}

// loosenSelectors proposes that the pod ask less of the node's labels. It leaves a daemon pod's
// node affinity alone, since that pod is of no use on any node but its own.
func (p proposer) loosenSelectors(n *algorithm.Node) (changes []change) {
	keys, terms := p.unmet(n)
	for _, key := range keys {
		changes = append(changes, podChange(farReaching, "remove "+key+"="+p.pod.Spec.NodeSelector[key]+" from the nodeSelector",
			func(spec *v1.PodSpec) { delete(spec.NodeSelector, key) }))
	}
	if terms != nil && daemon.NodeOf(p.pod.Pod) == "" {
		changes = append(changes, podChange(farReaching, "make the required node affinity preferred", func(spec *v1.PodSpec) {
			own := requiredTerms(spec)
			if own == nil {
				return
			}
			a := spec.Affinity.NodeAffinity
			for _, term := range own {
				preferred := v1.PreferredSchedulingTerm{Weight: 100, Preference: term}
				a.PreferredDuringSchedulingIgnoredDuringExecution = append(a.PreferredDuringSchedulingIgnoredDuringExecution, preferred)
			}
			a.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}))
	}
	return changes
}

// addLabels proposes to give the node the labels that the pod asks for.
func (p proposer) addLabels(n *algorithm.Node) (changes []change) {
	keys, terms := p.unmet(n)
	for _, key := range keys {
		changes = append(changes, addLabel(n, key, p.pod.Spec.NodeSelector[key])...)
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

// addPolicyLabels proposes to give the node the labels that the Policy requires of every node.
func (p proposer) addPolicyLabels(n *algorithm.Node) (changes []change) {
	for _, rule := range p.profile.Predicates {
		if demand, ok := rule.Predicate.(predicates.LabelsPresence); ok && demand.Presence {
			for _, key := range demand.Labels {
				changes = append(changes, addLabel(n, key, p.pod.Spec.NodeSelector[key])...)
			}
		}
	}
	return changes
}

// addLabel proposes nothing for a label that the kubelet owns, or that the node already has, since its value is probably right.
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
