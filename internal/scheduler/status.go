package scheduler

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube"
)

const (
	// statusRefresh is how long the counts in a message may be out of date.
	statusRefresh = 5 * time.Minute
	// eventRefresh is half of the time for which an API server keeps events by default.
	eventRefresh     = 30 * time.Minute
	firstStatusRetry = 50 * time.Millisecond
)

// A status says why a pod is not scheduled.
type status struct {
	reason, message string
	withoutCounts   string // the message without its counts of nodes
	since           time.Time
	// recorded is when the last event was written. For the status of an earlier process, it is the earliest possible time.
	recorded time.Time
}

func rejectionStatus(r *algorithm.Rejection) status {
	var withoutCounts strings.Builder
	for _, cause := range r.Causes {
		withoutCounts.WriteString(cause.Text + "\n")
	}
	return status{reason: v1.PodReasonUnschedulable, message: r.Message, withoutCounts: withoutCounts.String()}
}

func errorStatus(err error) status {
	return status{reason: v1.PodReasonSchedulerError, message: err.Error(), withoutCounts: err.Error()}
}

func statusOf(pod *v1.Pod) status {
	c := kube.Unscheduled(pod)
	if c == nil {
		return status{}
	}
	return status{reason: c.Reason, message: c.Message, recorded: c.LastTransitionTime.Time}
}

// report has a status written to the pod, with an event, if it differs from the last one. Otherwise it only
// repeats the event before that expires.
func (s *Scheduler) report(e *entry, st status) {
	now := s.clock.Now()
	reported := &e.reported
	st.since = now
	switch {
	case reported.reason == st.reason && reported.message == st.message:
		reported.withoutCounts = st.withoutCounts // unknown so far, if an earlier process wrote the message
	case reported.reason == st.reason && reported.withoutCounts == st.withoutCounts && st.since.Sub(reported.since) < statusRefresh:
		// Only the counts have changed, which is not worth a write yet.
	default:
		*reported = st
		s.statuses.Add(e.id)
	}
	if now.Sub(reported.recorded) >= eventRefresh {
		reported.recorded = now
		s.recordFailure(e.id, st.message)
	}
	if e.gang != nil && (e.assumed.Node == "" || !s.keepsRoomForGang(e)) { // one failed request is no news for its operator
		s.noteGroupProblem(e.gang.id, *reported)
	}
}

func (e *entry) hasStatusToWrite() bool {
	hasCondition := e.reported.reason != "" && e.state != bound && !e.state.ofOtherScheduler()
	hasNomination := e.state.isUnsent() && e.announcesNode
	return hasCondition || hasNomination
}

// conditionOf returns nil if there is nothing to report.
func (st status) conditionOf(pod *v1.Pod) *v1.PodCondition {
	if st.reason == "" {
		return nil
	}
	marked := &v1.PodCondition{
		Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: st.reason, Message: st.message,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(st.since),
	}
	if old := kube.Unscheduled(pod); old != nil && !old.LastTransitionTime.IsZero() {
		marked.LastTransitionTime = old.LastTransitionTime
	}
	return marked
}

// writeStatus patches the condition and the nomination, and tries again until that works or the pod
// is bound. A patch that comes too late is refused for its resource version.
func (s *Scheduler) writeStatus(ctx context.Context, id algorithm.PodID) {
	s.mu.Lock()
	e := s.entries[id]
	if e == nil || !e.hasStatusToWrite() {
		s.mu.Unlock()
		s.statuses.Forget(id)
		return
	}
	pod, st, nominated := e.pod, e.reported, e.nominated
	if e.announcesNode {
		nominated = e.assumed.Node
	}
	s.mu.Unlock()

	err := call(ctx, func(ctx context.Context) error {
		return s.config.API.SetStatus(ctx, pod, st.conditionOf(pod), nominated)
	})
	if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
		s.statuses.Forget(id)
		return
	}
	if !apierrors.IsConflict(err) {
		s.config.Log.Warn("Could not update the pod's status", "pod", id.String(), "err", err)
	}
	s.statuses.AddRateLimited(id)
}
