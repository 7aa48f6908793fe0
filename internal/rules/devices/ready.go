package devices

import (
	"fmt"
	"iter"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

// bindingTimeout is how long devices with binding conditions get to meet them.
const bindingTimeout = 10 * time.Minute

// Ready reports whether the devices of the reserved claims have met their binding conditions. An error means that
// they never will.
func Ready(v *algorithm.View, reserved []metav1.Object) (bool, error) {
	all := true
	for wanted := range ClaimsAmong(reserved) {
		claim := algorithm.Get[*resourcev1.ResourceClaim](v, wanted.Namespace, wanted.Name)
		if claim == nil || !IsSame(claim, wanted) || claim.Status.Allocation == nil {
			return false, fmt.Errorf("the resourceclaim %s was deleted or deallocated", wanted.Name)
		}
		ready, err := readiness(claim, v.Now())
		if err != nil {
			return false, fmt.Errorf("resourceclaim %s: %w", claim.Name, err)
		}
		all = all && ready
	}
	return all, nil
}

// readiness is [Ready] for one allocated claim.
func readiness(claim *resourcev1.ResourceClaim, now time.Time) (bool, error) {
	ready := true
	allocation := claim.Status.Allocation
	for _, r := range allocation.Devices.Results {
		isTrue := func(condition string) bool {
			return slices.ContainsFunc(claim.Status.Devices, func(d resourcev1.AllocatedDeviceStatus) bool {
				sameDevice := d.Driver == r.Driver && d.Pool == r.Pool && d.Device == r.Device
				sameShare := ptr.Deref(d.ShareID, "") == string(ptr.Deref(r.ShareID, ""))
				return sameDevice && sameShare && meta.IsStatusConditionTrue(d.Conditions, condition)
			})
		}
		if i := slices.IndexFunc(r.BindingFailureConditions, isTrue); i >= 0 {
			return false, fmt.Errorf("the device %s reports %s", r.Device, r.BindingFailureConditions[i])
		}
		ready = ready && !slices.ContainsFunc(r.BindingConditions, func(condition string) bool { return !isTrue(condition) })
	}
	if since := allocation.AllocationTimestamp; !ready && since != nil && now.Sub(since.Time) >= bindingTimeout {
		return false, fmt.Errorf("its devices were not ready within %v", bindingTimeout)
	}
	return ready, nil
}

// ClaimsAmong yields the ResourceClaims among a placement's reserved objects.
func ClaimsAmong(objects []metav1.Object) iter.Seq[*resourcev1.ResourceClaim] {
	return func(yield func(*resourcev1.ResourceClaim) bool) {
		for _, obj := range objects {
			if claim, ok := obj.(*resourcev1.ResourceClaim); ok && !yield(claim) {
				return
			}
		}
	}
}

// IsNew reports whether a reserved claim has yet to be created.
func IsNew(wanted *resourcev1.ResourceClaim) bool { return IsExtended(wanted) && wanted.UID == "" }

// IsSame reports whether a claim on the server is the one that was wanted, and not another of the same name.
func IsSame(claim, wanted *resourcev1.ResourceClaim) bool {
	if IsNew(wanted) {
		return equality.Semantic.DeepEqual(claim.OwnerReferences, wanted.OwnerReferences)
	}
	return claim.UID == wanted.UID
}
