package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/berth-scheduler/berth/algorithm"
)

// maxQueuedEvents bounds the events that wait to be written. Beyond it they are
// lost, which is better than slowing down binds.
const maxQueuedEvents = 50_000

// An Event is something to tell a pod's owner.
type Event struct {
	Pod                  algorithm.PodID
	Time                 time.Time
	Warning              bool
	Reason, Action, Note string
}

func (s *Scheduler) recordFailure(id algorithm.PodID, note string) {
	s.record(&Event{Pod: id, Warning: true, Reason: "FailedScheduling", Action: "Scheduling", Note: note})
}

func (s *Scheduler) record(event *Event) {
	event.Time = s.config.Clock.Now()
	select {
	case s.events <- event:
	default:
		s.eventLost(errors.New("too many are waiting to be written"))
	}
}

func (s *Scheduler) writeEvent(ctx context.Context, event *Event) {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.config.API.Record(call, *event); err != nil && ctx.Err() == nil {
		s.eventLost(err)
	}
}

func (s *Scheduler) eventLost(err error) {
	s.eventAlerts.Do(func() { s.config.Log.Warn("Events are being lost", "err", err) })
}
