package predicates

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/internal/requests"
)

// Resources refuses nodes that lack room for the pod's requests, or for another pod.
type Resources struct {
	// Ignored are extended resources that something else accounts for.
	Ignored []v1.ResourceName
	// IgnoredGroups are like Ignored, but give only the part before the slash.
	IgnoredGroups []string
}

func (r Resources) ignores(name v1.ResourceName) bool {
	if len(r.Ignored)+len(r.IgnoredGroups) == 0 {
		return false
	}
	group, _, hasGroup := strings.Cut(string(name), "/")
	isExtended := hasGroup && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
	return isExtended && (slices.Contains(r.Ignored, name) || slices.Contains(r.IgnoredGroups, group))
}

// A verdict has a bit for each request that does not fit; requests beyond
// lastBit share that one. tooSmall says that emptying the node would not help.
const (
	lastBit                    = 62
	tooSmall algorithm.Verdict = 1 << 63
)

type need struct {
	algorithm.Request
	resource algorithm.Resource
	bit      algorithm.Verdict
}

// Filter implements [algorithm.Predicate].
func (r Resources) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	needs := make([]need, 0, len(p.Requests))
	key := make([]byte, 0, 128)
	for i, request := range p.Requests {
		if !r.ignores(request.Name) {
			needs = append(needs, need{request, v.Resource(request.Name), 1 << min(i, lastBit)})
			key = requests.AppendKey(key, request.Name, request.Amount)
		}
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) (verdict algorithm.Verdict) {
			for i := range needs {
				need := &needs[i]
				if usage := need.resource.On(n); need.Amount > usage.Allocatable-usage.Requested {
					verdict |= need.bit
					if need.Amount > usage.Allocatable && need.Name != v1.ResourcePods {
						verdict |= tooSmall
					}
				}
			}
			return verdict
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) (reasons []algorithm.Reason) {
			for _, need := range needs {
				if usage := need.resource.On(n); need.Amount > usage.Allocatable-usage.Requested {
					reason := shortfall(need.Request, usage)
					reason.Unresolvable = verdict&tooSmall != 0
					reasons = append(reasons, reason)
				}
			}
			return reasons
		},
		Reads: algorithm.NodeAndPods(string(key)),
	}, nil
}

func shortfall(r algorithm.Request, usage algorithm.Usage) algorithm.Reason {
	if r.Name == v1.ResourcePods {
		return algorithm.Reason{Text: "Too many pods", Detail: fmt.Sprintf("has %d of %d", usage.Requested, usage.Allocatable)}
	}
	free := max(0, usage.Allocatable-usage.Requested)
	return algorithm.Reason{
		Text:   "Insufficient " + string(r.Name),
		Detail: fmt.Sprintf("needs %s, %s free", requests.Format(r.Name, r.Amount), requests.Format(r.Name, free)),
	}
}
