package twin_test

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A state is how the workloads of a scenario are doing, in the scenario's order.
type state struct {
	workloads []standing
	layout    string
}

type standing struct {
	name                               string
	wanted, running, pending, outdated int
	// surplus is how many pods a controller has yet to delete.
	surplus                  int
	isRolledOut, isFailedJob bool
}

func (s standing) missing() int { return max(0, s.wanted-s.running) }

func (w *world) observe(s *scenario) (now state) {
	for _, wl := range s.workloads {
		now.workloads = append(now.workloads, w.standingOf(wl))
	}
	var lines []string
	for _, pod := range w.pods() {
		const line = "  %s on %q: %s, image %s, ready %t, terminating %t"
		lines = append(lines, fmt.Sprintf(line, pod.Name, pod.Spec.NodeName, pod.Status.Phase, imageOf(pod), isReady(pod), !isActive(pod)))
	}
	now.layout = strings.Join(lines, "\n")
	return now
}

func (w *world) standingOf(wl *workload) standing {
	s := standing{name: wl.name, wanted: wl.replicas, isRolledOut: wl.isRolledOut}
	if wl.kind == daemonSet {
		s.wanted = len(w.nodeStore.ListKeys()) - w.lost.Len()
	}
	pods := slices.DeleteFunc(w.pods(), func(pod *v1.Pod) bool {
		return pod.Labels["app"] != wl.name || !isActive(pod) || w.lost.Has(pod.Spec.NodeName)
	})
	s.running = count(pods, hasStarted)
	s.pending = count(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
	s.outdated = count(pods, func(pod *v1.Pod) bool { return imageOf(pod) != wl.image })
	s.surplus = max(0, len(pods)-s.wanted)
	jobs := stored[*batchv1.Job](w.jobStore)
	s.isFailedJob = slices.ContainsFunc(jobs, func(j *batchv1.Job) bool { return j.Name == wl.name && hasFailed(j) })
	return s
}

func (s state) isComplete() bool {
	return !slices.ContainsFunc(s.workloads, func(wl standing) bool { return wl.missing() > 0 })
}

// worseThan says how a change has failed, if it has.
func (s state) worseThan(before state) (failures []string) {
	for i, now := range s.workloads {
		was := before.workloads[i]
		switch {
		case now.isFailedJob && !was.isFailedJob:
			failures = append(failures, now.name+" has failed")
		case now.pending > was.pending:
			failures = append(failures, fmt.Sprintf("%s has %d Pending, and had %d", now.name, now.pending, was.pending))
		case now.missing() > was.missing():
			const text = "%s runs %d of %d pods, and ran %d of %d"
			failures = append(failures, fmt.Sprintf(text, now.name, now.running, now.wanted, was.running, was.wanted))
		case now.isRolledOut && now.outdated+now.missing() > 0:
			failures = append(failures, fmt.Sprintf("the rollout of %s ends with %d outdated, %d missing", now.name, now.outdated, now.missing()))
		case now.surplus > was.surplus:
			failures = append(failures, fmt.Sprintf("%s keeps %d pods too many", now.name, now.surplus))
		}
	}
	return failures
}

func count(pods []*v1.Pod, test func(*v1.Pod) bool) (n int) {
	for _, pod := range pods {
		if test(pod) {
			n++
		}
	}
	return n
}

func imageOf(pod *v1.Pod) string  { return pod.Spec.Containers[0].Image }
func hasStarted(pod *v1.Pod) bool { return pod.Status.Phase == v1.PodRunning }
func isActive(pod *v1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != v1.PodFailed
}
func isReady(pod *v1.Pod) bool { return hasCondition(pod, v1.PodReady, v1.ConditionTrue) }

func hasCondition(pod *v1.Pod, kind v1.PodConditionType, status v1.ConditionStatus) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind && c.Status == status })
}

func hasFailed(j *batchv1.Job) bool {
	return slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget) && c.Status == v1.ConditionTrue
	})
}

func ownerKind(pod *v1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return owner.Kind
	}
	return ""
}
