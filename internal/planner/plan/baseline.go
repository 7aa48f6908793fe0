package plan

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// pendingAnyway returns the pods that would be pending without the changes. If there are no changes,
// it returns the pending pods that a scheduler has already rejected, that are being deleted, or that are out of scope.
func (p Planner) pendingAnyway(ctx context.Context, inv *inventory.Inventory, changes Changes) baseline {
	pods := inv.Pending()
	if changes.isEmpty() {
		pods = slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
			return pod.DeletionTimestamp == nil && kube.Unscheduled(pod) == nil && p.Scope.Admits(pod)
		})
	} else if len(pods) > 0 || inv.Pods("", func(p *inventory.Pod) bool { return p.Terminating }) != nil {
		defer inv.Begin().Rollback()
		unchanged := p.newRun(inv)
		unchanged.controllers.FinishTerminating()
		unchanged.settle(ctx)
		pods = inv.Pending()
	}
	return baselineOf(pods)
}

// A podKey identifies a pod across restarts. The replacement of a StatefulSet's or
// a DaemonSet's pod has the same key as the original. Any other pod has a key of its own.
type podKey algorithm.PodID

func keyOf(pod *v1.Pod) podKey {
	owner := inventory.OwnerOf(pod)
	switch owner.Kind {
	case kinds.StatefulSet:
		return podKey{Namespace: pod.Namespace, Name: pod.Name}
	case kinds.DaemonSet:
		return podKey{Namespace: pod.Namespace, Name: owner.Name + "/" + daemon.NodeOf(pod)}
	}
	return podKey(algorithm.IDOf(pod))
}

// A baseline has the pods that would be pending without the changes, each with its ReplicaSet, if any.
type baseline map[podKey]types.NamespacedName

func baselineOf(pods []*v1.Pod) baseline {
	b := baseline{}
	for _, pod := range pods {
		b[keyOf(pod)] = replicaSetOf(pod)
	}
	return b
}

func (b baseline) has(pod *v1.Pod) bool {
	_, ok := b[keyOf(pod)]
	return ok
}

func replicaSetOf(pod *v1.Pod) types.NamespacedName {
	if owner := inventory.OwnerOf(pod); owner.Kind == kinds.ReplicaSet {
		return types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}
	}
	return types.NamespacedName{}
}

// placedByOwner counts, for each ReplicaSet, the baseline's pods that are no longer pending.
// Replicas are alike, so it is no worse if as many others are pending in their place.
func (b baseline) placedByOwner(pending []scheduler.Pending) map[types.NamespacedName]int {
	counts := map[types.NamespacedName]int{}
	for _, owner := range b {
		counts[owner]++
	}
	for _, p := range pending {
		counts[b[keyOf(p.Pod)]]--
	}
	delete(counts, types.NamespacedName{})
	return counts
}
