package factory

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// A Scheduler binds the pods that ask for it by name. A [ConfigFactory] creates one.
type Scheduler struct {
	session session
	config  scheduler.Config
}

// Run watches the cluster and schedules until ctx ends, and then returns nil. It
// places no pod before it has taken in every list, and outlasts any failure of
// the server. It can be called once.
//
// Run holds no lock on the cluster: two schedulers of one name would race.
func (s *Scheduler) Run(ctx context.Context) error {
	if err := s.session.begin(); err != nil {
		return err
	}
	f, loop := s.session.factory, scheduler.New(s.config)
	assigned := newFeed("assigned pods", f.AssignedPodListWatch(), &v1.Pod{}, loop.Set, loop.Delete)
	assigned.trim = trimPod
	unassigned := newFeed("unassigned pods", f.UnassignedPodListWatch(), &v1.Pod{},
		func(pod metav1.Object) { loop.SetUnassigned(pod.(*v1.Pod)) },
		func(pod metav1.Object) { loop.DeleteUnassigned(algorithm.IDOf(pod)) })

	s.session.run(ctx, append([]*feed{assigned, unassigned}, f.feedsFor(s.config.Profile, loop)...), func() {
		if ctx.Err() == nil {
			s.config.Log.Info("Scheduling pods", "schedulerName", s.config.Name)
		}
		loop.Run(ctx)
	})
	return nil
}

// Ready returns nil while the scheduler is placing pods, and until then says what it waits for.
func (s *Scheduler) Ready() error { return s.session.ready() }
