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

// patience is for the requests about one object.
const patience = time.Minute

var errGone = errors.New("the pod has gone")

// delete leaves no time for a kubelet to answer, since there is none or it has finished.
func (c *Collector) delete(ctx context.Context, d doomed) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.markFailed(ctx, d); err != nil {
		return err
	}
	err := c.Client.CoreV1().Pods(d.pod.Namespace).Delete(ctx, d.pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(d.pod.UID))})
	if isAbsent(err) || apierrors.IsConflict(err) {
		return errGone
	}
	return err
}

// markFailed lets a Job count the pod. The patch has the version too, so that a pod which has just Succeeded stays so.
func (c *Collector) markFailed(ctx context.Context, d doomed) error {
	pods, pod := c.Client.CoreV1().Pods(d.pod.Namespace), d.pod
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if engine.Finished(pod) {
			return nil
		}
		status := corev1ac.PodStatus().WithPhase(v1.PodFailed)
		if d.reason == orphaned {
			status.WithConditions(corev1ac.PodCondition().WithType(v1.DisruptionTarget).WithStatus(v1.ConditionTrue).
				WithReason("DeletionByPodGC").WithMessage("berth gc: " + d.why).WithLastTransitionTime(metav1.NewTime(c.Clock.Now())))
		}
		patch, _ := json.Marshal(corev1ac.Pod(pod.Name, pod.Namespace).WithUID(pod.UID).WithResourceVersion(pod.ResourceVersion).WithStatus(status)) // which fails for no such value
		_, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if isAbsent(err) {
			return errGone
		} else if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) {
			return err
		}
		latest, readErr := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if isAbsent(readErr) || readErr == nil && latest.UID != pod.UID {
			return errGone
		} else if readErr != nil {
			return readErr
		}
		pod = latest
		return err
	})
}
