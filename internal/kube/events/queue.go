package events

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
)

const (
	// maxQueued bounds the events that wait to be written. Beyond it they are
	// lost, which is better than slowing down binds.
	maxQueued    = 50_000
	writeTimeout = 30 * time.Second
)

// A Recorder is a [Writer], or what stands in for one.
type Recorder interface {
	Record(context.Context, Event) error
}

// A Queue takes events without waiting. It is safe for concurrent use.
type Queue struct {
	to      Recorder
	clock   clock.PassiveClock
	log     *slog.Logger
	waiting chan *Event
	alerts  rate.Sometimes
}

// NewQueue returns a queue that writes nothing before [Queue.Serve].
func NewQueue(to Recorder, clock clock.PassiveClock, log *slog.Logger) *Queue {
	return &Queue{to: to, clock: clock, log: log, waiting: make(chan *Event, maxQueued), alerts: rate.Sometimes{Interval: time.Minute}}
}

// Add stamps the event with the present time, and queues it. If the queue is full, the event is lost.
func (q *Queue) Add(event *Event) {
	event.Time = q.clock.Now()
	select {
	case q.waiting <- event:
	default:
		q.lost(errors.New("too many are waiting to be written"))
	}
}

// Len returns the number of events that are waiting.
func (q *Queue) Len() int { return len(q.waiting) }

// Serve writes one event at a time until open ends. A write under way ends with work.
func (q *Queue) Serve(open, work context.Context) {
	for open.Err() == nil {
		q.ServeOne(open, work)
	}
}

// ServeOne is [Queue.Serve] for a single event.
func (q *Queue) ServeOne(open, work context.Context) {
	select {
	case event := <-q.waiting:
		q.write(work, event)
	case <-open.Done():
	}
}

// Flush writes until no event is waiting, or ctx ends.
func (q *Queue) Flush(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case event := <-q.waiting:
			q.write(ctx, event)
		default:
			return
		}
	}
}

func (q *Queue) write(ctx context.Context, event *Event) {
	call, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := q.to.Record(call, *event); err != nil && ctx.Err() == nil {
		q.lost(err)
	}
}

func (q *Queue) lost(err error) {
	q.alerts.Do(func() { q.log.Warn("Events are being lost", "err", err) })
}
