package controller

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

func isOrdered(set *appsv1.StatefulSet) bool {
	return set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

func rollingUpdateOf(set *appsv1.StatefulSet) *appsv1.RollingUpdateStatefulSetStrategy {
	return cmp.Or(set.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
}

func partitionOf(set *appsv1.StatefulSet) int {
	return int(ptr.Deref(rollingUpdateOf(set).Partition, 0))
}

// whyNotInOrder says which of a StatefulSet's pods below a position is not ready, or returns "".
func (m *Manager) whyNotInOrder(set *appsv1.StatefulSet, position int) string {
	for n := range position {
		if p := m.inv.Pod(set.Namespace, workload.PodName(set, n)); p != nil && (!p.Ready || p.Terminating) {
			return m.whyUnavailable(p.Namespace, p.Name)
		}
	}
	return ""
}

// A statefulRollout first creates the missing pods, then deletes the surplus ones, and then replaces the outdated
// ones from the highest ordinal down. Under OrderedReady, it does none of that past a pod that is not ready.
type statefulRollout struct {
	*rollout
	set      *appsv1.StatefulSet
	replicas int
	surplus  []*inventory.Pod // from the lowest ordinal up, as are the outdated pods
	outdated []*inventory.Pod
}

func (ro *rollout) startStatefulSet(set *appsv1.StatefulSet, pods []*inventory.Pod, want int) {
	s := &statefulRollout{rollout: ro, set: set, replicas: want}
	former := ro.formerMaker()
	rolls := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	for n := range want {
		p := ro.pod(workload.PodName(set, n))
		isHeldBack := n < partitionOf(set)
		switch {
		case (p == nil || p.Finished) && isHeldBack:
			s.recreate(n, former)
		case p == nil || p.Finished:
			s.recreate(n, ro.maker)
		case rolls && !isHeldBack && (ro.templateChanged || workload.IsOutdated(set, p)):
			s.outdated = append(s.outdated, p)
		}
	}
	s.surplus = slices.DeleteFunc(pods, func(p *inventory.Pod) bool {
		n, ok := workload.Position(set, p.Name)
		return ok && n < want
	})
	slices.SortFunc(s.surplus, func(a, b *inventory.Pod) int { return s.position(a) - s.position(b) })
	ro.old, ro.step, ro.obstacle = s.outdated, s.step, s.obstacle
}

func (s *statefulRollout) position(p *inventory.Pod) int {
	n, _ := workload.Position(s.set, p.Name)
	return n
}

func (s *statefulRollout) owner() ownerKey {
	return ownerKey{s.set.Namespace, inventory.Owner{Kind: kinds.StatefulSet, Name: s.set.Name}}
}

func (s *statefulRollout) recreate(n int, maker *workload.Maker) {
	name := workload.PodName(s.set, n)
	if s.pod(name) != nil || s.byOwner[s.owner()] != nil {
		s.delete(name)
	}
	w := &wantedPod{name: name, make: func() *v1.Pod { return maker.Nth(n) }, position: n, isOrdered: isOrdered(s.set)}
	s.want(s.owner(), workload.Name(s.set), w)
	s.noteUpdated(name)
}

// obstacle says why the controller may not delete its next pod, or returns "".
func (s *statefulRollout) obstacle() string {
	s.outdated = slices.DeleteFunc(slices.Clone(s.outdated), s.isGone)
	s.surplus = slices.DeleteFunc(s.surplus, s.isGone)
	if len(s.outdated)+len(s.surplus) == 0 {
		return ""
	}
	if b := s.byOwner[s.owner()]; b != nil && len(b.pods) > 0 && (isOrdered(s.set) || len(s.surplus) == 0) {
		return s.whyUnavailable(s.set.Namespace, b.pods[0].name)
	}
	switch {
	case isOrdered(s.set) && len(s.surplus) > 0:
		last := s.surplus[len(s.surplus)-1]
		if last.Ready { // an unready one goes only if it is the first that is not ready
			return s.whyNotInOrder(s.set, s.replicas)
		}
		return s.whyNotInOrder(s.set, s.position(last))
	case isOrdered(s.set):
		return s.whyNotInOrder(s.set, s.replicas)
	case len(s.surplus) > 0:
		return ""
	}
	return s.whyTooManyUnavailable()
}

// whyTooManyUnavailable is for Parallel. Without maxUnavailable, only the pods above the next one have to be ready.
func (s *statefulRollout) whyTooManyUnavailable() string {
	first, allowed := s.position(s.outdated[len(s.outdated)-1])+1, 1
	if stated := rollingUpdateOf(s.set).MaxUnavailable; stated != nil {
		first = 0
		allowed, _ = intstr.GetScaledValueFromIntOrPercent(stated, s.replicas, false)
	}
	for n := first; n < s.replicas; n++ {
		name := workload.PodName(s.set, n)
		allowed -= oneIf(!s.isAvailable(name))
		if allowed <= 0 && !s.isAvailable(name) {
			return s.whyUnavailable(s.set.Namespace, name)
		}
	}
	return ""
}

func (s *statefulRollout) step() (progressed bool) {
	for s.obstacle() == "" && len(s.surplus) > 0 {
		s.scaleDown(s.surplus[len(s.surplus)-1])
		progressed = true
	}
	s.isReported = len(s.old)+len(s.surplus) > 0
	if s.obstacle() != "" || len(s.outdated) == 0 {
		return progressed
	}
	s.recreate(s.position(s.outdated[len(s.outdated)-1]), s.maker)
	return true
}
