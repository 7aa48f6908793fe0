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

// An allocatedClaim has its devices already, or is left from an earlier attempt to give a pod extended resources.
type allocatedClaim struct {
	*resourcev1.ResourceClaim
	nodes    *nodeaffinity.NodeSelector // nil for all
	unusable bool                       // on any node

	IsExtended bool
	resources  []v1.ResourceName // the extended ones that the pod's status says it provides

	// inTheWay is set by a check. Before a reset the engine checks a refused node of each verdict
	// again, even if its answer was kept, and a verdict has a bit for each claim.
	inTheWay bool
}

func newAllocatedClaim(pod *v1.Pod, claim *resourcev1.ResourceClaim, now time.Time) (_ *allocatedClaim, err error) {
	a := &allocatedClaim{ResourceClaim: claim, unusable: true, IsExtended: IsExtended(claim), resources: resourcesIn(pod, claim)}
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

// serves reports whether the claim can stay as it is if the pod goes to a node that needs a claim for these extended resources.
func (a *allocatedClaim) serves(n *algorithm.Node, extended []extendedResource) bool {
	if a.unusable || a.nodes != nil && !a.nodes.Match(n.Node) {
		return false
	}
	return !a.IsExtended || a.resources != nil && slices.EqualFunc(a.resources, extended, func(name v1.ResourceName, r extendedResource) bool { return name == r.Name })
}

// addTo adds all that serves depends on.
func (a *allocatedClaim) addTo(key *digest.Builder) {
	key.Bool(a.unusable)
	key.Bool(a.IsExtended)
	key.String(fmt.Sprint(a.resources))
	key.Bool(a.nodes != nil)
	if a.nodes != nil {
		key.Message(a.Status.Allocation.NodeSelector)
	}
}
