package predicates

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
)

// HostPorts refuses nodes on which a host port of the pod is taken.
type HostPorts struct{}

// Describe implements [algorithm.Describer].
func (HostPorts) Describe() algorithm.Description {
	return algorithm.Description{
		Names:     []string{"PodFitsHostPorts", "PodFitsPorts"},
		PartOf:    generalPredicates,
		Summary:   "nodes where a host port is taken",
		Runs:      algorithm.ForSafety,
		Plugin:    "NodePorts",
		Contested: true,
	}
}

// Filter implements [algorithm.Predicate].
func (HostPorts) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	if len(p.HostPorts) == 0 {
		return algorithm.Filter{}, nil
	}
	clashesWithPod := func(held algorithm.HostPort) bool {
		return slices.ContainsFunc(p.HostPorts, held.Clashes)
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			return algorithm.FitsIf(!slices.ContainsFunc(n.Pods(), func(holder *algorithm.AssignedPod) bool {
				return slices.ContainsFunc(holder.HostPorts, clashesWithPod)
			}))
		},
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			var taken []string
			for _, holder := range n.Pods() {
				for _, port := range holder.HostPorts {
					if clashesWithPod(port) {
						taken = append(taken, fmt.Sprintf("%d/%s is held by %s", port.Port, port.Protocol, holder.PodID))
					}
				}
			}
			slices.Sort(taken)
			detail := strings.Join(slices.Compact(taken), ", ")
			return []algorithm.Reason{{Text: "node(s) didn't have free ports for the requested pod ports", Detail: detail}}
		},
		Reads: algorithm.NodeAndPods(fmt.Sprintf("%#v", p.HostPorts)),
	}, nil
}
