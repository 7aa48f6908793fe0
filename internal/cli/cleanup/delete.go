package cleanup

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/berth-scheduler/berth/internal/engine"
)

// requestTimeout limits all the requests about one object together.
const requestTimeout = time.Minute

var errGone = errors.New("the pod has gone")

// delete deletes a pod with no grace period, since the pod has finished or has no kubelet to stop it.
func (c *Collector) delete(ctx context.Context, d deletion) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.markFailed(ctx, d); err != nil {
		return err
	}
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(d.pod.UID))}
	err := c.Client.CoreV1().Pods(d.pod.Namespace).Delete(ctx, d.pod.Name, options)
	if isAbsent(err) || apierrors.IsConflict(err) {
		return errGone
	}
	return err
}

// markFailed sets the pod's phase to Failed, so that a Job counts it. The patch includes
// the resourceVersion, so that it cannot overwrite a pod that has just succeeded.
func (c *Collector) markFailed(ctx context.Context, d deletion) error {
	pods := c.Client.CoreV1().Pods(d.pod.Namespace)
	pod := d.pod
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if engine.Finished(pod) {
			return nil
		}
		status := corev1ac.PodStatus().WithPhase(v1.PodFailed)
		if d.reason == orphaned {
			status.WithConditions(corev1ac.PodCondition().WithType(v1.DisruptionTarget).WithStatus(v1.ConditionTrue).
				WithReason("DeletionByPodGC").WithMessage("berth gc: " + d.why).WithLastTransitionTime(metav1.NewTime(c.Clock.Now())))
		}
		update := corev1ac.Pod(pod.Name, pod.Namespace).WithUID(pod.UID).WithResourceVersion(pod.ResourceVersion).WithStatus(status)
		patch, _ := json.Marshal(update) // encoding an API object cannot fail
		_, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if isAbsent(err) {
			return errGone
		}
		if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) {
			return err
		}
		latest, readErr := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if isAbsent(readErr) || readErr == nil && latest.UID != pod.UID {
			return errGone
		}
		if readErr != nil {
			return readErr
		}
		pod = latest
		return err
	})
}
