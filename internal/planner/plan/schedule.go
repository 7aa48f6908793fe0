package plan

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/controller"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

func (r *run) schedule(ctx context.Context, pods []*v1.Pod) {
	r.Meter.Begin("Placing pods", len(pods))
	if r.Shuffle {
		r.shuffleNew(pods)
	}
	began := time.Now()
	r.pending = r.scheduler(store{r}).Run(ctx, pods)
	r.out.Seconds.Schedule += InSeconds(time.Since(began))
	for _, p := range r.pending {
		r.inv.Update(p.Pod)
	}
}

// shuffleNew reorders the pods that the plan has created, which come after those of the input.
func (r *run) shuffleNew(pods []*v1.Pod) {
	for len(pods) > 0 && r.wasPending.Has(algorithm.IDOf(pods[0])) {
		pods = pods[1:]
	}
	r.controllers.Random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
}

func (r *run) scheduler(s scheduler.Store) scheduler.Offline {
	return scheduler.Offline{Cluster: r.inv.Cluster, ProfileOf: r.ProfileOf, Clock: r.inv.Clock(), Seed: r.Seed, Store: s}
}

// waitForRelaxing lets time pass until a predicate relaxes for some pending pod. It returns false if none ever will.
func (r *run) waitForRelaxing() bool {
	var next time.Time
	for _, p := range r.pending {
		next = engine.Earliest(next, p.RelaxesAt)
	}
	if next.IsZero() {
		return false
	}
	r.out.Relaxed.Seconds += InSeconds(-r.inv.Clock().Since(next))
	r.inv.WaitUntil(next)
	return true
}

// store is the [scheduler.Store] of a run.
type store struct{ *run }

func (s store) Write(obj metav1.Object) { s.controllers.Write(obj.(kinds.Object)) }

func (s store) Bind(pod *v1.Pod, node string, waived []string) {
	s.controllers.Bind(pod, node)
	s.placed = append(s.placed, placement{algorithm.IDOf(pod), node, waived})
	s.Meter.Step()
}

func (s store) Evict(victim algorithm.AssignedPod, by algorithm.PodID) []*v1.Pod {
	p := s.inv.Pod(victim.Namespace, victim.Name)
	s.out.Preempted = append(s.out.Preempted, Preempted{Pod: p.String(), Node: p.Node, By: by.String(), EmptyDirs: controller.EmptyDirs(p)})
	s.controllers.DeleteAndReplace(p)
	if replacement := s.inv.Pod(victim.Namespace, victim.Name); replacement != nil {
		return []*v1.Pod{replacement.Object()}
	}
	return nil
}

func (s store) Idle() bool { return s.controllers.BindClaims() }

func oneIf(ok bool) int {
	if ok {
		return 1
	}
	return 0
}
