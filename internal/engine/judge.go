package engine

import (
	"context"
	"errors"
	"fmt"
)

// maxRounds is how often a pod is judged again after a [SlowWork] before it is given up.
const maxRounds = 256

var errUnsettled = fmt.Errorf("slow rules were worked out %d times for this pod, and each time there was more to do", maxRounds)

// judge runs an attempt under the cluster's lock. If that leaves slow work to do, it
// has the work done outside the lock and runs the attempt again, on the cluster as it
// then is. So an attempt must overwrite whatever an earlier pass of it has stored.
func (c *Cluster) judge(ctx context.Context, attempt func(*View)) error {
	handler := backlogHandlerOf(ctx)
	var round int
	var next effort
	if last := handler.last; last != nil {
		round, next.pinned = last.round, last.pinned
	}
	for {
		v := &View{cluster: c, effort: next}
		c.pass(v, attempt)
		next.pinned = v.effort.pinned
		switch backlog := v.effort.backlog; {
		case errors.Is(v.err, ErrTooManySteps):
			return v.err
		case v.effort.overdrawn:
			next.quickOnly = true
		case backlog == nil:
			return v.err
		case round == maxRounds:
			return errUnsettled
		default:
			round++
			backlog.slow, backlog.round, backlog.pinned = v.effort.slow, round, next.pinned
			if err := handler.handle(backlog); err != nil {
				return err
			}
		}
	}
}

// pass runs an attempt once, and rolls back whatever that has changed. A panic becomes an error.
func (c *Cluster) pass(v *View, attempt func(*View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempts++
	if c.attempts%attemptsPerSweep == 0 {
		c.dropIdle()
	}
	defer c.endView()
	defer c.rollback(c.begin())
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		fault := newPanicError(cause)
		if v.rule != nil && !fault.inEngine {
			v.Fail(fault)
		} else if v.err == nil {
			v.err = fmt.Errorf("berth's engine: %w", fault)
		}
	}()
	v.now = c.clock.Now()
	attempt(v)
}

// Inspect lets a function that is no rule read the cluster, under its lock.
func (c *Cluster) Inspect(at func(*View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.endView()
	at(&View{cluster: c, now: c.clock.Now()})
}

func (c *Cluster) endView() {
	c.scratch.rewind(scratchMark{})
	c.readers.current = nil
}

// isVoid reports whether the pass has failed or will be repeated, so that it need not go on.
func (v *View) isVoid() bool { return v.err != nil || v.effort.backlog != nil || v.effort.overdrawn }

// keepsAnswers reports whether what the rules have said so far can be kept for other pods.
func (v *View) keepsAnswers() bool { return v.err == nil && v.effort.provisional == 0 }

// askOptionally is for asking more about a node that is refused already. Until done is
// called, running out of steps gives an error to the rule, and changes no other answer.
func (v *View) askOptionally() (done func()) {
	v.effort.optional = true
	return func() { v.effort.optional = false }
}
