package engine

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
)

// A job is one call of [Compute]. Outside the cluster's lock it runs as a coroutine,
// so that it can be left for another at any step, and pods that need it can share it.
type job struct {
	key     any
	outcome atomic.Pointer[outcome] // nil until it has ended
	slow    atomic.Bool             // it is known to take more than QuickSteps

	mu     sync.Mutex // guards the rest, once the job is in a backlog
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
	j.work = nil // which may hold on to much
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

// abandon frees a job that is under way. Whoever still needs it starts it afresh.
func (j *job) abandon() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stop != nil {
		j.stop()
		j.resume, j.stop = nil, nil
	}
}

// maxBacklog bounds the memory of a pod that waits for its computations. It finds the rest when it is judged again.
const maxBacklog = 1024

// A SlowWork is the slow work that has to be done, outside the cluster's lock, before
// a pod can be judged. Only one goroutine can use it at a time.
type SlowWork struct {
	jobs      []*job
	quickOnly bool
	slow      int64 // the steps that the pod has been charged, as in effort

	// What the pod's next pass takes over.
	round  int
	pinned map[any]*job
}

// isFull takes nil for an empty backlog.
func (b *SlowWork) isFull() bool { return b != nil && len(b.jobs) >= maxBacklog }

// Advance does a few milliseconds of the work, and reports whether any is left.
func (b *SlowWork) Advance() (more bool) {
	for steps := int64(0); len(b.jobs) > 0 && steps < QuickSteps; {
		j := b.jobs[0]
		j.advance()
		out := j.outcome.Load()
		switch {
		case out == nil && !b.quickOnly:
			return true
		case out == nil:
			j.abandon()
			steps += QuickSteps
		default:
			steps += out.steps
		}
		b.jobs = b.jobs[1:]
		if j.slow.Load() && !b.quickOnly {
			b.slow += out.steps
			if b.slow > attemptSteps {
				b.jobs = nil
			}
		}
	}
	return len(b.jobs) > 0
}

// Abandon frees a backlog that will not be advanced to its end.
func (b *SlowWork) Abandon() {
	if len(b.jobs) > 0 {
		b.jobs[0].abandon()
	}
	b.jobs = nil
}

// Finish does all the work, unless ctx ends first.
func (b *SlowWork) Finish(ctx context.Context) error {
	defer b.Abandon()
	for ctx.Err() == nil {
		if !b.Advance() {
			return nil
		}
	}
	return context.Cause(ctx)
}

// A backlogHandler is what [OnSlowWork] keeps in a context.
type backlogHandler struct {
	last   *SlowWork
	handle func(*SlowWork) error
}

type backlogHandlerKey struct{}

// OnSlowWork returns a context under which the cluster's methods pass each backlog to
// a function, rather than finish it themselves. They judge the pod again if that
// returns nil, and otherwise return its error. A caller that works the backlog off
// later gives it as last for the pod's next attempt, which then has its results; otherwise last is nil.
func OnSlowWork(ctx context.Context, last *SlowWork, handle func(*SlowWork) error) context.Context {
	return context.WithValue(ctx, backlogHandlerKey{}, backlogHandler{last, handle})
}

func backlogHandlerOf(ctx context.Context) backlogHandler {
	if handler, ok := ctx.Value(backlogHandlerKey{}).(backlogHandler); ok {
		return handler
	}
	return backlogHandler{handle: func(b *SlowWork) error { return b.Finish(ctx) }}
}
