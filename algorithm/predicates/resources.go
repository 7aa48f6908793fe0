package predicates

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// Resources refuses nodes that lack room for the pod's requests, or for another pod.
// If a DeviceClass provides an extended resource, it passes the nodes that have none
// of that allocatable, and leaves them to the rule that allocates devices.
type Resources struct {
	// Ignored are extended resources that something else accounts for.
	Ignored []v1.ResourceName
	// IgnoredGroups are like Ignored, but give only the part before the slash.
	IgnoredGroups []string
	// PluginsOnly is for a profile in which no rule allocates devices. Only what a node has allocatable then counts.
	PluginsOnly bool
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
	hasClass bool // a DeviceClass provides it on the nodes that have none
}

func (n *need) exceeds(usage algorithm.Usage) bool {
	return n.Amount > usage.Allocatable-usage.Requested && (usage.Allocatable > 0 || !n.hasClass)
}

type needs []need

func (needs needs) check(n *algorithm.Node) (verdict algorithm.Verdict) {
	for i := range needs {
		need := &needs[i]
		if usage := need.resource.On(n); need.exceeds(usage) {
			verdict |= need.bit
			if need.Amount > usage.Allocatable && need.Name != v1.ResourcePods {
				verdict |= tooSmall
			}
		}
	}
	return verdict
}

func (needs needs) room(n *algorithm.Node) int64 {
	room := int64(math.MaxInt32)
	for _, need := range needs {
		if usage := need.resource.On(n); usage.Allocatable > 0 || !need.hasClass {
			room = min(room, max(0, usage.Allocatable-usage.Requested)/need.Amount)
		}
	}
	return room
}

func (needs needs) reads() algorithm.Reads {
	key := make([]byte, 0, 128)
	for _, need := range needs {
		amount := need.Amount
		if need.hasClass {
			amount = -amount // a distinct key, since no request is negative
		}
		key = requests.AppendKey(key, need.Name, amount)
	}
	return algorithm.NodeAndPods(string(key))
}

// Describe implements [algorithm.Describer].
func (Resources) Describe() algorithm.Description {
	return algorithm.Description{
		Names:     []string{"PodFitsResources"},
		PartOf:    generalPredicates,
		Summary:   "nodes without room for the requests, or for another pod",
		Runs:      algorithm.ForSafety,
		Plugin:    "NodeResourcesFit",
		Contested: true,
	}
}

// Watches implements [algorithm.Watcher].
func (Resources) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.DeviceClasses} }

// Filter implements [algorithm.Predicate].
func (r Resources) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	// Few pods have exactly the same requests, but many do once those are rounded up to a power of two.
	// A node that fits the rounded requests fits the real ones, so its cached answer serves all those pods.
	roundedUp := make(needs, 0, len(p.Requests))
	needs := make(needs, 0, len(p.Requests))
	for i, request := range p.Requests {
		if r.ignores(request.Name) {
			continue
		}
		hasClass := !r.PluginsOnly && v.DeviceClassFor(request.Name) != nil
		n := need{Request: request, resource: v.Resource(request.Name), bit: 1 << min(i, lastBit), hasClass: hasClass}
		needs = append(needs, n)
		n.Amount = 1 << bits.Len64(uint64(n.Amount-1))
		roundedUp = append(roundedUp, n)
	}
	return algorithm.Filter{
		Check: needs.check,
		Room:  needs.room,
		Reads: needs.reads().ImpliedBy(roundedUp.check, roundedUp.reads()),
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) (reasons []algorithm.Reason) {
			for _, need := range needs {
				if usage := need.resource.On(n); need.exceeds(usage) {
					reason := shortfall(need.Request, usage)
					reason.Unresolvable = verdict&tooSmall != 0
					reasons = append(reasons, reason)
				}
			}
			return reasons
		},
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
