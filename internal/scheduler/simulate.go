package scheduler

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// An Outcome is where a simulated pod landed or, with no Node, why it did not.
type Outcome struct {
	Pod           algorithm.PodID
	Node, Message string
	// Err is set if the message is that of a rule's fault.
	Err error
	// Waived is as in [algorithm.Placement].
	Waived []string
	// Victims were evicted to make room for it.
	Victims []algorithm.AssignedPod
}

// A Simulation places pods in a cluster as the live loop would, if every write
// took effect at once.
type Simulation struct {
	Cluster   *engine.Cluster
	ProfileOf func(*v1.Pod) *algorithm.Profile
	Seed      uint64

	// Write, if set, stores each object that a placement changes, in place of Cluster.Set.
	Write func(metav1.Object)
	// Attempted, if set, is called after each attempt.
	Attempted func()
}

// Run takes the pods as if they arrived in the order given. A pod that fits nowhere
// is tried again after others have been placed. Both results are in the order of the attempts.
func (s Simulation) Run(ctx context.Context, pods []*v1.Pod) (placed, pending []Outcome) {
	waiting := make([]*entry, len(pods))
	for i, pod := range pods {
		if waiting[i] = (&entry{id: algorithm.IDOf(pod), pod: pod, nominated: pod.Status.NominatedNodeName}); waiting[i].nominated != "" {
			s.Cluster.Nominate(pod, waiting[i].nominated)
		}
	}
	var q queue
	victims, refused := map[*entry][]algorithm.AssignedPod{}, map[Likeness]string{}
	for changed := true; changed; {
		for _, e := range waiting {
			q.sendToBack(e)
			q.add(e)
		}
		waiting, pending, changed = nil, nil, false
		for e := q.first(); e != nil; e = q.first() {
			q.remove(e)
			nominated := e.nominated
			outcome := s.attemptOnce(ctx, e, refused)
			if s.Attempted != nil {
				s.Attempted()
			}
			if outcome.Victims = append(victims[e], outcome.Victims...); outcome.Node != "" {
				placed, changed = append(placed, outcome), changed || len(waiting) > 0
			} else {
				pending, waiting, changed = append(pending, outcome), append(waiting, e), changed || e.nominated != nominated
				victims[e] = outcome.Victims
			}
		}
	}
	return placed, pending
}

// attemptOnce lets one refusal stand for all like pods, until something changes.
func (s Simulation) attemptOnce(ctx context.Context, e *entry, refused map[Likeness]string) Outcome {
	profile := s.ProfileOf(e.pod)
	isPlain := profile.ReplicasAlike && profile.Extenders == nil && e.nominated == "" && e.pod.DeletionTimestamp == nil && !hasOwnClaim(s.Cluster, e.pod)
	if isPlain && len(refused) > 0 && refused[e.like()] != "" {
		return Outcome{Pod: e.id, Message: refused[e.like()]}
	}
	outcome := s.attempt(ctx, e)
	if !isPlain || len(e.pod.Spec.ResourceClaims) > 0 || outcome.Node != "" || outcome.Victims != nil || outcome.Err != nil {
		clear(refused)
	} else {
		refused[e.like()] = outcome.Message
	}
	return outcome
}

func (s Simulation) attempt(ctx context.Context, e *entry) Outcome {
	outcome := Outcome{Pod: e.id, Message: beingDeleted(e.id)}
	if e.pod.DeletionTimestamp != nil {
		s.denominate(e)
		return outcome
	}
	placement, err := s.Cluster.Place(ctx, s.ProfileOf(e.pod), e.pod, s.Seed)
	for err == nil && placement.Rejection != nil && !placement.Rejection.Held {
		var helped bool
		if helped, err = s.makeRoom(ctx, e, placement.Rejection, &outcome); !helped {
			break
		}
		placement, err = s.Cluster.Place(ctx, s.ProfileOf(e.pod), e.pod, s.Seed)
	}
	switch {
	case err != nil:
		outcome.Message, outcome.Err = err.Error(), err
	case placement.Rejection != nil:
		outcome.Message = placement.Rejection.Message
	default:
		outcome.Node, outcome.Message, outcome.Waived = placement.Node, "", placement.Waived
		s.Cluster.Assume(e.pod, placement.Node)
		s.write(placement.Reserved)
	}
	return outcome
}

func (s Simulation) write(objects []metav1.Object) {
	for _, obj := range objects {
		if s.Write != nil {
			s.Write(obj)
		} else {
			s.Cluster.Set(obj)
		}
	}
}

// makeRoom reports whether it has changed anything that was in the pod's way.
func (s Simulation) makeRoom(ctx context.Context, e *entry, r *algorithm.Rejection, outcome *Outcome) (bool, error) {
	s.write(r.Resets)
	if r.Resets != nil || s.ProfileOf(e.pod).Preemption.Disabled {
		return r.Resets != nil, nil
	}
	p, err := s.Cluster.Preempt(ctx, s.ProfileOf(e.pod), e.pod, r, s.Seed)
	if p.Wait && e.nominated != "" { // for victims that the dump caught on their way out
		s.Cluster.Look(func(v *algorithm.View) { p.Victims = leaving(v.Node(e.nominated)) })
	} else if !p.Wait {
		s.denominate(e)
	}
	for _, victim := range p.Victims {
		s.Cluster.MarkPreempted(victim.PodID, true)
		s.Cluster.Delete(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: victim.Namespace, Name: victim.Name, UID: victim.UID}})
	}
	if p.Node != "" {
		e.nominated = p.Node
		s.Cluster.Nominate(e.pod, p.Node)
	}
	outcome.Victims = append(outcome.Victims, p.Victims...)
	return p.Victims != nil, err
}

// leaving takes nil for a node that is gone.
func leaving(n *algorithm.Node) (victims []algorithm.AssignedPod) {
	for i := 0; n != nil && i < len(n.Pods()); i++ {
		if p := n.Pods()[i]; p.Preempted {
			victims = append(victims, *p)
		}
	}
	slices.SortFunc(victims, func(a, b algorithm.AssignedPod) int { return cmp.Compare(a.String(), b.String()) })
	return victims
}

func (s Simulation) denominate(e *entry) {
	if e.nominated != "" {
		e.nominated = ""
		s.Cluster.Nominate(e.pod, "")
	}
}
