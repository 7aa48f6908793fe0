package inventory

import (
	"time"

	"k8s.io/utils/clock"
)

// An offsetClock runs ahead of another clock by the time that a simulation has skipped.
type offsetClock struct {
	base   clock.PassiveClock
	offset time.Duration
}

func (c *offsetClock) Now() time.Time                  { return c.base.Now().Add(c.offset) }
func (c *offsetClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Clock returns the clock that the cluster's rules read.
func (inv *Inventory) Clock() clock.PassiveClock { return inv.clock }

// WaitUntil moves the clock on to a time, unless that has passed.
func (inv *Inventory) WaitUntil(t time.Time) { inv.clock.offset += max(0, -inv.clock.Since(t)) }

// A StoppedClock always gives the same time.
type StoppedClock time.Time

// Now implements [clock.PassiveClock].
func (c StoppedClock) Now() time.Time { return time.Time(c) }

// Since implements [clock.PassiveClock].
func (c StoppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
