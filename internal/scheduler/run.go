package scheduler

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Each kind of call has workers of its own, so that none can starve another.
// Binds have the most, and so get most of the client's rate.
const (
	bindWorkers   = 32
	eventWorkers  = 16
	statusWorkers = 8
	readWorkers   = 8
	claimWriters  = 32
	// steadyEventWorkers are those that go on while claims are waiting to be written.
	steadyEventWorkers = 4

	callTimeout = 30 * time.Second
	// drainLimit is how long the writes under way get when the loop is stopped.
	drainLimit = 10 * time.Second
)

// A run is the loop's lifetime. It ends in two steps.
type run struct {
	open  context.Context // ends when no more work is to be started
	work  context.Context // ends when the work under way is to be cut off
	tasks sync.WaitGroup  // every goroutine except those that write events
}

// Run schedules until ctx ends, and then lets the writes under way finish. If term, which is the time as leader,
// ends, everything stops at once. Run reports whether it knows the outcome of every write that could still place
// a pod.
func (s *Scheduler) Run(ctx, term context.Context) (settled bool) {
	work, cutOff := context.WithCancel(term)
	defer cutOff()
	open, stop := context.WithCancel(work)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	r := &run{open: open, work: work}
	s.run = r
	s.takeOverGangs()

	var writers sync.WaitGroup
	start := func(group *sync.WaitGroup, n int, worker func()) {
		for range n {
			group.Go(worker)
		}
	}
	start(&r.tasks, bindWorkers, func() { serveChannel(open, s.binds, func(e *entry) { s.bind(work, e) }) })
	start(&r.tasks, bindWorkers, func() { serveChannel(open, s.extenderBinds, func(e *entry) { s.bind(work, e) }) })
	start(&r.tasks, statusWorkers, func() { serveQueue(open, s.statuses, s.writeStatus) })
	start(&r.tasks, statusWorkers, func() { serveQueue(open, s.groupStatuses, s.writeGroupStatus) })
	start(&r.tasks, readWorkers, func() { serveQueue(open, s.reads, s.reread) })
	start(&r.tasks, 1, func() { s.serveSlowQueue(open) })
	start(&r.tasks, 1, func() { s.backoff.collect(open) })
	start(&writers, 1, func() { s.decisions.Run(open) })
	start(&writers, steadyEventWorkers, func() { s.events.Serve(open, work) })
	start(&writers, eventWorkers-steadyEventWorkers, func() { s.serveEventsAfterClaims(r) })

	for open.Err() == nil && ctx.Err() == nil {
		a, ok := s.next(open)
		if a.extenderAttempt != nil {
			r.tasks.Go(func() { s.runExtenderAttempt(a) })
		} else if ok {
			s.decide(a)()
		}
	}
	stop()
	defer time.AfterFunc(drainLimit, cutOff).Stop()
	s.Close()
	r.tasks.Wait()
	settled = work.Err() == nil && !s.hasDoubts()
	start(&writers, eventWorkers, func() { s.events.Flush(work) })
	writers.Wait()
	return settled
}

// serveEventsAfterClaims writes each event only once the claims that were waiting have been sent.
func (s *Scheduler) serveEventsAfterClaims(r *run) {
	for r.open.Err() == nil {
		if done, ok := s.awaitWriteSlot(r.open); ok {
			done()
			s.events.ServeOne(r.open, r.work)
		}
	}
}

// Close releases what [New] started. [Scheduler.Run] calls it.
func (s *Scheduler) Close() {
	s.reads.ShutDown()
	s.statuses.ShutDown()
	s.groupStatuses.ShutDown()
}

func (s *Scheduler) hasDoubts() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if e.assumed.HasHadDoubt() && e.state != bound && !e.state.ofOtherScheduler() {
			return true
		}
	}
	return s.unsettledWrites > 0
}

// pause reports whether the time has passed before ctx ended.
func (s *Scheduler) pause(ctx context.Context, d time.Duration) bool {
	timer := s.config.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
		return true
	case <-ctx.Done():
		return false
	}
}

// call bounds the time of a request.
func call(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return request(ctx)
}

func serveChannel[T any](ctx context.Context, jobs <-chan T, do func(T)) {
	for ctx.Err() == nil {
		select {
		case job := <-jobs:
			do(job)
		case <-ctx.Done():
		}
	}
}

func serveQueue[ID comparable](ctx context.Context, jobs workqueue.TypedInterface[ID], do func(context.Context, ID)) {
	for {
		id, shutDown := jobs.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		do(ctx, id)
		jobs.Done(id)
	}
}
