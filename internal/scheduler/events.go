package scheduler

import (
	"fmt"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/events"
)

func (s *Scheduler) recordFailure(id algorithm.PodID, note string) {
	s.events.Add(&events.Event{About: events.Pod(id), Warning: true, Reason: "FailedScheduling", Action: "Scheduling", Note: note})
}

func (s *Scheduler) recordBinding(id algorithm.PodID, node string, waived []string) {
	s.config.Log.Debug("Bound the pod", "pod", id.String(), "node", node)
	for _, rule := range waived {
		s.metrics.relaxations.WithLabelValues(rule).Inc()
		s.events.Add(events.Waived(id, rule))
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
