// Package scheduler takes pods from a queue, places them and binds them.
//
// Start at step.go, which has the one step that every pod goes through, and at the states in
// entry.go. A [Scheduler] runs that step against an API server, and [Offline] runs it for plans.
package scheduler

import (
	"context"
	"io"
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
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/scheduler/decisions"
)

// API is what the loop asks of the API server. Errors are client-go's.
type API interface {
	// Bind takes the profile that placed the pod, one of whose extenders may be its binder.
	Bind(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, node string) error
	// Pod reads the pod that now has this namespace and name, whatever its UID.
	Pod(ctx context.Context, pod algorithm.PodID) (*v1.Pod, error)
	// SetStatus fails if the pod has changed since the version given. The condition may be nil.
	SetStatus(ctx context.Context, pod *v1.Pod, condition *v1.PodCondition, nominatedNode string) error
	// SetGroupStatus takes the PodGroup as the cluster has it.
	SetGroupStatus(ctx context.Context, group metav1.Object, status gang.Status) error
	events.Recorder

	// Evict marks a victim as preempted, and deletes it. If another pod has taken its name, the error is NotFound.
	Evict(ctx context.Context, pod algorithm.PodID) error

	// Write stores the claims and volumes that a placement has reserved, and passes the
	// server's replies to the cluster. It is safe to repeat.
	Write(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error
	// Reread reads those objects, and passes them to the cluster.
	Reread(ctx context.Context, reserved []metav1.Object) error
	// Unreserve undoes as much of a Write as can be undone.
	Unreserve(ctx context.Context, pod *v1.Pod, reserved []metav1.Object) error
	// Reset deallocates the claims that keep a rejected pod from fitting: see [algorithm.Rejection].
	Reset(ctx context.Context, resets []metav1.Object) error
}

// Config sets up a [Scheduler]. Every field but Metrics, DecisionLog and Seed is required.
type Config struct {
	Profiles    Profiles
	Cluster     *engine.Cluster
	API         API
	Clock       clock.WithTicker
	Log         *slog.Logger
	Metrics     prometheus.Registerer
	DecisionLog io.Writer
	// Seed gives each attempt the seed that decides its ties. The default is random.
	Seed func() uint64

	InitialBackoff, MaxBackoff time.Duration
	// BindTimeout is how long a pod's volumes and devices get to be made ready.
	BindTimeout time.Duration
}

// Profiles has the rules for each schedulerName. Pods that name none of them are left alone.
type Profiles map[string]*algorithm.Profile

// A Scheduler is the live loop. Its methods are safe for concurrent use.
type Scheduler struct {
	config    Config
	profiles  atomic.Pointer[Profiles]
	contested atomic.Pointer[algorithm.Profile] // what other schedulers' Bindings are judged by
	backoff   backoff
	metrics   *schedulerMetrics
	run       *run // set by Run, before it starts any goroutine

	// placing is held from choosing a pod's node until the pod is assumed there, so that nothing else takes the
	// room. It is taken before mu, and never held during a request.
	placing sync.Mutex

	// mu guards core and the fields in its group. It is taken before the cluster's lock, and never held during a
	// request or while rules run.
	mu sync.Mutex
	core
	slowQueue      slowQueue
	extenderQueues map[string]*extenderQueue // by the names of their extenders
	evictions      evictions
	// allocations are other schedulers' claims that the webhook has admitted, and the watch has not yet shown.
	allocations map[types.NamespacedName]*resourcev1.ResourceClaim
	// unsettledWrites counts the preBinds whose writes are under way, or may still be stored.
	unsettledWrites int
	groups          map[gang.ID]*groupRecord // nil until the loop runs

	binds         chan *entry   // unbuffered, so that placing cannot run far ahead of binding
	extenderBinds chan *entry   // the same, for the pods that an extender binds
	claimWrites   chan struct{} // a semaphore for the writes of claims
	reads         workqueue.TypedDelayingInterface[algorithm.PodID]
	statuses      workqueue.TypedRateLimitingInterface[algorithm.PodID]
	groupStatuses workqueue.TypedRateLimitingInterface[gang.ID]
	events        *events.Queue
	decisions     *decisions.Log // nil if there is none
}

// New returns a scheduler with no pods. Pass it the events of the watches, then call [Scheduler.Run] or
// [Scheduler.Close].
func New(config Config) *Scheduler {
	if config.Seed == nil {
		config.Seed = rand.Uint64
	}
	s := &Scheduler{
		config:         config,
		metrics:        newSchedulerMetrics(config.Metrics, config.Cluster),
		backoff:        newBackoff(config.Clock, config.InitialBackoff, config.MaxBackoff),
		evictions:      evictions{ended: make(chan struct{}, 1)},
		slowQueue:      slowQueue{wakeup: make(chan struct{}, 1)},
		binds:          make(chan *entry),
		extenderBinds:  make(chan *entry),
		extenderQueues: map[string]*extenderQueue{},
		allocations:    map[types.NamespacedName]*resourcev1.ResourceClaim{},
		claimWrites:    make(chan struct{}, claimWriters),
		reads:          workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[algorithm.PodID]{Clock: config.Clock}),
		statuses:       newStatusQueue[algorithm.PodID](config),
		groupStatuses:  newStatusQueue[gang.ID](config),
		events:         events.NewQueue(config.API, config.Clock, config.Log),
		decisions:      decisions.NewLog(config.DecisionLog, config.Log, config.Metrics),
	}
	s.core = newCore(config.Cluster, config.Clock, background{s})
	s.ranks = s.decisions != nil
	s.useProfiles(config.Profiles)
	return s
}

func newStatusQueue[ID comparable](config Config) workqueue.TypedRateLimitingInterface[ID] {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[ID](firstStatusRetry, config.MaxBackoff)
	return workqueue.NewTypedRateLimitingQueueWithConfig(retries, workqueue.TypedRateLimitingQueueConfig[ID]{Clock: config.Clock})
}

// SetProfiles replaces the profiles by others of the same names, and has the unschedulable pods tried again. A
// pod that is being placed or bound keeps the old ones.
func (s *Scheduler) SetProfiles(profiles Profiles) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.useProfiles(profiles)
	s.noteChange()
}

func (s *Scheduler) useProfiles(profiles Profiles) {
	s.profiles.Store(&profiles)
	s.contested.Store(contested(profiles))
	for _, profile := range profiles {
		for _, predicate := range profile.Audited {
			s.metrics.audits.WithLabelValues(predicate.Name) // so that a rule that would refuse nothing shows as 0
		}
	}
}

func (s *Scheduler) profileOf(pod *v1.Pod) *algorithm.Profile {
	return (*s.profiles.Load())[pod.Spec.SchedulerName]
}

// signal sends on a channel with a buffer of one, unless a signal is pending already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
