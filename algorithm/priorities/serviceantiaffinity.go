package priorities

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/spread"
)

// ServiceAntiAffinity spreads the pods of a Service over the values of node
// Labels, and scores the mean over those labels. Only pods on feasible nodes
// count. For a pod in several Services, the first by name counts.
type ServiceAntiAffinity struct {
	Labels []string
}

// Describe implements [algorithm.Describer].
func (ServiceAntiAffinity) Describe() algorithm.Description {
	return algorithm.Description{
		Argument: "serviceAntiAffinity",
		Example:  `{"label": "rack"}`,
		Summary:  "values of the label with few pods of the pod's Service",
	}
}

// Watches implements [algorithm.Watcher].
func (ServiceAntiAffinity) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Services} }

// Scorer implements [algorithm.Priority].
func (s ServiceAntiAffinity) Scorer(
	_ context.Context, p *algorithm.Pod, v *algorithm.View, feasible algorithm.NodeSet,
) (algorithm.Scorer, error) {
	peers := &algorithm.Count{}
	if services := v.Services(p); len(services) > 0 {
		peers = spread.Peers(p, v, labels.SelectorFromValidatedSet(services[0].Selector))
	}
	var total int64
	for n, pods := range v.Holders(peers) {
		if feasible.Has(n) {
			total += pods
		}
	}
	tallies := make([]*algorithm.Tally, len(s.Labels))
	for i, label := range s.Labels {
		tallies[i] = v.Tally(algorithm.ByLabel(label))
		tallies[i].Add(peers, 1, feasible)
	}
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			var mean float64
			for _, tally := range tallies {
				if alongside, ok := tally.At(n); ok {
					mean += shareLeft(alongside, total) / float64(len(tallies))
				}
			}
			return int64(mean)
		},
		Reads: algorithm.PerDomain(tallies...),
	}, nil
}
