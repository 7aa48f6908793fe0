package devices

import (
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

func poolKey(driver, pool string) algorithm.IndexKey {
	return algorithm.IndexKey{Name: driver, Value: pool}
}

// An access says which nodes can use a slice, or one device of it.
type access struct {
	nodeName *string
	allNodes *bool
	selector *v1.NodeSelector
}

// accessesOf returns the slice's own access and, with perDeviceNodeSelection, one more for each of its devices.
func accessesOf(spec *resourcev1.ResourceSliceSpec) []access {
	accesses := []access{{spec.NodeName, spec.AllNodes, spec.NodeSelector}}
	if ptr.Deref(spec.PerDeviceNodeSelection, false) {
		for _, d := range spec.Devices {
			accesses = append(accesses, access{d.NodeName, d.AllNodes, d.NodeSelector})
		}
	}
	return accesses
}

// slicesByNode indexes slices by the nodes that may be able to use them.
type slicesByNode struct{}

func (slicesByNode) Keys(slice *resourcev1.ResourceSlice) (keys []algorithm.IndexKey) {
	for _, a := range accessesOf(&slice.Spec) {
		switch {
		case ptr.Deref(a.nodeName, "") != "":
			keys = append(keys, algorithm.NodeKey(*a.nodeName))
		case ptr.Deref(a.allNodes, false):
			keys = append(keys, algorithm.IndexKey{})
		case a.selector != nil:
			keys = append(keys, algorithm.SelectorKeys(a.selector)...)
		}
	}
	return keys
}

type slicesByPool struct{}

func (slicesByPool) Keys(slice *resourcev1.ResourceSlice) []algorithm.IndexKey {
	return []algorithm.IndexKey{poolKey(slice.Spec.Driver, slice.Spec.Pool.Name)}
}

// claimsByPool indexes allocated claims by the pools of their devices. It includes allocations that are reserved but
// not yet written.
type claimsByPool struct{}

func (claimsByPool) Keys(claim *resourcev1.ResourceClaim) (keys []algorithm.IndexKey) {
	if claim.Status.Allocation != nil {
		for _, r := range claim.Status.Allocation.Devices.Results {
			keys = append(keys, poolKey(r.Driver, r.Pool))
		}
	}
	return keys
}

// rulesByPool indexes DeviceTaintRules by the name of the pool that they are for, which is "" for any.
type rulesByPool struct{}

func (rulesByPool) Keys(rule *resourcev1.DeviceTaintRule) []algorithm.IndexKey {
	if rule.Spec.DeviceSelector == nil {
		return nil
	}
	return []algorithm.IndexKey{{Value: ptr.Deref(rule.Spec.DeviceSelector.Pool, "")}}
}

// extendedClaimsByPod indexes the claims that schedulers have made for extended resources.
type extendedClaimsByPod struct{}

func (extendedClaimsByPod) Keys(claim *resourcev1.ResourceClaim) []algorithm.IndexKey {
	owner := metav1.GetControllerOfNoCopy(claim)
	if !IsExtended(claim) || owner == nil {
		return nil
	}
	return []algorithm.IndexKey{{Name: claim.Namespace, Value: owner.Name}}
}
