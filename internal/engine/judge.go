package engine

import (
	"context"
	"errors"
	"fmt"
)

// maxRounds is how often a pod is judged again after a [SlowWork] before it is given up.
const maxRounds = 256

var errUnsettled = fmt.Errorf("slow rules were worked out %d times for this pod, and each time there was more to do", maxRounds)

// judge runs an attempt under the cluster's lock. Each run is called a pass. If a pass leaves slow work to do,
// judge has that done outside the lock and starts another pass, on the cluster as it is by then. So the
// attempt must overwrite whatever its earlier passes have stored.
func (c *Cluster) judge(ctx context.Context, attempt func(*View)) error {
	handler := slowWorkHandlerOf(ctx)
	var round int
	var next stepBudget
	if last := handler.last; last != nil {
		round, next.pinned = last.round, last.pinned
	}
	for {
		v := &View{cluster: c, stepBudget: next}
		c.pass(v, attempt)
		next.pinned = v.stepBudget.pinned
		slowWork := v.stepBudget.slowWork
		switch {
		case errors.Is(v.err, ErrTooManySteps):
			return v.err
		case v.stepBudget.overdrawn:
			next.quickOnly = true
		case slowWork == nil:
			return v.err
		case round == maxRounds:
			return errUnsettled
		default:
			round++
			slowWork.slow, slowWork.round, slowWork.pinned = v.stepBudget.slow, round, next.pinned
			if err := handler.handle(slowWork); err != nil {
				return err
			}
		}
	}
}

// pass runs an attempt once, and rolls back whatever that has changed. A panic becomes an error.
// [onlyEngineIsRunning] looks for this method on the stack by its name.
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
	v.now = c.readClock()
	attempt(v)
}

// Inspect calls a function with a [View] of the cluster, under its lock. It is for code that is not a rule.
func (c *Cluster) Inspect(at func(*View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.endView()
	at(&View{cluster: c, now: c.readClock(), rule: new(string), quiet: true})
}

// InspectSlowly is [Cluster.Inspect] for code that calls [Compute]. It calls the function again after any slow work.
func (c *Cluster) InspectSlowly(ctx context.Context, at func(*View)) error {
	return c.judge(ctx, func(v *View) {
		v.rule, v.quiet = new(string), true
		at(v)
	})
}

func (c *Cluster) endView() {
	c.scratch.rewind(scratchMark{})
	c.readers.current = nil
}

// isDiscarded reports whether the pass has failed or will be repeated, so that its result will not be used.
func (v *View) isDiscarded() bool {
	return v.err != nil || v.stepBudget.slowWork != nil || v.stepBudget.overdrawn
}

// canCache reports whether the rules' results so far can be cached for other pods.
func (v *View) canCache() bool { return v.err == nil && v.stepBudget.provisional == 0 }

// askOptionally is for running more rules on a node that is refused already. Until done is called, a rule that
// runs out of steps gets an error, but the results for other nodes are not affected.
func (v *View) askOptionally() (done func()) {
	v.stepBudget.optional = true
	return func() { v.stepBudget.optional = false }
}
