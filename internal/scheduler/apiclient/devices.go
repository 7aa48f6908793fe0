package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

type claimClient = resourceclient.ResourceClaimInterface

// writeDevices stores the allocations among a placement's reserved objects, and reserves
// their claims for the pod. It can be repeated. Unless its error is a
// [binding.IsRefusal], an allocation may still land, so its devices must stay reserved.
func (c *Client) writeDevices(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	var extended *resourcev1.ResourceClaim
	for wanted := range devices.ClaimsAmong(reserved) {
		latest, err := c.createOrProtect(ctx, wanted)
		if err == nil {
			err = c.apply(ctx, wanted, latest, allocateFor(pod))
		}
		if err != nil {
			return fmt.Errorf("cannot write the resourceclaim %s: %w", wanted.Name, err)
		}
		if devices.IsExtended(wanted) {
			extended = wanted
		}
	}
	return c.setExtendedClaimStatus(ctx, pod, extended)
}

// createOrProtect creates a claim that is new, and adds the finalizer to any other. Its reply saves
// reading the claim. It returns nil if there was nothing to write, or another write came first.
func (c *Client) createOrProtect(ctx context.Context, wanted *resourcev1.ResourceClaim) (latest *resourcev1.ResourceClaim, err error) {
	if slices.Contains(wanted.Finalizers, resourcev1.Finalizer) {
		return nil, nil
	}
	claim := &resourcev1.ResourceClaim{ObjectMeta: *wanted.ObjectMeta.DeepCopy(), Spec: wanted.Spec}
	claim.Finalizers = append(claim.Finalizers, resourcev1.Finalizer)
	client := c.client.ResourceV1().ResourceClaims(claim.Namespace)
	if devices.IsNew(wanted) {
		latest, err = client.Create(ctx, claim, metav1.CreateOptions{})
	} else {
		latest, err = client.Update(ctx, claim, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, nil
	}
	return latest, err
}

func allocateFor(pod *v1.Pod) change {
	return func(ctx context.Context, client claimClient, wanted, claim *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error) {
		allocation := claim.Status.Allocation
		switch {
		case !devices.IsSame(claim, wanted) || claim.DeletionTimestamp != nil:
			return nil, binding.Refusal(errors.New("it was deleted"))
		case allocation != nil && !sameDevices(allocation, wanted.Status.Allocation):
			return nil, binding.Refusal(errors.New("another scheduler has allocated it"))
		case allocation != nil && resourceclaim.IsReservedForPod(pod, claim, false):
			return claim, nil
		case allocation == nil && !slices.Contains(claim.Finalizers, resourcev1.Finalizer):
			claim.Finalizers = append(claim.Finalizers, resourcev1.Finalizer)
			protected, err := client.Update(ctx, claim, metav1.UpdateOptions{})
			if err != nil {
				return nil, err
			}
			claim = protected
		}
		devices.ReserveFor(pod, claim)
		if claim.Status.Allocation == nil {
			claim.Status.Allocation = wanted.Status.Allocation
		}
		return client.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	}
}

// setExtendedClaimStatus has the pod's status name the claim for its extended resources. If there
// is none, it clears what an earlier attempt wrote, for which the kubelet would wait for ever.
func (c *Client) setExtendedClaimStatus(ctx context.Context, pod *v1.Pod, claim *resourcev1.ResourceClaim) error {
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid"` // keeps a new pod of the same name from being patched
		} `json:"metadata"`
		Status struct {
			Claim *v1.PodExtendedResourceClaimStatus `json:"extendedResourceClaimStatus"`
		} `json:"status"`
	}
	switch {
	case claim == nil && pod.Status.ExtendedResourceClaimStatus == nil, claim != nil && !devices.IsNew(claim):
		return nil
	case claim != nil:
		patch.Status.Claim = devices.ExtendedStatus(pod, claim)
	}
	patch.Metadata.UID = pod.UID
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	patched, err := c.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	if err == nil && claim != nil && patched.Status.ExtendedResourceClaimStatus == nil {
		err = binding.Refusal(errors.New("the API server has the feature gate DRAExtendedResource off"))
	}
	if err != nil {
		return fmt.Errorf("cannot write the pod's extendedResourceClaimStatus: %w", err)
	}
	return nil
}

// rereadDevices reads the claims among those objects, and passes them to the cluster.
func (c *Client) rereadDevices(ctx context.Context, reserved []metav1.Object) error {
	unchanged := func(_ context.Context, _ claimClient, _, claim *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error) {
		return claim, nil
	}
	return c.changeExisting(ctx, reserved, unchanged)
}

// Unreserve takes the pod off those claims. Their allocations stay, but a claim that was made for extended resources is deleted.
func (c *Client) Unreserve(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	unreserve := func(ctx context.Context, client claimClient, wanted, claim *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error) {
		if devices.IsExtended(wanted) {
			return remove(ctx, client, wanted, claim)
		}
		if !resourceclaim.IsReservedForPod(pod, claim, false) {
			return claim, nil
		}
		isPod := func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod.UID }
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, isPod)
		return client.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	}
	return c.changeExisting(ctx, reserved, unreserve)
}

// remove deletes a claim at once, without waiting for its controller to take the finalizer off.
func remove(ctx context.Context, client claimClient, wanted, claim *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error) {
	if !devices.IsSame(claim, wanted) {
		return claim, nil
	}
	claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(name string) bool { return name == resourcev1.Finalizer })
	claim, err := client.Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	unchanged := &metav1.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
	return claim, client.Delete(ctx, claim.Name, metav1.DeleteOptions{Preconditions: unchanged})
}

// Reset stores the claims among a rejection's resets, unless they have changed since.
// One that was made for extended resources is deleted.
func (c *Client) Reset(ctx context.Context, resets []metav1.Object) (err error) {
	for claim := range devices.ClaimsAmong(resets) {
		if devices.IsExtended(claim) {
			err = c.changeExisting(ctx, []metav1.Object{claim}, remove)
		} else {
			_, err = c.client.ResourceV1().ResourceClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
		}
		if err != nil {
			return fmt.Errorf("cannot deallocate the resourceclaim %s: %w", claim.Name, err)
		}
	}
	return nil
}

// A change writes the latest version of a claim, and returns what the server then has.
type change func(ctx context.Context, client claimClient, wanted, latest *resourcev1.ResourceClaim) (*resourcev1.ResourceClaim, error)

// changeExisting changes each claim among the objects that still exists.
func (c *Client) changeExisting(ctx context.Context, objects []metav1.Object, change change) error {
	for wanted := range devices.ClaimsAmong(objects) {
		if err := c.apply(ctx, wanted, nil, change); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot write the resourceclaim %s: %w", wanted.Name, err)
		}
	}
	return nil
}

// apply reads the claim first, unless it is given the latest version, and again after a conflict.
func (c *Client) apply(ctx context.Context, wanted, latest *resourcev1.ResourceClaim, change change) error {
	client := c.client.ResourceV1().ResourceClaims(wanted.Namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		claim := latest
		latest = nil
		if claim == nil {
			claim, err = client.Get(ctx, wanted.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
		}
		c.cluster.Refresh(claim)
		claim, err = change(ctx, client, wanted, claim.DeepCopy())
		if err == nil {
			c.cluster.Refresh(claim)
		}
		return err
	})
}

func sameDevices(a, b *resourcev1.AllocationResult) bool {
	sameDevice := func(a, b resourcev1.DeviceRequestAllocationResult) bool {
		return a.Driver == b.Driver && a.Pool == b.Pool && a.Device == b.Device
	}
	return equality.Semantic.DeepEqual(a.NodeSelector, b.NodeSelector) && slices.EqualFunc(a.Devices.Results, b.Devices.Results, sameDevice)
}
