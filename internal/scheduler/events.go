package scheduler

import (
	"fmt"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/scheduler/decisions"
)

func (s *Scheduler) recordFailure(id algorithm.PodID, note string) {
	s.events.Add(&events.Event{About: events.Pod(id), Warning: true, Reason: "FailedScheduling", Action: "Scheduling", Note: note})
}

func (s *Scheduler) recordBinding(id algorithm.PodID, node string, waived []string, audited []algorithm.Refusal) {
	s.config.Log.Debug("Bound the pod", "pod", id.String(), "node", node)
	for _, rule := range waived {
		s.metrics.relaxations.WithLabelValues(rule).Inc()
		s.events.Add(events.Waived(id, rule))
	}
	for _, refusal := range audited {
		s.metrics.audits.WithLabelValues(refusal.Rule).Inc()
		s.events.Add(events.Audited(id, node, refusal))
	}
	s.events.Add(&events.Event{
		About: events.Pod(id), Reason: "Scheduled", Action: "Binding",
		Note: fmt.Sprintf("Successfully assigned %s to %s", id, node),
	})
}

func (s *Scheduler) recordEviction(victim, by algorithm.PodID, node string) {
	s.config.Log.Info("Preempted a pod", "pod", victim.String(), "node", node, "by", by.String())
	s.events.Add(&events.Event{
		About: events.Pod(victim), Reason: "Preempted", Action: "Preempting",
		Note: fmt.Sprintf("Preempted by pod %s on node %s", by.UID, node),
	})
}

// logDecision skips a rejection that has the same reasons as the pod's last one, since every change in the cluster brings another.
func (s *Scheduler) logDecision(a attempt, j judgement) {
	var reasons string
	if j.Rejection != nil {
		reasons = j.Rejection.Message
		if len(j.Rejection.Causes) > 0 {
			reasons = rejectionStatus(j.Rejection).withoutCounts
		}
	}
	preempts := j.preemption.Node != "" && !j.preemption.Wait
	if j.Rejection != nil && reasons == a.entry.logged && !preempts {
		return
	}
	a.entry.logged = reasons
	d := decisions.New(a.began, a.entry.id, a.profile, j.ranking, j.audited)
	d.Waived = j.Waived
	if j.Rejection != nil {
		d.Message = j.Rejection.Message
	}
	if preempts {
		d.Nominated = j.preemption.Node
		for _, victim := range j.preemption.Victims {
			d.Victims = append(d.Victims, victim.String())
		}
	}
	s.decisions.Add(d)
}
