// Package scheduler takes pods from a queue, places them and binds them.
//
// Start at [Scheduler.Run] for the live loop, and at the states in entry.go for
// what can happen to a pod on the way. [Simulate] runs the same queue and
// engine in memory.
package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
)

// API is what the loop asks of the API server. Errors are client-go's.
type API interface {
	Bind(ctx context.Context, pod *v1.Pod, node string) error
	// Pod reads the pod that now has this namespace and name, whatever its UID.
	Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error)
	// SetCondition fails if the pod has changed since the version given.
	SetCondition(ctx context.Context, pod *v1.Pod, condition v1.PodCondition) error
	Record(ctx context.Context, event Event) error
}

// Config sets up a [Scheduler]. Every field is required.
type Config struct {
	// Name is the schedulerName of the pods to place.
	Name    string
	Profile *algorithm.Profile
	API     API
	Clock   clock.WithTicker
	Log     *slog.Logger

	InitialBackoff, MaxBackoff time.Duration

	// JudgeAlikeOnce promises that no predicate tells apart pods that differ
	// only as replicas do, so that one's rejection can stand for the others'.
	JudgeAlikeOnce bool
}

// Each kind of call has workers of its own, so that none can starve another.
// Binds have the most, and so get most of the client's rate.
const (
	bindWorkers   = 32
	eventWorkers  = 16
	statusWorkers = 8
	readWorkers   = 8

	callTimeout = 30 * time.Second
)

// A Scheduler is the live loop. Its methods are safe for concurrent use.
type Scheduler struct {
	config  Config
	cluster *algorithm.Cluster
	backoff backoff

	// mu is taken before the cluster's lock, and never held across a call or a judgement.
	mu      sync.Mutex
	entries map[algorithm.PodID]*entry
	queue   queue
	parking parking
	stir    chan struct{} // tells the loop to look at the queue and the parking again

	binds       chan *entry // unbuffered, so that placing cannot run far ahead of binding
	reads       workqueue.TypedDelayingInterface[algorithm.PodID]
	statuses    workqueue.TypedRateLimitingInterface[algorithm.PodID]
	events      chan *Event
	eventAlerts rate.Sometimes
}

// New returns a scheduler with an empty cluster. Feed it, then call
// [Scheduler.Run], which also releases what New started.
func New(config Config) *Scheduler {
	return &Scheduler{
		config:  config,
		cluster: algorithm.NewCluster(config.Clock),
		backoff: newBackoff(config.Clock, config.InitialBackoff, config.MaxBackoff),
		entries: map[algorithm.PodID]*entry{},
		parking: parking{entries: map[*entry]struct{}{}, rejections: map[likeness]*algorithm.Rejection{}},
		stir:    make(chan struct{}, 1),
		binds:   make(chan *entry),
		reads:   workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[algorithm.PodID]{Clock: config.Clock}),
		statuses: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[algorithm.PodID](firstStatusRetry, config.MaxBackoff),
			workqueue.TypedRateLimitingQueueConfig[algorithm.PodID]{Clock: config.Clock}),
		events:      make(chan *Event, maxQueuedEvents),
		eventAlerts: rate.Sometimes{Interval: time.Minute},
	}
}

// Run schedules until ctx ends, and returns once its workers have stopped.
func (s *Scheduler) Run(ctx context.Context) {
	var workers sync.WaitGroup
	start := func(n int, work func()) {
		for range n {
			workers.Go(work)
		}
	}
	start(bindWorkers, func() { serveChannel(ctx, s.binds, s.bind) })
	start(eventWorkers, func() { serveChannel(ctx, s.events, s.writeEvent) })
	start(statusWorkers, func() { serveQueue(ctx, s.statuses, s.writeStatus) })
	start(readWorkers, func() { serveQueue(ctx, s.reads, s.reread) })
	start(1, func() { s.backoff.collect(ctx) })

	for ctx.Err() == nil {
		if a, ok := s.next(ctx); ok {
			s.attempt(ctx, a)
		}
	}
	s.reads.ShutDown()
	s.statuses.ShutDown()
	workers.Wait()
}

func serveChannel[T any](ctx context.Context, jobs <-chan T, do func(context.Context, T)) {
	for {
		select {
		case job := <-jobs:
			do(ctx, job)
		case <-ctx.Done():
			return
		}
	}
}

func serveQueue(ctx context.Context, jobs workqueue.TypedInterface[algorithm.PodID], do func(context.Context, algorithm.PodID)) {
	for {
		id, shutDown := jobs.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		do(ctx, id)
		jobs.Done(id)
	}
}

func (s *Scheduler) stirLoop() {
	select {
	case s.stir <- struct{}{}:
	default:
	}
}
