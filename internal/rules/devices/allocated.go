package devices

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// An allocatedClaim is a claim that already has its devices, or one that an earlier attempt created for a pod's
// extended resources.
type allocatedClaim struct {
	*resourcev1.ResourceClaim
	nodes    *nodeaffinity.NodeSelector // nil for all
	unusable bool                       // on any node

	isExtended bool
	resources  []v1.ResourceName // the extended ones that the pod's status says it provides

	// blocksPod is set when the claim makes a node fail the filter. It is reliable even though answers are cached: before
	// it calls Reset, the engine checks one refused node of each verdict again, and a verdict has a bit for each claim.
	blocksPod bool
}

func newAllocatedClaim(pod *v1.Pod, claim *resourcev1.ResourceClaim, now time.Time) (_ *allocatedClaim, err error) {
	a := &allocatedClaim{ResourceClaim: claim, unusable: true, isExtended: IsExtended(claim), resources: resourcesIn(pod, claim)}
	if claim.Status.Allocation == nil || claim.DeletionTimestamp != nil {
		return a, nil
	}
	_, failure := readiness(claim, now)
	a.unusable = failure != nil
	if selector := claim.Status.Allocation.NodeSelector; selector != nil {
		a.nodes, err = nodeaffinity.NewNodeSelector(selector)
		if err != nil {
			return nil, fmt.Errorf("resourceclaim %s: %w", claim.Name, err)
		}
	}
	return a, nil
}

// isUsableOn reports whether the claim can stay as it is if the pod goes to the node. The extended resources are
// those that need a claim on that node.
func (a *allocatedClaim) isUsableOn(n *algorithm.Node, extended []extendedResource) bool {
	if a.unusable || a.nodes != nil && !a.nodes.Match(n.Node) {
		return false
	}
	if !a.isExtended {
		return true
	}
	sameName := func(name v1.ResourceName, r extendedResource) bool { return name == r.Name }
	return a.resources != nil && slices.EqualFunc(a.resources, extended, sameName)
}

// addTo adds to a cache key everything that isUsableOn depends on.
func (a *allocatedClaim) addTo(key *digest.Builder) {
	key.Bool(a.unusable)
	key.Bool(a.isExtended)
	key.String(fmt.Sprint(a.resources))
	key.Bool(a.nodes != nil)
	if a.nodes != nil {
		key.Message(a.Status.Allocation.NodeSelector)
	}
}
