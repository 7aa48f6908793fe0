// Package events writes Kubernetes events. Start at [NewWriter].
//
// Each is written directly: client-go's broadcaster would start a goroutine for
// it, and remember it for minutes.
package events

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	recordutil "k8s.io/client-go/tools/record/util"

	"github.com/berth-scheduler/berth/algorithm"
)

// An Event is a Kubernetes event that has yet to be written.
type Event struct {
	About                v1.ObjectReference
	Time                 time.Time
	Warning              bool
	Reason, Action, Note string
}

// Pod returns a reference to a pod.
func Pod(id algorithm.PodID) v1.ObjectReference {
	return v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: id.Namespace, Name: id.Name, UID: id.UID}
}

// Waived is the event of a pod that is let onto a node in spite of a relaxed predicate.
func Waived(id algorithm.PodID, rule string) *Event {
	return &Event{
		About: Pod(id), Warning: true, Reason: "RuleRelaxed", Action: "Scheduling",
		Note: fmt.Sprintf("Placed in spite of %s, since the pod has waited as long as its relaxAfter allows", rule),
	}
}

// Audited is the event of a pod that is placed on a node which a predicate in audit mode would have refused.
func Audited(id algorithm.PodID, node string, refusal algorithm.Refusal) *Event {
	note := fmt.Sprintf("%s is in audit mode, and would have refused %s: %s", refusal.Rule, node, refusal.Text)
	if refusal.Detail != "" {
		note += " (" + refusal.Detail + ")"
	}
	return &Event{About: Pod(id), Warning: true, Reason: "AuditRefused", Action: "Scheduling", Note: note}
}

// A Writer is safe for concurrent use.
type Writer struct {
	client             kubernetes.Interface
	controller, sender string
	written            atomic.Int64 // keeps apart the names of simultaneous events
}

// NewWriter returns a writer whose events come from the controller named.
func NewWriter(client kubernetes.Interface, controller string) *Writer {
	host, _ := os.Hostname() // without one, the controller's name will do
	// The server takes 63 characters, which must end in a letter or a digit. A scheduler's name can have 253.
	short := strings.TrimRight(fmt.Sprintf("%.63s", controller), "-.")
	return &Writer{client: client, controller: short, sender: fmt.Sprintf("%.128s", controller+"-"+host)}
}

// Record creates the event, with one request.
func (w *Writer) Record(ctx context.Context, e Event) error {
	name := recordutil.GenerateEventName(e.About.Name, e.Time.UnixNano()+w.written.Add(1))
	event := &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: e.About.Namespace, Name: name},
		EventTime:           metav1.NewMicroTime(e.Time),
		Regarding:           e.About,
		ReportingController: w.controller,
		ReportingInstance:   w.sender,
		Type:                v1.EventTypeNormal,
		Reason:              e.Reason,
		Action:              e.Action,
		Note:                shortened(e.Note),
	}
	if e.Warning {
		event.Type = v1.EventTypeWarning
	}
	_, err := w.client.EventsV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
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
