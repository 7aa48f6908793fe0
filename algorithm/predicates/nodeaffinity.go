package predicates

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
	"github.com/berth-scheduler/berth/internal/engine"
)

// NodeAffinity enforces the pod's node selector and required node affinity.
type NodeAffinity struct{}

// Describe implements [algorithm.Describer].
func (NodeAffinity) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"MatchNodeSelector", "PodMatchNodeSelector"},
		PartOf:  generalPredicates,
		Summary: "nodes that fail the node selector or required node affinity",
		Runs:    algorithm.ForSafety,
		Plugin:  "NodeAffinity",
	}
}

// Filter implements [algorithm.Predicate].
func (NodeAffinity) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	affinity := nodefit.AffinityOf(p)
	if affinity == nil {
		return algorithm.Filter{}, nil
	}
	return nodeFilter(affinity.Reads, affinity.Admit,
		"node(s) didn't match Pod's node affinity/selector",
		func(n *algorithm.Node) string {
			wants := []string{missingLabels(n, p.Spec.NodeSelector), missingTerms(n, nodefit.Required(p))}
			return strings.Join(slices.DeleteFunc(wants, func(want string) bool { return want == "" }), "; ")
		},
	), nil
}

// missingTerms describes what the node lacks for each term. It is empty if one matches.
func missingTerms(n *algorithm.Node, required *v1.NodeSelector) string {
	matches := func(terms ...v1.NodeSelectorTerm) bool {
		selector := &v1.NodeSelector{NodeSelectorTerms: terms}
		ok, _ := corev1helpers.MatchNodeSelectorTerms(n.Node, selector) // a term that does not parse matches nothing
		return ok
	}
	if required == nil || matches(required.NodeSelectorTerms...) {
		return ""
	}
	var choices []string
	for _, term := range required.NodeSelectorTerms {
		var unmet []string
		for i, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			alone := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{r}}
			if i >= len(term.MatchExpressions) {
				alone = v1.NodeSelectorTerm{MatchFields: alone.MatchExpressions}
			}
			if !matches(alone) {
				text := fmt.Sprintf("%s %s (%s)", r.Key, r.Operator, strings.Join(r.Values, ", "))
				unmet = append(unmet, strings.TrimSuffix(text, " ()"))
			}
		}
		if unmet != nil {
			choices = append(choices, strings.Join(unmet, " and "))
		}
	}
	if choices == nil {
		return "the required node affinity is empty, and so matches no node"
	}
	return "needs " + strings.Join(choices, ", or ")
}

// AddedAffinity applies a profile's node affinity to every pod, in addition to the pod's own.
type AddedAffinity struct {
	Required *nodeaffinity.NodeSelector
}

// Filter implements [algorithm.Predicate].
func (a AddedAffinity) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return nodeFilter(algorithm.NodeObject(noKey{}), func(n *algorithm.Node) bool { return a.Required.Match(n.Node) },
		"node(s) didn't match scheduler-enforced node affinity",
		func(*algorithm.Node) string { return "no term of the profile's addedAffinity matches" },
	), nil
}

// NamedNodes is the part of [NodeAffinity] that kube-scheduler runs as a PreFilter. If every term lists nodes by
// name, as a DaemonSet's pods do, the other nodes are refused before any other rule, with a reason of their own.
type NamedNodes struct{}

// Describe implements [algorithm.Describer]. It has no summary, since it runs as a part of [NodeAffinity].
func (NamedNodes) Describe() algorithm.Description {
	return algorithm.Description{Names: NodeAffinity{}.Describe().Names, PartOf: generalPredicates}
}

// Filter implements [algorithm.Predicate].
func (NamedNodes) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	required := nodefit.Required(p)
	if required == nil || len(required.NodeSelectorTerms) == 0 {
		return algorithm.Filter{}, nil
	}
	names := sets.New[string]()
	for _, term := range required.NodeSelectorTerms {
		allowed := namesIn(term)
		if allowed == nil {
			return algorithm.Filter{}, nil
		}
		names = names.Union(allowed)
	}
	if len(names) == 0 {
		return algorithm.Nowhere("pod affinity terms conflict", "each term of the required node affinity asks for two different node names"), nil
	}
	return nodeFilter(engine.ByName(names.UnsortedList()...),
		func(n *algorithm.Node) bool { return names.Has(n.Name) },
		"node(s) didn't satisfy plugin(s) [NodeAffinity]",
		func(*algorithm.Node) string { return "the pod asks for " + strings.Join(sets.List(names), " or ") },
	), nil
}

// namesIn returns the node names that a term allows, or nil if it lists none.
func namesIn(term v1.NodeSelectorTerm) sets.Set[string] {
	var names sets.Set[string]
	for _, field := range term.MatchFields {
		if field.Key != metav1.ObjectNameField || field.Operator != v1.NodeSelectorOpIn {
			continue
		}
		listed := sets.New(field.Values...)
		if names == nil {
			names = listed
		} else {
			names = names.Intersection(listed)
		}
	}
	return names
}
