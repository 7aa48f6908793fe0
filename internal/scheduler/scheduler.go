// Package scheduler takes pods from a queue, places them and binds them.
//
// Start at step.go, which has the one step that every pod goes through, and at the states in
// entry.go. A [Scheduler] runs that step against an API server, and [Offline] runs it for plans.
package scheduler

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/events"
)

// API is what the loop asks of the API server. Errors are client-go's.
type API interface {
	// Bind takes the profile that placed the pod, one of whose extenders may be its binder.
	Bind(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, node string) error
	// Pod reads the pod that now has this namespace and name, whatever its UID.
	Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error)
	// SetStatus fails if the pod has changed since the version given. The condition may be nil.
	SetStatus(ctx context.Context, pod *v1.Pod, condition *v1.PodCondition, nominatedNode string) error
	events.Recorder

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

// Config sets up a [Scheduler]. Every field but Metrics and Seed is required.
type Config struct {
	Profiles Profiles
	Cluster  *engine.Cluster
	API      API
	Clock    clock.WithTicker
	Log      *slog.Logger
	Metrics  prometheus.Registerer
	// Seed gives each attempt the seed that decides its ties. The default is random.
	Seed func() uint64

	InitialBackoff, MaxBackoff time.Duration
	// BindTimeout is how long a pod's volumes and devices get to be made ready.
	BindTimeout time.Duration
}

// Profiles are by schedulerName. Pods that name none of them are left alone.
type Profiles map[string]*algorithm.Profile

// A Scheduler is the live loop. Its methods are safe for concurrent use.
type Scheduler struct {
	config    Config
	profiles  atomic.Pointer[Profiles]
	contested atomic.Pointer[algorithm.Profile] // what other schedulers' Bindings are judged by
	backoff   backoff
	metrics   *instruments
	run       *run // set by Run, before it starts any goroutine

	// placing makes one step of judging a pod and taking its room. It is taken before mu, and never held across a call.
	placing sync.Mutex

	// mu is taken before the cluster's lock, and never held across a call or a judgement.
	mu sync.Mutex
	core
	lane            lane
	lines           map[string]*line                                   // by the names of their extenders
	allocations     map[types.NamespacedName]*resourcev1.ResourceClaim // other schedulers', from being admitted until being seen
	evictions       evictions
	unsettledWrites int // of preparations

	binds         chan *entry   // unbuffered, so that placing cannot run far ahead of binding
	extenderBinds chan *entry   // the same, for the pods that an extender binds
	claimWrites   chan struct{} // has an element for each that is under way
	reads         workqueue.TypedDelayingInterface[algorithm.PodID]
	statuses      workqueue.TypedRateLimitingInterface[algorithm.PodID]
	events        *events.Queue
}

// New returns a scheduler with no pods. Feed it, then call [Scheduler.Run] or
// [Scheduler.Close].
func New(config Config) *Scheduler {
	if config.Seed == nil {
		config.Seed = rand.Uint64
	}
	s := &Scheduler{
		config:        config,
		metrics:       newInstruments(config.Metrics, config.Cluster),
		backoff:       newBackoff(config.Clock, config.InitialBackoff, config.MaxBackoff),
		evictions:     evictions{ended: make(chan struct{}, 1)},
		lane:          lane{stir: make(chan struct{}, 1)},
		binds:         make(chan *entry),
		extenderBinds: make(chan *entry),
		lines:         map[string]*line{},
		allocations:   map[types.NamespacedName]*resourcev1.ResourceClaim{},
		claimWrites:   make(chan struct{}, claimWriters),
		reads:         workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[algorithm.PodID]{Clock: config.Clock}),
		statuses: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[algorithm.PodID](firstStatusRetry, config.MaxBackoff),
			workqueue.TypedRateLimitingQueueConfig[algorithm.PodID]{Clock: config.Clock}),
		events: events.NewQueue(config.API, config.Clock, config.Log),
	}
	s.core = newCore(config.Cluster, config.Clock, background{s})
	s.profiles.Store(&config.Profiles)
	s.contested.Store(contested(config.Profiles))
	return s
}

// SetProfiles replaces the profiles by others of the same names, and has the parked
// pods judged again. A pod that is being judged or bound keeps to the old ones.
func (s *Scheduler) SetProfiles(profiles Profiles) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.profiles.Store(&profiles)
	s.contested.Store(contested(profiles))
	s.noteChange()
}

func (s *Scheduler) profileOf(pod *v1.Pod) *algorithm.Profile {
	return (*s.profiles.Load())[pod.Spec.SchedulerName]
}

// nudge leaves word in a channel that has room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
