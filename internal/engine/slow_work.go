package engine

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
)

// A job is one call of [Compute]. Outside the cluster's lock it runs as a coroutine, so that it can pause
// while other jobs run, and so that all the pods that need it can share it.
type job struct {
	key     any
	outcome atomic.Pointer[outcome] // nil until it has ended
	slow    atomic.Bool             // it is known to take more than QuickSteps

	mu     sync.Mutex // guards the fields below, once the job is part of a SlowWork
	work   func(*Steps) any
	resume func() (struct{}, bool) // nil unless it is under way
	stop   func()
}

type outcome struct {
	value any
	err   error
	steps int64
}

func (j *job) finish(out outcome) {
	j.slow.Store(out.steps > QuickSteps)
	j.outcome.Store(&out)
	j.work = nil // the closure may keep a lot of memory alive
}

// advance runs the job until it ends or pauses.
func (j *job) advance() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.outcome.Load() != nil {
		return
	}
	if j.resume == nil {
		j.resume, j.stop = iter.Pull(j.run)
	}
	if _, paused := j.resume(); paused {
		j.slow.Store(true)
	} else {
		j.resume, j.stop = nil, nil
	}
}

func (j *job) run(yield func(struct{}) bool) {
	steps := Steps{limit: computationSteps, pause: func() bool { return yield(struct{}{}) }}
	var value any
	err := catch(func() error {
		value = j.work(&steps)
		return nil
	})
	switch {
	case err != nil:
		j.finish(outcome{err: err, steps: steps.taken})
	case steps.abandoned:
	case steps.exhausted():
		j.finish(outcome{err: ErrTooManySteps, steps: computationSteps})
	default:
		j.finish(outcome{value: value, steps: steps.taken})
	}
}

// abandon stops a job that is under way, and frees its coroutine. A pod that still needs it starts it again.
func (j *job) abandon() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stop != nil {
		j.stop()
		j.resume, j.stop = nil, nil
	}
}

// maxSlowJobs limits the jobs, and so the memory, of one [SlowWork]. Any further jobs are found when the pod is judged again.
const maxSlowJobs = 1024

// SlowWork is the calls of [Compute] that must be finished, outside the cluster's lock, before a pod can be
// judged. Only one goroutine can use it at a time.
type SlowWork struct {
	jobs      []*job
	quickOnly bool
	slow      int64 // the steps that the pod has used so far, as in stepBudget

	// These are handed on to the pod's next pass.
	round  int
	pinned map[any]*job
}

// isFull reports whether there is no room for another job. A nil SlowWork is empty.
func (w *SlowWork) isFull() bool { return w != nil && len(w.jobs) >= maxSlowJobs }

// Advance does a few milliseconds of the work, and reports whether any is left.
func (w *SlowWork) Advance() (more bool) {
	for steps := int64(0); len(w.jobs) > 0 && steps < QuickSteps; {
		j := w.jobs[0]
		j.advance()
		out := j.outcome.Load()
		switch {
		case out == nil && !w.quickOnly:
			return true
		case out == nil:
			j.abandon()
			steps += QuickSteps
		default:
			steps += out.steps
		}
		w.jobs = w.jobs[1:]
		if j.slow.Load() && !w.quickOnly {
			w.slow += out.steps
			if w.slow > attemptSteps {
				w.jobs = nil
			}
		}
	}
	return len(w.jobs) > 0
}

// Abandon frees work that will not be advanced to its end.
func (w *SlowWork) Abandon() {
	if len(w.jobs) > 0 {
		w.jobs[0].abandon()
	}
	w.jobs = nil
}

// Finish does all the work, unless ctx ends first.
func (w *SlowWork) Finish(ctx context.Context) error {
	defer w.Abandon()
	for ctx.Err() == nil {
		if !w.Advance() {
			return nil
		}
	}
	return context.Cause(ctx)
}

// A slowWorkHandler is what [OnSlowWork] keeps in a context.
type slowWorkHandler struct {
	last   *SlowWork
	handle func(*SlowWork) error
}

type slowWorkHandlerKey struct{}

// OnSlowWork returns a context under which the cluster's methods pass their [SlowWork] to handle, instead of
// finishing it themselves. If handle returns nil they judge the pod again, and otherwise they return its error.
//
// A caller that finishes the work later passes it as last for the pod's next attempt, which then uses its
// results. Otherwise last is nil.
func OnSlowWork(ctx context.Context, last *SlowWork, handle func(*SlowWork) error) context.Context {
	return context.WithValue(ctx, slowWorkHandlerKey{}, slowWorkHandler{last, handle})
}

func slowWorkHandlerOf(ctx context.Context) slowWorkHandler {
	if handler, ok := ctx.Value(slowWorkHandlerKey{}).(slowWorkHandler); ok {
		return handler
	}
	return slowWorkHandler{handle: func(w *SlowWork) error { return w.Finish(ctx) }}
}
