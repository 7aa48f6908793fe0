// Package binding sends a pod's Binding, and works out what became of it.
//
// The scheduler and the extender both count a pod on its node before they bind it. An
// [Assumption] tells them when that room can be freed again, so start there.
package binding

import (
	"context"
	"errors"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// LandingLimit is how long a write that seemed to fail may still be stored ("land"). It is an API server's own timeout.
const LandingLimit = time.Minute

// Send creates a Binding. It names the pod's UID, so that a late call cannot bind a new pod of the same name.
func Send(ctx context.Context, client corev1.PodsGetter, pod algorithm.PodID, node string) error {
	return client.Pods(pod.Namespace).Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{})
}

// IsRefusal reports whether the server answered that it did not carry out the
// request. After any other error the Binding may still land.
func IsRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
}

// Refusal turns an error into one for which [IsRefusal] holds. It is a conflict, so the pod is then read, in
// case it is bound already.
func Refusal(err error) error {
	status := metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: err.Error()}
	return &apierrors.StatusError{ErrStatus: status}
}

// A Finding is what reading a pod showed. At most one field is set.
type Finding struct {
	Pod  *v1.Pod
	Gone bool // deleted, finished or replaced by a pod of the same name
	Err  error
}

// Found interprets the result of reading a pod by its name.
func Found(id algorithm.PodID, pod *v1.Pod, err error) Finding {
	switch {
	case apierrors.IsNotFound(err):
		return Finding{Gone: true}
	case err != nil:
		return Finding{Err: err}
	case pod.UID != id.UID || engine.Finished(pod):
		return Finding{Gone: true}
	}
	return Finding{Pod: pod}
}

// Node returns the node that the pod was found on, or "".
func (f Finding) Node() string {
	if f.Pod == nil {
		return ""
	}
	return f.Pod.Spec.NodeName
}
