package factory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	recordutil "k8s.io/client-go/tools/record/util"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/internal/binding"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// api is the [scheduler.API] of a real server.
type api struct {
	client             kubernetes.Interface
	extenders          extender.Clients
	controller, sender string       // of events
	events             atomic.Int64 // keeps apart the names of simultaneous events
}

func newAPI(client kubernetes.Interface, schedulerName string, extenders extender.Clients) *api {
	host, _ := os.Hostname() // without one, the scheduler's name will do
	return &api{client: client, extenders: extenders, controller: schedulerName, sender: fmt.Sprintf("%.128s", schedulerName+"-"+host)}
}

// Bind leaves the pod to the extender that binds it, if there is one.
func (a *api) Bind(ctx context.Context, pod *v1.Pod, node string) error {
	id := algorithm.IDOf(pod)
	if binder := a.extenders.BinderOf(pod); binder != nil {
		switch err := binder.Bind(ctx, id, node); {
		case err == nil:
			return nil
		case !binder.Ignorable():
			return asAPIError(fmt.Errorf("extender: %w", err))
		}
	}
	return binding.Send(ctx, a.client.CoreV1(), id, node)
}

// asAPIError makes an extender's own Error a conflict, which the loop takes for
// a refusal only once it has read that the pod is not bound.
func asAPIError(err error) error {
	if _, ok := errors.AsType[extender.ReplyError](err); !ok {
		return err
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: err.Error()}}
}

func (a *api) Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error) {
	return a.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
}

func (a *api) SetCondition(ctx context.Context, pod *v1.Pod, condition v1.PodCondition) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			Conditions []v1.PodCondition `json:"conditions"`
			// Always null: another scheduler's stale nomination would stop autoscalers from adding a node.
			NominatedNodeName *string `json:"nominatedNodeName"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Conditions = pod.ResourceVersion, []v1.PodCondition{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = a.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	return err
}

// Record writes the event directly. client-go's broadcaster would start a
// goroutine for each one, and remember it for minutes.
func (a *api) Record(ctx context.Context, e scheduler.Event) error {
	event := &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: e.Pod.Namespace, Name: recordutil.GenerateEventName(e.Pod.Name, e.Time.UnixNano()+a.events.Add(1))},
		EventTime:           metav1.NewMicroTime(e.Time),
		Regarding:           v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: e.Pod.Namespace, Name: e.Pod.Name, UID: e.Pod.UID},
		ReportingController: a.controller,
		ReportingInstance:   a.sender,
		Type:                v1.EventTypeNormal,
		Reason:              e.Reason,
		Action:              e.Action,
		Note:                shortened(e.Note),
	}
	if e.Warning {
		event.Type = v1.EventTypeWarning
	}
	_, err := a.client.EventsV1().Events(e.Pod.Namespace).Create(ctx, event, metav1.CreateOptions{})
	if apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		return nil // nobody is left to read it
	}
	return err
}

// shortened cuts a note to the length that the server allows.
func shortened(note string) string {
	const limit, ellipsis = 1024, " ..."
	if len(note) <= limit {
		return note
	}
	return strings.ToValidUTF8(note[:limit-len(ellipsis)], "") + ellipsis
}
