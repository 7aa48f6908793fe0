package controller

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// retryJob counts a disrupted pod against its Job, and then replaces the pod or fails the Job.
func (m *Manager) retryJob(p *inventory.Pod) {
	job := inventory.Get[*batchv1.Job](m.inv, p.Namespace, p.Owner.Name).DeepCopy()
	action := batchv1.PodFailurePolicyActionIgnore
	if job != nil {
		action = actionOnDisruption(job)
	}
	if action == batchv1.PodFailurePolicyActionIgnore {
		m.replace(p, true)
		return
	}
	job.Status.Failed++
	why := whyFailed(job, action)
	if why == "" {
		m.inv.Set(job)
		m.replace(p, true)
		return
	}
	job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: batchv1.JobFailed, Status: v1.ConditionTrue})
	m.inv.Set(job)
	m.NoteFailed(job, fmt.Sprintf("it loses %s, and %s", p.Name, why))
	for _, other := range workload.Active(m.inv, job) {
		if other.Node != "" { // the scheduler may be working on the rest
			m.scaleDown(other)
		}
	}
	if b := m.byOwner[ownerKey{p.Namespace, p.Owner}]; b != nil {
		b.pods = nil
	}
}

// actionOnDisruption returns what a Job's podFailurePolicy does with a pod that has been evicted or preempted.
func actionOnDisruption(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	isDisruption := func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return c.Type == v1.DisruptionTarget && (c.Status == "" || c.Status == v1.ConditionTrue)
	}
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		// A container may also end well when it is told to, so an exit code counts only where that makes things worse.
		isWorseIfKilled := rule.Action != batchv1.PodFailurePolicyActionIgnore && matchesKill(rule.OnExitCodes)
		if isWorseIfKilled || slices.ContainsFunc(rule.OnPodConditions, isDisruption) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// matchesKill reports whether a requirement matches the exit code of a container that got SIGKILL or SIGTERM.
func matchesKill(codes *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	return codes != nil && slices.ContainsFunc([]int32{137, 143}, func(code int32) bool {
		return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
	})
}

// NoteFailed records that a Job would fail.
func (m *Manager) NoteFailed(job metav1.Object, why string) {
	m.log.FailedJobs = append(m.log.FailedJobs, FailedJob{Job: job.GetNamespace() + "/" + job.GetName(), Why: why})
}

func whyFailed(job *batchv1.Job, action batchv1.PodFailurePolicyAction) string {
	const defaultBackoffLimit = 6
	perIndex := job.Spec.BackoffLimitPerIndex
	limit := ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit)
	switch {
	case action != batchv1.PodFailurePolicyActionCount:
		return "its podFailurePolicy says " + string(action)
	case perIndex != nil && *perIndex == 0:
		return "its backoffLimitPerIndex is 0"
	case (perIndex == nil || job.Spec.BackoffLimit != nil) && job.Status.Failed > limit:
		return fmt.Sprint("that is one failure more than its backoffLimit of ", limit)
	}
	return ""
}
