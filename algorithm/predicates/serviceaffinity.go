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

// Describe implements [algorithm.Describer].
func (ServiceAffinity) Describe() algorithm.Description {
	return algorithm.Description{
		Argument: "serviceAffinity",
		Example:  `{"labels": ["topology.kubernetes.io/zone"]}`,
		Summary:  "nodes that differ in the labels from where the pod's Service runs",
	}
}

// Watches implements [algorithm.Watcher].
func (ServiceAffinity) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Services} }

// Filter implements [algorithm.Predicate].
func (s ServiceAffinity) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	want := labels.Set{}
	s.fill(want, p.Spec.NodeSelector)
	var peerNode *algorithm.Node
	var placed bool
	if len(want) < len(s.Labels) && len(v.Services(p)) > 0 {
		peerNode, placed = firstPeerNode(p, v)
		if peerNode != nil {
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
		Settled: placed && len(want) == len(s.Labels),
		Reads:   algorithm.NodeObject(nodefit.Encode(&v1.PodSpec{NodeSelector: want})),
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

// firstPeerNode returns the first node by name that has a peer, or nil. Going by name makes the choice independent of
// the order of events. If no peer is placed, a nominated one counts, or its victims might be evicted for nothing.
func firstPeerNode(p *algorithm.Pod, v *algorithm.View) (first *algorithm.Node, placed bool) {
	consider := func(n *algorithm.Node) {
		if first == nil || n.Name < first.Name {
			first = n
		}
	}
	peers := labels.SelectorFromValidatedSet(p.Labels)
	query := algorithm.PodQuery{Selectors: []algorithm.PodSelector{{Namespaces: []string{p.Namespace}, Labels: peers}}}
	for n := range v.Holders(v.Count(query)) {
		consider(n)
	}
	if first != nil {
		return first, true
	}
	for nominee, n := range v.Nominees(p) {
		if nominee.Namespace == p.Namespace && peers.Matches(labels.Set(nominee.Labels)) {
			consider(n)
		}
	}
	return first, false
}
