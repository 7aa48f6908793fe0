package inventory

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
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

// WaitUntil moves the clock on to a time, unless that has passed. Metrics would keep coming meanwhile,
// so their windows are stretched: they get no older, and the pods that did not show in them still do not.
func (inv *Inventory) WaitUntil(t time.Time) {
	wait := max(0, -inv.clock.Since(t))
	inv.clock.offset += wait
	stretch := func(end *metav1.Time, window *metav1.Duration) {
		end.Time, window.Duration = end.Add(wait), window.Duration+wait
	}
	for _, figures := range List[*metricsv1.NodeMetrics](inv, "") {
		figures = new(*figures)
		stretch(&figures.Timestamp, &figures.Window)
		inv.Set(figures)
	}
	for _, figures := range List[*metricsv1.PodMetrics](inv, "") {
		figures = new(*figures)
		stretch(&figures.Timestamp, &figures.Window)
		inv.Set(figures)
	}
}

// A StoppedClock always gives the same time.
type StoppedClock time.Time

// Now implements [clock.PassiveClock].
func (c StoppedClock) Now() time.Time { return time.Time(c) }

// Since implements [clock.PassiveClock].
func (c StoppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
