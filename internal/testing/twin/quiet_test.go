package twin_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// How long nothing must change for a cluster to count as quiet.
const (
	// briefly is enough between steps, and where the pods themselves show that all is done.
	briefly = 150 * time.Millisecond
	// fully outlasts the second for which the scheduler waits for volumes or backs off, and the Job controller gathers events.
	fully = 1500 * time.Millisecond
)

// settle runs the stand-ins until no program is behind, and no watched object has changed for a while.
func (w *world) settle(window time.Duration) {
	seen, since := w.events.Load(), time.Now()
	var busy string
	err := wait.PollUntilContextTimeout(w.t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		busy = w.whoIsBusy()
		if events := w.events.Load(); events != seen || busy != "" {
			seen, since = events, time.Now()
		}
		return time.Since(since) >= window, nil
	})
	if err != nil {
		w.t.Fatalf("the cluster did not become quiet; busy: %q\n%s", busy, w.observe(&scenario{}).layout)
	}
}

// settleUnless spares the long wait where its outcome is plain.
func (w *world) settleUnless(isDone func() bool) {
	w.settle(briefly)
	if !isDone() {
		w.settleFully()
	}
}

// settleFully waits until what has not happened never will.
func (w *world) settleFully() {
	for seen := int64(-1); seen != w.podEvents.Load(); {
		seen = w.podEvents.Load()
		w.endBackoffs()
		w.settle(fully)
	}
}

// endBackoffs has the controllers try again now. After a quota's refusals they would wait ever longer.
func (w *world) endBackoffs() {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"example.com/retry": "%d"}}}`, w.events.Load())
	if len(w.quotaStore.ListKeys()) == 0 {
		return
	}
	for _, obj := range w.objects() {
		switch obj.(type) {
		case *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet, *batchv1.Job:
			w.checkWrite(w.generic.Patch(w.t.Context(), obj.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, patch)))
		}
	}
}

func (w *world) whoIsBusy() string {
	if w.runKubelets() {
		return "a kubelet"
	}
	if w.runProvisioner() {
		return "the provisioner"
	}
	pods := w.pods()
	for _, obj := range w.objects() {
		if isBehind(obj, pods) || w.isBackingOff(obj, pods) {
			return fmt.Sprintf("%T %s", obj, obj.GetName())
		}
	}
	return ""
}

// isBackingOff reports whether a Job has yet to replace a pod. Its controller can wait for 10 s or more before it does.
func (w *world) isBackingOff(obj client.Object, pods []*v1.Pod) bool {
	job, isJob := obj.(*batchv1.Job)
	if !isJob || len(job.Status.Conditions) > 0 || len(w.quotaStore.ListKeys()) > 0 { // a quota may refuse the pod for good
		return false
	}
	return count(pods, func(pod *v1.Pod) bool { return isActive(pod) && metav1.IsControlledBy(pod, job) }) < int(*job.Spec.Parallelism)
}

// isBehind reports whether an object's status shows that the program in charge of it has more to do.
func isBehind(obj client.Object, pods []*v1.Pod) bool {
	isOwn := func(pod *v1.Pod) bool { return isActive(pod) && metav1.IsControlledBy(pod, obj) }
	switch obj := obj.(type) {
	case *v1.Pod:
		isUntried := obj.Spec.NodeName == "" && !hasCondition(obj, v1.PodScheduled, v1.ConditionFalse)
		return isUntried || obj.DeletionTimestamp != nil && slices.Contains(obj.Finalizers, batchv1.JobTrackingFinalizer)
	case *appsv1.Deployment:
		return obj.Status.ObservedGeneration < obj.Generation
	case *appsv1.ReplicaSet:
		return obj.Status.ObservedGeneration < obj.Generation || int(obj.Status.Replicas) != count(pods, isOwn)
	case *appsv1.StatefulSet:
		return obj.Status.ObservedGeneration < obj.Generation
	case *appsv1.DaemonSet:
		return obj.Status.ObservedGeneration < obj.Generation
	case *batchv1.Job:
		return obj.Status.StartTime == nil || int(obj.Status.Active) != count(pods, isOwn)
	case *policyv1.PodDisruptionBudget:
		healthy := count(pods, func(pod *v1.Pod) bool { return pod.Labels["app"] == obj.Name && isActive(pod) && isReady(pod) })
		return obj.Status.ObservedGeneration < obj.Generation || int(obj.Status.CurrentHealthy) != healthy
	case *v1.ResourceQuota:
		for name := range obj.Spec.Hard {
			if used, ok := obj.Status.Used[name]; !ok || used.MilliValue() != milliUsed(name, pods) {
				return true
			}
		}
	}
	return false
}

// milliUsed is what a quota comes to count. A pod on a lost node stops counting once its grace period is over.
func milliUsed(name v1.ResourceName, pods []*v1.Pod) (used int64) {
	for _, pod := range pods {
		switch {
		case !isActive(pod):
		case name == v1.ResourcePods:
			used += 1000
		default:
			used += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	return used
}
