package predicates

import (
	"context"

	"github.com/berth-scheduler/berth/algorithm"
)

// HostName keeps a pod that has a spec.nodeName to that node.
type HostName struct{}

// Describe implements [algorithm.Describer].
func (HostName) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"HostName", "PodFitsHost"},
		PartOf:  generalPredicates,
		Summary: "nodes other than the pod's nodeName",
		Runs:    algorithm.InProviders,
		Plugin:  "NodeName",
	}
}

// Filter implements [algorithm.Predicate].
func (HostName) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	want := p.Spec.NodeName
	if want == "" {
		return algorithm.Filter{}, nil
	}
	return nodeFilter(algorithm.NodeObject(want),
		func(n *algorithm.Node) bool { return n.Name == want },
		"node(s) didn't match the requested node name",
		func(*algorithm.Node) string { return "the pod asks for " + want },
	), nil
}
