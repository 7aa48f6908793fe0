package predicates

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/nodefit"
)

// ServiceAffinity keeps the pods of a Service on nodes that agree on Labels.
//
// Each label's value comes from the pod's node selector or else from the node
// of a peer. As in Kubernetes 1.22, a peer is any placed pod of the namespace
// that carries all of this pod's labels, so each revision of a Deployment
// chooses afresh.
type ServiceAffinity struct {
	Labels []string
}

// Watches implements [algorithm.Watcher].
func (ServiceAffinity) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Services} }

// Filter implements [algorithm.Predicate].
func (s ServiceAffinity) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	want := labels.Set{}
	s.fill(want, p.Spec.NodeSelector)
	var peerNode *algorithm.Node
	if len(want) < len(s.Labels) && len(v.Services(p)) > 0 {
		if peerNode = firstPeerNode(p, v); peerNode != nil {
			s.fill(want, peerNode.Labels)
		}
	}
	if len(want) == 0 {
		return algorithm.Filter{}, nil
	}
	selector := labels.SelectorFromValidatedSet(want)
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			return algorithm.FitsIf(selector.Matches(labels.Set(n.Labels)))
		},
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			detail := missingLabels(n, want)
			if peerNode != nil {
				detail += ", to be with its peers on " + peerNode.Name
			}
			return []algorithm.Reason{{Text: "node(s) didn't match service affinity", Detail: detail, Unresolvable: true}}
		},
		Reads: algorithm.NodeObject(nodefit.Encode(&v1.PodSpec{NodeSelector: want})),
	}, nil
}

// fill copies into want the rule's labels that it still lacks.
func (s ServiceAffinity) fill(want, from labels.Set) {
	for _, key := range s.Labels {
		if from.Has(key) && !want.Has(key) {
			want[key] = from[key]
		}
	}
}

// firstPeerNode returns the node with a peer whose name sorts first, or nil.
// Any would do; this one does not depend on the order of events.
func firstPeerNode(p *algorithm.Pod, v *algorithm.View) *algorithm.Node {
	peers := v.Count(algorithm.PodQuery{Selectors: []algorithm.PodSelector{
		{Namespaces: []string{p.Namespace}, Labels: labels.SelectorFromValidatedSet(p.Labels)},
	}})
	var first *algorithm.Node
	for n := range v.Holders(peers) {
		if first == nil || n.Name < first.Name {
			first = n
		}
	}
	return first
}
