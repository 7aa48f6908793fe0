package algorithm

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
)

// A job is one call of [Compute]. Outside the cluster's lock it runs as a coroutine,
// so that it can be left for another at any step, and pods that need it can share it.
type job struct {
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
	defer func() {
		if cause := recover(); cause != nil {
			j.finish(outcome{err: fmt.Errorf("panic: %v", cause), steps: steps.taken})
		}
	}()
	value := j.work(&steps)
	switch {
	case steps.limit == 0: // it was abandoned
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

// MaxRounds is how often a pod is judged again after a [Backlog] before it is given up with [ErrUnsettled].
const MaxRounds = 256

// ErrUnsettled is the error of a pod whose computations are outdated each time that they end.
var ErrUnsettled = fmt.Errorf("slow rules were worked out %d times for this pod, and each time there was more to do", MaxRounds)

// A Backlog is the slow work that has to be done, outside the cluster's lock, before
// a pod can be judged. Only one goroutine can use it at a time.
type Backlog struct {
	jobs      []*job
	quickOnly bool
	slow      int64 // the steps that the pod has been charged, as in effort
}

func (b *Backlog) add(j *job) {
	if len(b.jobs) < maxBacklog && !slices.Contains(b.jobs, j) {
		b.jobs = append(b.jobs, j)
	}
}

// Advance does a few milliseconds of the work, and reports whether any is left.
func (b *Backlog) Advance() (more bool) {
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
func (b *Backlog) Abandon() {
	if len(b.jobs) > 0 {
		b.jobs[0].abandon()
	}
	b.jobs = nil
}

// Finish does all the work, unless ctx ends first.
func (b *Backlog) Finish(ctx context.Context) error {
	defer b.Abandon()
	for ctx.Err() == nil {
		if !b.Advance() {
			return nil
		}
	}
	return context.Cause(ctx)
}

type backlogHandlerKey struct{}

// OnBacklog returns a context under which the cluster's methods pass each backlog to
// a function, rather than finish it themselves. They judge the pod again if that
// returns nil, and otherwise return its error.
func OnBacklog(ctx context.Context, handle func(*Backlog) error) context.Context {
	return context.WithValue(ctx, backlogHandlerKey{}, handle)
}

func (b *Backlog) handle(ctx context.Context) error {
	if handle, ok := ctx.Value(backlogHandlerKey{}).(func(*Backlog) error); ok {
		return handle(b)
	}
	return b.Finish(ctx)
}
