package factory

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/scheduler"
	"github.com/berth-scheduler/berth/internal/scheduler/shadow"
)

// A Scheduler binds the pods that ask for it by name. A [ConfigFactory] creates one.
// Only one of its Run methods can be called, once.
type Scheduler struct {
	watchSet watchSet
	synced   atomic.Pointer[scheduler.Scheduler] // the loop, while it knows the cluster

	// The profiles in config, and follow, are guarded by watchSet.mu.
	config scheduler.Config
	follow func(scheduler.Profiles) // passes new profiles to the running loop or auditor
}

// Run watches the cluster and schedules until ctx ends. It then gives the writes
// under way up to 10 s, and returns nil. It places no pod before it has taken in
// the lists that it needs, and outlasts any failure of the server.
//
// Run holds no lock on the cluster: two schedulers of one name would race.
func (s *Scheduler) Run(ctx context.Context) error {
	return s.run(ctx, func(loop *scheduler.Scheduler) error {
		s.schedule(ctx, context.WithoutCancel(ctx), loop)
		return nil
	})
}

// An Elector waits until this replica leads, or ctx ends, and then calls lead with
// a context that ends when the leadership does. If lead reports that its writes are
// settled, another replica can safely start at once.
type Elector func(ctx context.Context, lead func(term context.Context) (settled bool)) error

// RunElected is [Scheduler.Run] for one of several replicas, and returns the
// elector's error. While it stands by it keeps up with the cluster. Once elected it
// lists pods and claims again, so as to miss nothing that the last leader wrote.
func (s *Scheduler) RunElected(ctx context.Context, elect Elector) error {
	return s.run(ctx, func(loop *scheduler.Scheduler) error {
		return elect(ctx, func(term context.Context) bool {
			wanted, cancel := context.WithCancel(term)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			return !s.watchSet.catchUp(wanted) || s.schedule(ctx, term, loop)
		})
	})
}

func (s *Scheduler) schedule(ctx, term context.Context, loop *scheduler.Scheduler) (settled bool) {
	s.config.Log.Info("Scheduling pods", "schedulerName", s.watchSet.factory.options.SchedulerName)
	return loop.Run(ctx, term)
}

func (s *Scheduler) run(ctx context.Context, work func(*scheduler.Scheduler) error) (err error) {
	if err := s.watchSet.begin(); err != nil {
		return err
	}
	var loop *scheduler.Scheduler
	s.watchSet.run(ctx, func() watchConfig {
		loop = scheduler.New(s.config)
		s.follow = loop.SetProfiles
		f := s.watchSet.factory
		succeeded, handler := s.watchSet.succeededPodWatch(loop)
		pods := []*resourceWatch{
			s.watchSet.podWatch("assigned pods", f.AssignedPodListWatch(), loop),
			s.watchSet.podWatch("unassigned pods", f.UnassignedPodListWatch(), unassigned{loop}),
			succeeded,
		}
		profiles := slices.Collect(maps.Values(s.config.Profiles))
		return watchConfig{pods: pods, kinds: s.kinds(kindsToSchedule), handler: handler, profiles: profiles}
	}, func() {
		s.synced.Store(loop)
		defer s.synced.Store(nil)
		err = work(loop)
	})
	loop.Close()
	return err
}

func (s *Scheduler) kinds(of func(*algorithm.Profile) []algorithm.Kind) (kinds []algorithm.Kind) {
	for _, name := range slices.Sorted(maps.Keys(s.config.Profiles)) {
		kinds = append(kinds, of(s.config.Profiles[name])...)
	}
	return kinds
}

func kindsToSchedule(profile *algorithm.Profile) []algorithm.Kind {
	wanted := append(profile.Kinds(), kinds.PodGroups()...)
	if profile.Preemption.Disabled {
		return wanted
	}
	return append(wanted, algorithm.PodDisruptionBudgets)
}

// unassigned is the loop's eventHandler for pods without a node.
type unassigned struct{ loop *scheduler.Scheduler }

func (u unassigned) Set(pod metav1.Object)    { u.loop.SetUnassigned(pod.(*v1.Pod)) }
func (u unassigned) Delete(pod metav1.Object) { u.loop.DeleteUnassigned(algorithm.IDOf(pod)) }

// RunShadow writes nothing, and calls no extender. Until ctx ends, it logs and
// counts the bindings of other schedulers that its predicates would have refused.
func (s *Scheduler) RunShadow(ctx context.Context) error {
	if err := s.watchSet.begin(); err != nil {
		return err
	}
	var auditor *shadow.Auditor
	s.watchSet.run(ctx, func() watchConfig {
		f := s.watchSet.factory
		auditor = shadow.New(s.config.Cluster, s.config.Log, s.config.Metrics)
		s.follow = func(profiles scheduler.Profiles) {
			auditor.SetProfiles(func(pod *v1.Pod) *algorithm.Profile {
				return cmp.Or(profiles[pod.Spec.SchedulerName], profiles[f.options.SchedulerName])
			})
		}
		s.follow(s.config.Profiles)
		pods := s.watchSet.podWatch("assigned pods", f.AssignedPodListWatch(), auditor)
		pods.judged = true
		profiles := slices.Collect(maps.Values(s.config.Profiles))
		return watchConfig{pods: []*resourceWatch{pods}, kinds: s.kinds((*algorithm.Profile).Kinds), handler: auditor, profiles: profiles}
	}, func() { auditor.Run(ctx) })
	return nil
}

// AdmitBinding returns why another scheduler must not bind a pod to the node, or "". It refuses
// only if this scheduler has promised the room, and otherwise counts the pod there at once.
// It is for an admission webhook, which should allow the Binding after an error.
func (s *Scheduler) AdmitBinding(ctx context.Context, pod algorithm.PodID, node string) (refusal string, err error) {
	loop := s.synced.Load()
	if loop == nil {
		return "", errNotSynced
	}
	return loop.AdmitBinding(ctx, pod, node)
}

// AdmitAllocation is [Scheduler.AdmitBinding] for a claim that is being given its devices.
// It keeps the claim, which must not be modified afterwards.
func (s *Scheduler) AdmitAllocation(claim *resourcev1.ResourceClaim) (refusal string, err error) {
	loop := s.synced.Load()
	if loop == nil {
		return "", errNotSynced
	}
	return loop.AdmitAllocation(claim), nil
}

var errNotSynced = errors.New("the scheduler does not know the cluster")

// Ready returns nil while the scheduler knows the cluster. Otherwise it names the
// kinds that it is still listing, and those that it is forbidden to read. It also
// returns an error while a rule that it started with fails everywhere.
func (s *Scheduler) Ready() error { return s.watchSet.ready() }
