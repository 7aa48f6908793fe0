package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// writeVolumes stores those of a placement's reserved objects that the volume rule chose, which
// has the volume controller or a provisioner go to work. It tells the cluster what
// the server now has. A write fails if the object has changed since it was chosen.
func (c *Client) writeVolumes(ctx context.Context, reserved []metav1.Object) error {
	client, cluster := c.client.CoreV1(), c.cluster
	for _, obj := range reserved {
		var err error
		switch obj := obj.(type) {
		case *v1.PersistentVolume:
			change := newPatch(obj, volume.AnnBoundByController, obj.Spec.ClaimRef)
			err = write(ctx, client.PersistentVolumes(), cluster, obj, change, func(now *v1.PersistentVolume) bool {
				return now.Spec.ClaimRef != nil && now.Spec.ClaimRef.UID == obj.Spec.ClaimRef.UID
			})
		case *v1.PersistentVolumeClaim:
			if volumes.IsBound(obj) {
				err = confirm(ctx, client, obj)
				break
			}
			change := newPatch(obj, volume.AnnSelectedNode, nil)
			err = write(ctx, client.PersistentVolumeClaims(obj.Namespace), cluster, obj, change, func(now *v1.PersistentVolumeClaim) bool {
				return now.UID == obj.UID && now.Annotations[volume.AnnSelectedNode] == obj.Annotations[volume.AnnSelectedNode]
			})
		}
		if err != nil {
			return fmt.Errorf("cannot claim storage through %s: %w", obj.GetName(), err)
		}
	}
	return nil
}

// rereadVolumes reads the volumes and their claims among those objects, and passes them to the cluster.
func (c *Client) rereadVolumes(ctx context.Context, reserved []metav1.Object) error {
	client, cluster := c.client.CoreV1(), c.cluster
	for _, obj := range reserved {
		var now metav1.Object
		var err error
		switch obj.(type) {
		case *v1.PersistentVolume:
			now, err = client.PersistentVolumes().Get(ctx, obj.GetName(), metav1.GetOptions{})
		case *v1.PersistentVolumeClaim:
			now, err = client.PersistentVolumeClaims(obj.GetNamespace()).Get(ctx, obj.GetName(), metav1.GetOptions{})
		default:
			continue
		}
		if err == nil {
			cluster.Refresh(now)
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot read %s: %w", obj.GetName(), err)
		}
	}
	return nil
}

// confirm checks that a bound claim still exists. If the watch were behind, a pod could be placed by the volume
// of an earlier claim of the same name.
func confirm(ctx context.Context, client corev1.CoreV1Interface, claim *v1.PersistentVolumeClaim) error {
	now, err := client.PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
	if err == nil && (now.UID != claim.UID || now.DeletionTimestamp != nil) {
		return binding.Refusal(errors.New("the claim was deleted"))
	}
	return err
}

// A patch, unlike an update, keeps the fields that only a newer server knows.
type patch struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ClaimRef *v1.ObjectReference `json:"claimRef,omitempty"`
	} `json:"spec"`
}

func newPatch(obj metav1.Object, annotation string, claimRef *v1.ObjectReference) (p patch) {
	p.Metadata.ResourceVersion = obj.GetResourceVersion()
	p.Spec.ClaimRef = claimRef
	if value, ok := obj.GetAnnotations()[annotation]; ok {
		p.Metadata.Annotations = map[string]string{annotation: value}
	}
	return p
}

type resourceClient[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Patch(ctx context.Context, name string, kind types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// write sends a patch. It ignores a conflict if the change is there already, as when two pods share a claim.
func write[T metav1.Object](
	ctx context.Context, client resourceClient[T], cluster *engine.Cluster, obj T, change patch, isDone func(T) bool,
) error {
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	now, err := client.Patch(ctx, obj.GetName(), types.MergePatchType, body, metav1.PatchOptions{})
	if apierrors.IsConflict(err) {
		conflict := err
		now, err = client.Get(ctx, obj.GetName(), metav1.GetOptions{})
		if err == nil && !isDone(now) {
			cluster.Refresh(now)
			return conflict
		}
	}
	if err == nil {
		cluster.Refresh(now)
	}
	return err
}
