// Package apiclient makes the scheduler's requests to a real API server: Bindings, statuses,
// evictions, and the writes that claim volumes and devices. Start at [Client].
package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// A Client implements the scheduler's API interface. It passes the claims and volumes that it writes to the cluster.
type Client struct {
	events.Recorder
	client  kubernetes.Interface
	cluster *engine.Cluster
	name    string // the scheduler's
}

// New returns a client for the scheduler of this name.
func New(client kubernetes.Interface, cluster *engine.Cluster, name string) *Client {
	return &Client{events.NewWriter(client, name), client, cluster, name}
}

// Bind leaves the pod to the extender that binds it, if there is one.
func (c *Client) Bind(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, node string) error {
	id := algorithm.IDOf(pod)
	if binder := engine.BinderOf(profile, pod); binder != nil {
		err := binder.Bind(ctx, id, node)
		if err == nil {
			return nil
		}
		if !binder.Ignorable {
			return fmt.Errorf("extender: %w", err)
		}
	}
	return binding.Send(ctx, c.client.CoreV1(), id, node)
}

// Pod reads the pod that now has this namespace and name.
func (c *Client) Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error) {
	return c.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
}

// A statusPatch is refused unless the pod has the UID or the version that it names.
type statusPatch struct {
	Metadata struct {
		UID             types.UID `json:"uid,omitempty"`
		ResourceVersion string    `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []v1.PodCondition `json:"conditions,omitempty"`
		// Null clears it: a stale nomination would stop autoscalers from adding a node.
		NominatedNodeName json.RawMessage `json:"nominatedNodeName,omitempty"`
	} `json:"status"`
}

func (c *Client) patchStatus(ctx context.Context, pod algorithm.PodID, patch statusPatch) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = c.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	}
	return err
}

// SetStatus writes the pod's nomination and, unless it is nil, the condition.
func (c *Client) SetStatus(ctx context.Context, pod *v1.Pod, condition *v1.PodCondition, nominatedNode string) error {
	var patch statusPatch
	patch.Metadata.ResourceVersion = pod.ResourceVersion
	if condition != nil {
		patch.Status.Conditions = []v1.PodCondition{*condition}
	}
	patch.Status.NominatedNodeName = json.RawMessage("null")
	if nominatedNode != "" {
		patch.Status.NominatedNodeName = strconv.AppendQuote(nil, nominatedNode)
	}
	return c.patchStatus(ctx, algorithm.IDOf(pod), patch)
}

// Evict marks a victim as preempted, and deletes it.
func (c *Client) Evict(ctx context.Context, pod algorithm.PodID) error {
	var patch statusPatch
	patch.Metadata.UID = pod.UID
	patch.Status.Conditions = []v1.PodCondition{{
		Type: v1.DisruptionTarget, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now(),
		Reason: v1.PodReasonPreemptionByScheduler, Message: c.name + ": preempting to accommodate a higher priority pod",
	}}
	err := c.patchStatus(ctx, pod, patch)
	if err == nil {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		err = c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		if now, readErr := c.Pod(ctx, pod); binding.Found(pod, now, readErr).Gone {
			return apierrors.NewNotFound(v1.Resource("pods"), pod.Name)
		}
	}
	return err
}

// Write stores a placement's reserved objects. It can be repeated.
func (c *Client) Write(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	if err := c.writeVolumes(ctx, reserved); err != nil {
		return err
	}
	return c.writeDevices(ctx, pod, reserved)
}

// Reread reads a placement's reserved objects, and passes them to the cluster.
func (c *Client) Reread(ctx context.Context, reserved []metav1.Object) error {
	return errors.Join(c.rereadVolumes(ctx, reserved), c.rereadDevices(ctx, reserved))
}
