package factory

import (
	"context"
	"encoding/json"
	"fmt"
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
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// api is the [scheduler.API] of a real server.
type api struct {
	client             kubernetes.Interface
	controller, sender string       // of events
	events             atomic.Int64 // keeps apart the names of simultaneous events
}

func newAPI(client kubernetes.Interface, schedulerName string) *api {
	host, _ := os.Hostname() // without one, the scheduler's name will do
	return &api{client: client, controller: schedulerName, sender: fmt.Sprintf("%.128s", schedulerName+"-"+host)}
}

// Bind names the pod's UID, so that a late call cannot place a namesake.
func (a *api) Bind(ctx context.Context, pod algorithm.PodID, node string) error {
	return a.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{})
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
