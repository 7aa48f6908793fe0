package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// Other schedulers do not see the room that this one has promised until its Bindings are
// stored, nor does this one see theirs. So a webhook shows it each of their Bindings and
// allocations first. It refuses those that clash with its own, and counts the rest at once.

// contested returns a profile with only the predicates about what two pods can compete for, such as resources
// and ports.
func contested(profiles Profiles) *algorithm.Profile {
	all := &algorithm.Profile{}
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		for _, p := range profiles[name].Predicates {
			described, ok := p.Predicate.(algorithm.Describer)
			isThere := slices.ContainsFunc(all.Predicates, func(other algorithm.NamedPredicate) bool { return other.Name == p.Name })
			if ok && !p.Custom && described.Describe().Contested && !isThere {
				all.Predicates = append(all.Predicates, p)
			}
		}
	}
	return all
}

// AdmitBinding returns why a pod must not be bound to the node, or "". If it cannot tell, it returns an error.
func (s *Scheduler) AdmitBinding(ctx context.Context, id algorithm.PodID, node string) (refusal string, err error) {
	e, err := s.entryToAdmit(ctx, id)
	if e == nil {
		return "", err
	}
	s.placing.Lock()
	defer s.placing.Unlock()
	s.mu.Lock()
	pod := e.pod
	s.mu.Unlock()

	isOurs := func(schedulerName string) bool { return (*s.profiles.Load())[schedulerName] != nil }
	clash, err := s.cluster.CheckBinding(ctx, s.contested.Load(), pod, node, isOurs)
	if clash != nil && !mustStart(pod) && ctx.Err() == nil { // a reply that comes too late counts as a yes
		return clash.Text, nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.state.ofOtherScheduler() && s.assume(e, node) {
		e.assumed.Doubt(s.clock.Now())
		s.move(e, admitted)
		s.readWithin(e, confirmationWait)
	}
	return "", err
}

// mustStart reports whether the cluster, or berth itself, may depend on the pod. Its Binding is never refused.
func mustStart(pod *v1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem || pod.Labels["app.kubernetes.io/name"] == "berth"
}

// entryToAdmit returns nil unless the pod is another scheduler's, and has no node.
// If the watch has not delivered the pod yet, it is read from the server.
func (s *Scheduler) entryToAdmit(ctx context.Context, id algorithm.PodID) (*entry, error) {
	s.mu.Lock()
	e := s.entries[id]
	s.mu.Unlock()
	if e == nil {
		pod, err := s.config.API.Pod(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("cannot read the pod: %w", err)
		}
		replaced := id.UID != "" && id.UID != pod.UID
		if replaced || pod.Spec.NodeName != "" || s.profileOf(pod) != nil {
			return nil, nil
		}
		e = s.adopt(pod)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.state.ofOtherScheduler() {
		return nil, nil
	}
	return e, nil
}

// adopt returns the entry of another scheduler's pod that has just been read.
func (s *Scheduler) adopt(pod *v1.Pod) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := algorithm.IDOf(pod)
	if s.entries[id] == nil {
		s.entries[id] = &entry{id: id, pod: pod, state: otherScheduler}
		s.readWithin(s.entries[id], binding.LandingLimit) // the watch may have reported its deletion already
	}
	return s.entries[id]
}

// stillUnbound acts on a read that found no node for a pod whose Binding was admitted.
// Something else may have refused that, but until binding.LandingLimit it may still be stored.
func (s *Scheduler) stillUnbound(e *entry) {
	if left := e.assumed.DoubtLeft(s.clock.Now()); left > 0 {
		s.readWithin(e, min(left, s.backoff.next(e.id)))
		return
	}
	s.release(e)
	s.move(e, otherScheduler)
	e.ownsNomination = false
	s.update(e, e.pod)
}

// AdmitAllocation returns why a claim must not be given its devices, or "".
func (s *Scheduler) AdmitAllocation(claim *resourcev1.ResourceClaim) (refusal string) {
	s.placing.Lock()
	defer s.placing.Unlock()
	var clash error
	var known bool
	s.cluster.Inspect(func(v *algorithm.View) {
		clash = devices.CheckAllocation(v, claim)
		known = algorithm.Get[*resourcev1.ResourceClaim](v, claim.Namespace, claim.Name) != nil
	})
	if clash != nil && claim.Namespace != metav1.NamespaceSystem {
		return clash.Error()
	}
	reserved := claim
	if !known {
		// The watch has not delivered this claim yet. Cluster.Reserve ignores a claim that it
		// does not have, unless the claim has no UID, like one that is yet to be created.
		withoutUID := *claim
		withoutUID.UID = ""
		reserved = &withoutUID
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	name := nameOf(claim)
	s.endAllocation(name)
	s.allocations[name] = reserved
	s.cluster.Reserve(algorithm.PodID{}, []metav1.Object{reserved})
	time.AfterFunc(binding.LandingLimit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.allocations[name] == reserved {
			s.endAllocation(name)
		}
	})
	return ""
}

// observeClaim ends the reservation of an allocation that was admitted, once the watch shows what became of it.
func (s *Scheduler) observeClaim(claim *resourcev1.ResourceClaim, gone bool) {
	if gone || claim.Status.Allocation != nil {
		s.endAllocation(nameOf(claim))
	}
}

func (s *Scheduler) endAllocation(name types.NamespacedName) {
	if claim := s.allocations[name]; claim != nil {
		delete(s.allocations, name)
		s.cluster.Release(algorithm.PodID{}, []metav1.Object{claim})
		s.noteChange()
	}
}

func nameOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
