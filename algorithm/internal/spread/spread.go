// Package spread counts a pod's peers for the rules that keep them apart.
// Start at [Constraints] for a pod's own topology spread constraints, and at
// [Siblings] for the peers that its Services and controller imply.
package spread

import (
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// A Constraint is a topology spread constraint with its selector worked out.
type Constraint struct {
	v1.TopologySpreadConstraint
	Selector labels.Selector
}

// Constraints returns the pod's constraints whose whenUnsatisfiable is action. A pod that has no constraints at all
// gets the defaults, which select its [Siblings].
func Constraints(
	p *algorithm.Pod, v *algorithm.View, defaults []v1.TopologySpreadConstraint, action v1.UnsatisfiableConstraintAction,
) ([]Constraint, error) {
	var out []Constraint
	if len(defaults) > 0 && len(p.Spec.TopologySpreadConstraints) == 0 {
		siblings := Siblings(p, v)
		for _, c := range defaults {
			if c.WhenUnsatisfiable == action && !siblings.Empty() {
				out = append(out, Constraint{c, siblings})
			}
		}
	}
	for i, c := range p.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != action {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
		if err != nil {
			return nil, fmt.Errorf("topologySpreadConstraints[%d].labelSelector: %w", i, err)
		}
		own := labels.Set{}
		for _, key := range c.MatchLabelKeys {
			if value, ok := p.Labels[key]; ok {
				own[key] = value
			}
		}
		out = append(out, Constraint{c, both(selector, labels.SelectorFromValidatedSet(own))})
	}
	return out, nil
}

// Labelled returns the nodes that have every constraint's topology key.
func Labelled(v *algorithm.View, constraints []Constraint) algorithm.NodeSet {
	nodes := v.All()
	for _, c := range constraints {
		nodes = nodes.And(v.Inside(algorithm.ByLabel(c.TopologyKey)))
	}
	return nodes
}

// Eligible narrows a set of nodes by the constraint's nodeAffinityPolicy and nodeTaintsPolicy.
func (c Constraint) Eligible(p *algorithm.Pod, v *algorithm.View, nodes algorithm.NodeSet) algorithm.NodeSet {
	if ptr.Deref(c.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor) == v1.NodeInclusionPolicyHonor {
		if affinity := nodefit.AffinityOf(p); affinity != nil {
			nodes = nodes.And(v.Select(affinity.Reads, affinity.Admit))
		}
	}
	if ptr.Deref(c.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) == v1.NodeInclusionPolicyHonor {
		tolerations := nodefit.Tolerations(p.Spec.Tolerations)
		nodes = nodes.And(v.Select(tolerations.Reads(), tolerations.Admit))
	}
	return nodes
}

// Peers counts the pods in p's namespace that match the selector and are not
// being deleted. As in kube-scheduler, an empty selector counts none.
func Peers(p *algorithm.Pod, v *algorithm.View, selector labels.Selector) *algorithm.Count {
	if selector.Empty() {
		return &algorithm.Count{}
	}
	return v.Count(algorithm.PodQuery{
		Selectors:       []algorithm.PodSelector{{Namespaces: []string{p.Namespace}, Labels: selector}},
		SkipTerminating: true,
	})
}

// Siblings selects the pods that share all of p's Services and its controller.
// It is empty if p has neither.
func Siblings(p *algorithm.Pod, v *algorithm.View) labels.Selector {
	served := labels.Set{}
	for _, service := range v.Services(p) {
		maps.Copy(served, service.Selector)
	}
	controller := v.ControllerSelector(p)
	if controller == nil {
		return labels.SelectorFromValidatedSet(served)
	}
	// In kube-scheduler, a ReplicationController's value for a label replaces the Services'.
	if metav1.GetControllerOfNoCopy(p).Kind == string(algorithm.ReplicationControllers) {
		maps.DeleteFunc(served, func(key, _ string) bool {
			_, replaced := controller.RequiresExactMatch(key)
			return replaced
		})
	}
	return both(controller, labels.SelectorFromValidatedSet(served))
}

// SiblingKinds returns what a rule that calls [Siblings] must watch.
func SiblingKinds() []algorithm.Kind {
	return []algorithm.Kind{algorithm.Services, algorithm.ReplicationControllers, algorithm.ReplicaSets, algorithm.StatefulSets}
}

func both(a, b labels.Selector) labels.Selector {
	requirements, _ := b.Requirements()
	return a.Add(requirements...)
}
