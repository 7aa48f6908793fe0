// Package scheduler takes pods from a queue, places them and binds them.
//
// Start at [Scheduler.Run] for the live loop, and at the states in entry.go for
// what can happen to a pod on the way. A [Simulation] runs the same queue and
// engine in memory.
package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
)

// API is what the loop asks of the API server. Errors are client-go's.
type API interface {
	Bind(ctx context.Context, pod *v1.Pod, node string) error
	// Pod reads the pod that now has this namespace and name, whatever its UID.
	Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error)
	// SetStatus fails if the pod has changed since the version given.
	SetStatus(ctx context.Context, pod *v1.Pod, condition v1.PodCondition, nominatedNode string) error
	Record(ctx context.Context, event Event) error

	// Evict marks a victim as preempted, and deletes it. To it, a namesake is not found.
	Evict(ctx context.Context, pod algorithm.PodID) error

	// Write stores a placement's reserved objects, and has the cluster refresh them.
	// It can be repeated. Reread only has them refreshed. Unreserve undoes what can be undone.
	Write(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error
	Reread(ctx context.Context, reserved []metav1.Object) error
	Unreserve(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error
	// Reset stores a rejection's resets.
	Reset(ctx context.Context, resets []metav1.Object) error
}

// Config sets up a [Scheduler]. Every field but Metrics is required.
type Config struct {
	// Name is the schedulerName of the pods to place.
	Name    string
	Profile *algorithm.Profile
	Cluster *algorithm.Cluster
	API     API
	Clock   clock.WithTicker
	Log     *slog.Logger
	Metrics prometheus.Registerer

	InitialBackoff, MaxBackoff time.Duration
	DisablePreemption          bool

	// JudgeAlikeOnce promises that no predicate tells apart pods that differ
	// only as replicas do, so that one's rejection can stand for the others'.
	JudgeAlikeOnce bool
}

// A Scheduler is the live loop. Its methods are safe for concurrent use.
type Scheduler struct {
	config  Config
	cluster *algorithm.Cluster
	backoff backoff
	metrics *instruments

	// mu is taken before the cluster's lock, and never held across a call or a judgement.
	mu              sync.Mutex
	entries         map[algorithm.PodID]*entry
	queue           queue
	parking         parking
	unsettledWrites int           // of preparations
	stir            chan struct{} // tells the loop to look at the queue and the parking again

	binds       chan *entry // unbuffered, so that placing cannot run far ahead of binding
	reads       workqueue.TypedDelayingInterface[algorithm.PodID]
	statuses    workqueue.TypedRateLimitingInterface[algorithm.PodID]
	events      chan *Event
	eventAlerts rate.Sometimes
}

// New returns a scheduler with no pods. Feed it, then call [Scheduler.Run] or
// [Scheduler.Close].
func New(config Config) *Scheduler {
	return &Scheduler{
		config:  config,
		cluster: config.Cluster,
		metrics: newInstruments(config.Metrics, config.Name, config.Cluster),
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

func (s *Scheduler) stirLoop() {
	select {
	case s.stir <- struct{}{}:
	default:
	}
}
