package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/binding"
)

// readyLimit is how long devices with binding conditions get to meet them.
const readyLimit = 10 * time.Minute

// A Writer stores claims, and tells the cluster what the server then has.
type Writer struct {
	Client  resourceclient.ResourceClaimsGetter
	Cluster *algorithm.Cluster
}

// Write stores the allocations among a placement's reserved objects, and reserves
// their claims for the pod. It can be repeated. Unless its error is a
// [binding.IsRefusal], an allocation may still land, so its devices must stay reserved.
func (w Writer) Write(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	return w.each(ctx, reserved, func(client resourceclient.ResourceClaimInterface, wanted, claim *resourcev1.ResourceClaim) (_ *resourcev1.ResourceClaim, err error) {
		switch allocation := claim.Status.Allocation; {
		case claim.UID != wanted.UID || claim.DeletionTimestamp != nil:
			return nil, binding.Refusal(errors.New("it was deleted"))
		case allocation != nil && !sameDevices(allocation, wanted.Status.Allocation):
			return nil, binding.Refusal(errors.New("another scheduler has allocated it"))
		case allocation != nil && resourceclaim.IsReservedForPod(pod, claim, false):
			return claim, nil
		case allocation == nil && !slices.Contains(claim.Finalizers, resourcev1.Finalizer):
			claim.Finalizers = append(claim.Finalizers, resourcev1.Finalizer)
			if claim, err = client.Update(ctx, claim, metav1.UpdateOptions{}); err != nil {
				return nil, err
			}
		}
		if reserveFor(pod, claim); claim.Status.Allocation == nil {
			claim.Status.Allocation = wanted.Status.Allocation
		}
		return client.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	})
}

// Reread only tells the cluster what the server has.
func (w Writer) Reread(ctx context.Context, reserved []metav1.Object) error {
	return w.eachThere(ctx, reserved, func(_ resourceclient.ResourceClaimInterface, _, claim *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error) {
		return claim, nil
	})
}

// Unreserve takes the pod off those claims. Their allocations stay.
func (w Writer) Unreserve(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	return w.eachThere(ctx, reserved, func(client resourceclient.ResourceClaimInterface, _, claim *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error) {
		if !resourceclaim.IsReservedForPod(pod, claim, false) {
			return claim, nil
		}
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod.UID })
		return client.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	})
}

// Reset stores the claims among a rejection's resets, unless they have changed since.
func (w Writer) Reset(ctx context.Context, resets []metav1.Object) error {
	for _, obj := range resets {
		if claim, ok := obj.(*resourcev1.ResourceClaim); ok {
			if _, err := w.Client.ResourceClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil {
				return fmt.Errorf("cannot deallocate the resourceclaim %s: %w", claim.Name, err)
			}
		}
	}
	return nil
}

// A change writes the latest version of a claim, and returns what the server then has.
type change func(client resourceclient.ResourceClaimInterface, wanted, latest *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error)

// eachThere is each for the claims that still exist.
func (w Writer) eachThere(ctx context.Context, objects []metav1.Object, change change) error {
	for i := range objects {
		if err := w.each(ctx, objects[i:i+1], change); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// each changes each claim among the objects, again after a conflict.
func (w Writer) each(ctx context.Context, objects []metav1.Object, change change) error {
	for _, obj := range objects {
		wanted, ok := obj.(*resourcev1.ResourceClaim)
		if !ok {
			continue
		}
		client := w.Client.ResourceClaims(wanted.Namespace)
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			claim, err := client.Get(ctx, wanted.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			w.Cluster.Refresh(claim)
			if claim, err = change(client, wanted, claim.DeepCopy()); err == nil {
				w.Cluster.Refresh(claim)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot write the resourceclaim %s: %w", wanted.Name, err)
		}
	}
	return nil
}

func sameDevices(a, b *resourcev1.AllocationResult) bool {
	return equality.Semantic.DeepEqual(a.NodeSelector, b.NodeSelector) && slices.EqualFunc(a.Devices.Results, b.Devices.Results, func(a, b resourcev1.DeviceRequestAllocationResult) bool {
		return a.Driver == b.Driver && a.Pool == b.Pool && a.Device == b.Device
	})
}

// Ready reports whether the devices of those claims have met their binding
// conditions. The error says why they never will.
func Ready(v *algorithm.View, reserved []metav1.Object) (bool, error) {
	all := true
	for _, obj := range reserved {
		if wanted, ok := obj.(*resourcev1.ResourceClaim); ok {
			claim := algorithm.Get[*resourcev1.ResourceClaim](v, wanted.Namespace, wanted.Name)
			if claim == nil || claim.UID != wanted.UID || claim.Status.Allocation == nil {
				return false, fmt.Errorf("the resourceclaim %s was deleted or deallocated", wanted.Name)
			}
			ready, err := readiness(claim, v.Now())
			if err != nil {
				return false, fmt.Errorf("resourceclaim %s: %w", claim.Name, err)
			}
			all = all && ready
		}
	}
	return all, nil
}

// readiness is [Ready] for one allocated claim.
func readiness(claim *resourcev1.ResourceClaim, now time.Time) (bool, error) {
	ready, allocation := true, claim.Status.Allocation
	for _, r := range allocation.Devices.Results {
		isTrue := func(condition string) bool {
			return slices.ContainsFunc(claim.Status.Devices, func(d resourcev1.AllocatedDeviceStatus) bool {
				return d.Driver == r.Driver && d.Pool == r.Pool && d.Device == r.Device && ptr.Deref(d.ShareID, "") == string(ptr.Deref(r.ShareID, "")) &&
					meta.IsStatusConditionTrue(d.Conditions, condition)
			})
		}
		if i := slices.IndexFunc(r.BindingFailureConditions, isTrue); i >= 0 {
			return false, fmt.Errorf("the device %s reports %s", r.Device, r.BindingFailureConditions[i])
		}
		ready = ready && !slices.ContainsFunc(r.BindingConditions, func(condition string) bool { return !isTrue(condition) })
	}
	if since := allocation.AllocationTimestamp; !ready && since != nil && now.Sub(since.Time) >= readyLimit {
		return false, fmt.Errorf("its devices were not ready within %v", readyLimit)
	}
	return ready, nil
}
