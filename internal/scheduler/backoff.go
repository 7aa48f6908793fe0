package scheduler

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
)

// backoff doubles each pod's wait with every error, up to a maximum. A pod that
// has had none for twice the maximum starts afresh.
type backoff struct {
	waits   *flowcontrol.Backoff
	clock   clock.WithTicker
	maximum time.Duration
}

func newBackoff(clock clock.WithTicker, initial, maximum time.Duration) backoff {
	waits := flowcontrol.NewBackOff(initial, maximum)
	waits.Clock = clock
	waits.HasExpiredFunc = func(now, last time.Time, maximum time.Duration) bool { return now.Sub(last) >= 2*maximum }
	return backoff{waits, clock, maximum}
}

func backoffKey(id algorithm.PodID) string { return id.String() + "/" + string(id.UID) }

// next counts an error, and returns how long to wait.
func (b backoff) next(id algorithm.PodID) time.Duration {
	key := backoffKey(id)
	b.waits.Next(key, b.clock.Now())
	return b.waits.Get(key)
}

func (b backoff) forget(id algorithm.PodID) { b.waits.DeleteEntry(backoffKey(id)) }

// collect frees idle entries until ctx ends.
func (b backoff) collect(ctx context.Context) {
	ticker := b.clock.NewTicker(b.maximum)
	defer ticker.Stop()
	serveChannel(ctx, ticker.C(), func(time.Time) { b.waits.GC() })
}

// retries returns the waits between the repeats of one request.
func (s *Scheduler) retries() *wait.Backoff {
	return doubling(s.config.InitialBackoff, s.config.MaxBackoff)
}

// newPolls returns the waits between checks for something that a watch is about to deliver.
func newPolls() *wait.Backoff { return doubling(5*time.Millisecond, time.Second) }

func doubling(first, longest time.Duration) *wait.Backoff {
	return &wait.Backoff{Duration: first, Cap: longest, Factor: 2, Steps: math.MaxInt}
}
