package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

// bindClaims stands in for the volume controller and a provisioner, until ctx ends.
// It makes the fewest writes that bind a claim, many at a time, so that it limits no contender.
// It calls written at each change that it sees.
func (p plane) bindClaims(ctx context.Context, w watches, written func()) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inParallel)
	bind := func(claim, pv string) error {
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"yes"}},"spec":{"volumeName":%q}}`, volume.AnnBindCompleted, pv)
		return p.patchClaim(ctx, claim, patch)
	}
	for {
		select {
		case e := <-w.volumes.ResultChan():
			written()
			if pv, ok := e.Object.(*v1.PersistentVolume); ok && metav1.HasAnnotation(pv.ObjectMeta, volume.AnnBoundByController) {
				group.Go(func() error { return bind(pv.Spec.ClaimRef.Name, pv.Name) })
			}
		case e := <-w.volumeClaims.ResultChan():
			written()
			if claim, ok := e.Object.(*v1.PersistentVolumeClaim); ok && claim.Spec.VolumeName == "" {
				pv := scene.NewVolume(claim, claim.Annotations[volume.AnnSelectedNode])
				group.Go(func() error {
					_, err := p.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
					return errors.Join(err, bind(claim.Name, pv.Name))
				})
			}
		case <-ctx.Done():
			return group.Wait()
		}
	}
}

func (p plane) patchClaim(ctx context.Context, name, patch string) error {
	return errorOf(p.volumeClaims().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

// askForVolume makes a scheduler's writes for a pod whose claim waits for it. With a disk, it picks that one.
func (p plane) askForVolume(ctx context.Context, pod *v1.Pod, claim *v1.PersistentVolumeClaim, node, disk string) (err error) {
	if disk == "" {
		err = p.patchClaim(ctx, claim.Name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, volume.AnnSelectedNode, node))
	} else {
		ref, _ := json.Marshal(v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}) // cannot fail
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"yes"}},"spec":{"claimRef":%s}}`, volume.AnnBoundByController, ref)
		err = errorOf(p.CoreV1().PersistentVolumes().Patch(ctx, disk, types.MergePatchType, patch, metav1.PatchOptions{}))
	}
	return errors.Join(err, p.patchStatus(ctx, pod, fmt.Sprintf(`{"nominatedNodeName":%q}`, node)))
}

// allocate makes a scheduler's writes for a ResourceClaim, which gets the node's first devices.
func (p plane) allocate(ctx context.Context, pod *v1.Pod, claim *resourcev1.ResourceClaim, node string) error {
	claim.Finalizers = []string{resourcev1.Finalizer}
	claim, err := p.deviceClaims().Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	allocation := &resourcev1.AllocationResult{NodeSelector: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
		MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}},
	}}}}
	request := claim.Spec.Devices.Requests[0]
	for i := range request.Exactly.Count {
		allocation.Devices.Results = append(allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{
			Request: request.Name, Driver: "example.com", Pool: node, Device: fmt.Sprint("gpu-", i),
			ShareID: new(uuid.NewUUID()), ConsumedCapacity: request.Exactly.Capacity.Requests,
		})
	}
	claim.Status.Allocation = allocation
	claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	return errorOf(p.deviceClaims().UpdateStatus(ctx, claim, metav1.UpdateOptions{}))
}

// checkClaims fails if a pod is bound where its volumes and devices are not, or a device has been given away twice.
func (p plane) checkClaims(ctx context.Context, nodes []*v1.Node, pods []*v1.Pod) error {
	volumes, err := p.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	claims, err := p.deviceClaims().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return firstOf(scene.ClaimViolations(nodes, pods, volumes.Items, claims.Items))
}
