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
	if err := call(ctx, func(ctx context.Context) error { return s.config.API.Record(ctx, *event) }); err != nil && ctx.Err() == nil {
		s.eventLost(err)
	}
}

func (s *Scheduler) flushEvents(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case event := <-s.events:
			s.writeEvent(ctx, event)
		default:
			return
		}
	}
}

func (s *Scheduler) eventLost(err error) {
	s.eventAlerts.Do(func() { s.config.Log.Warn("Events are being lost", "err", err) })
}
