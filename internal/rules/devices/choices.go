package devices

import (
	"context"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth-scheduler/berth/algorithm"
)

// Choices favours the nodes that can serve the earliest entries in the firstAvailable
// lists of a pod's claims. It scores only in the releases that do so. Make one with [NewChoices].
type Choices struct{ claims Claims }

// NewChoices returns the rule.
func NewChoices() Choices { return Choices{NewClaims()} }

// Describe implements [algorithm.Describer].
func (Choices) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"DeviceChoicePriority"},
		Summary: "from 1.35, nodes that have the devices which a claim lists first under firstAvailable",
		Weight:  2,
		Plugin:  "DynamicResources",
	}
}

// Watches implements [algorithm.Watcher].
func (c Choices) Watches() []algorithm.Kind { return c.claims.Watches() }

// Scorer implements [algorithm.Priority].
func (c Choices) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	if len(p.Spec.ResourceClaims) == 0 || !v.Behaviour().ScoresDeviceChoices {
		return algorithm.Scorer{}, nil
	}
	claims, _, err := c.claims.newPodClaims(p, v)
	if claims == nil || !slices.ContainsFunc(claims.own.claims, hasChoices) {
		return algorithm.Scorer{}, err
	}
	var allocatedPoints int64
	for _, a := range claims.allocated {
		allocatedPoints += choicePoints(a.ResourceClaim, a.Status.Allocation)
	}
	type key struct {
		claims          podClaimsKey
		allocatedPoints int64
	}
	return algorithm.Scorer{
		Score:     func(n *algorithm.Node) int64 { return allocatedPoints + claims.choicePointsOn(n) },
		Normalize: func(raw, _, hi int64) int64 { return algorithm.MaxScore * raw / max(1, hi) },
		Reads:     algorithm.NodeObject(key{claims.key(), allocatedPoints}).AndObjects(),
	}, nil
}

func hasChoices(claim *resourcev1.ResourceClaim) bool {
	return slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool { return len(r.FirstAvailable) > 0 })
}

// choicePointsOn returns the points of the claims that would be allocated on the node.
func (p *podClaims) choicePointsOn(n *algorithm.Node) (points int64) {
	s := p.searcherFor(p.extendedOn(n))
	found, err := s.find(p.devicesOf(n))
	if err != nil {
		p.view.Fail(err)
		return 0
	}
	for i := range found.allocations {
		points += choicePoints(s.claims[i], &found.allocations[i])
	}
	return points
}

// choicePoints gives 8 for each request that got its first choice, 7 for a second, and so on.
func choicePoints(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) (points int64) {
	for _, request := range claim.Spec.Devices.Requests {
		for i, choice := range request.FirstAvailable {
			name := resourceclaim.CreateSubRequestRef(request.Name, choice.Name)
			if slices.ContainsFunc(allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool { return r.Request == name }) {
				points += int64(resourcev1.FirstAvailableDeviceRequestMaxSize - i)
			}
		}
	}
	return points
}
