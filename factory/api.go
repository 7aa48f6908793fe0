package factory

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
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// api is the [scheduler.API] of a real server.
type api struct {
	devices.Writer
	events.Recorder
	client kubernetes.Interface
	name   string // the scheduler's
}

func newAPI(client kubernetes.Interface, cluster *algorithm.Cluster, name string) *api {
	return &api{devices.Writer{Client: client, Cluster: cluster}, events.NewWriter(client, name), client, name}
}

// Bind leaves the pod to the extender that binds it, if there is one.
func (a *api) Bind(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, node string) error {
	id := algorithm.IDOf(pod)
	if binder := extender.BinderOf(profile, pod); binder != nil {
		switch err := binder.Bind(ctx, id, node); {
		case err == nil:
			return nil
		case !binder.Ignorable():
			if _, replied := errors.AsType[extender.ReplyError](err); replied {
				return binding.Refusal(fmt.Errorf("extender: %w", err))
			}
			return fmt.Errorf("extender: %w", err)
		}
	}
	return binding.Send(ctx, a.client.CoreV1(), id, node)
}

func (a *api) Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error) {
	return a.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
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

func (a *api) patchStatus(ctx context.Context, pod algorithm.PodID, patch statusPatch) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = a.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	}
	return err
}

func (a *api) SetStatus(ctx context.Context, pod *v1.Pod, condition *v1.PodCondition, nominatedNode string) error {
	var patch statusPatch
	patch.Metadata.ResourceVersion = pod.ResourceVersion
	if condition != nil {
		patch.Status.Conditions = []v1.PodCondition{*condition}
	}
	if patch.Status.NominatedNodeName = json.RawMessage("null"); nominatedNode != "" {
		patch.Status.NominatedNodeName = strconv.AppendQuote(nil, nominatedNode)
	}
	return a.patchStatus(ctx, algorithm.IDOf(pod), patch)
}

func (a *api) Evict(ctx context.Context, pod algorithm.PodID) error {
	var patch statusPatch
	patch.Metadata.UID, patch.Status.Conditions = pod.UID, []v1.PodCondition{{
		Type: v1.DisruptionTarget, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now(),
		Reason: v1.PodReasonPreemptionByScheduler, Message: a.name + ": preempting to accommodate a higher priority pod",
	}}
	err := a.patchStatus(ctx, pod, patch)
	if err == nil {
		err = a.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	}
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		if now, readErr := a.Pod(ctx, pod); binding.Found(pod, now, readErr).Gone {
			return apierrors.NewNotFound(v1.Resource("pods"), pod.Name)
		}
	}
	return err
}

func (a *api) Write(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	if err := volumes.Write(ctx, a.client.CoreV1(), a.Cluster, reserved); err != nil {
		return err
	}
	return a.Writer.Write(ctx, pod, reserved)
}

func (a *api) Reread(ctx context.Context, reserved []metav1.Object) error {
	return errors.Join(volumes.Reread(ctx, a.client.CoreV1(), a.Cluster, reserved), a.Writer.Reread(ctx, reserved))
}
