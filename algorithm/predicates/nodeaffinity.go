package predicates

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// NodeAffinity enforces the pod's node selector and required node affinity.
type NodeAffinity struct{}

// Filter implements [algorithm.Predicate].
func (NodeAffinity) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	affinity := nodefit.AffinityOf(p)
	if affinity == nil {
		return algorithm.Filter{}, nil
	}
	return nodeTest(affinity.Reads, affinity.Admit,
		"node(s) didn't match Pod's node affinity/selector",
		func(n *algorithm.Node) string {
			if missing := missingLabels(n, p.Spec.NodeSelector); missing != "" {
				return missing
			}
			return "no term of the required node affinity matches"
		},
	), nil
}

// AddedAffinity holds every pod to a node affinity, whatever its own.
type AddedAffinity struct {
	Required *nodeaffinity.NodeSelector
}

// Filter implements [algorithm.Predicate].
func (a AddedAffinity) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return nodeTest(algorithm.NodeObject(noKey{}), func(n *algorithm.Node) bool { return a.Required.Match(n.Node) },
		"node(s) didn't match scheduler-enforced node affinity",
		func(*algorithm.Node) string { return "no term of the profile's addedAffinity matches" },
	), nil
}

// NamedNodes is the part of [NodeAffinity] that kube-scheduler applies ahead of
// every filter: where each term names its nodes, as a DaemonSet's do, the other
// nodes are not examined, and are counted under a reason of their own.
type NamedNodes struct{}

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
		return nowhere("pod affinity terms conflict", "each term of the required node affinity asks for two different node names"), nil
	}
	return nodeTest(algorithm.NodeObject(nodefit.Encode(required)),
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
		if listed := sets.New(field.Values...); names == nil {
			names = listed
		} else {
			names = names.Intersection(listed)
		}
	}
	return names
}
