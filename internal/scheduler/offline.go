package scheduler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// Offline runs the scheduling step without an API server, for plans.
//
// It gives the result of the live loop in a cluster that is slower than the scheduler, as
// real ones are: the queue is emptied first, then claims are bound, then the pods that did
// not fit are tried again, and victims take the longest to go.
type Offline struct {
	Cluster   *engine.Cluster
	ProfileOf func(*v1.Pod) *algorithm.Profile
	// Clock is the cluster's. Offline never waits for it: see [Pending.RelaxesAt].
	Clock clock.PassiveClock
	Seed  uint64
	Store Store
}

// A Store stands in for the API server. It must make its changes in the cluster too.
type Store interface {
	// Write stores a claim or a volume that the scheduler has changed.
	Write(obj metav1.Object)
	// Bind starts a pod that the cluster has assumed on the node already.
	Bind(pod *v1.Pod, node string, waived []string)
	// Evict deletes a victim of preemption. It returns the pods that controllers create in its place, which
	// join the queue before any other pod can take the room.
	Evict(victim algorithm.AssignedPod, by algorithm.PodID) (created []*v1.Pod)
	// Idle is called whenever the queue is empty, so that controllers can act on what has been
	// written. It reports whether they have changed anything.
	Idle() bool
}

// Pending is a pod that got no node.
type Pending struct {
	// Pod has the nomination that the scheduler would have written and, with RelaxesAt, the condition too.
	Pod     *v1.Pod
	Message string
	// Err is set if the message is that of a rule's error.
	Err error
	// RelaxesAt, if set, is when a predicate will become a preference for the pod.
	RelaxesAt time.Time
}

// Run takes the pods as if they had arrived in the order given, and ends when no more
// can be placed. It returns the rest, in the order of the queue.
func (o Offline) Run(ctx context.Context, pods []*v1.Pod) []Pending {
	r := &offlineRun{profileOf: o.ProfileOf, seed: o.Seed, store: o.Store, pending: map[*entry]Pending{}}
	r.core = newCore(o.Cluster, o.Clock, r)
	r.add(pods)
	for busy := true; busy; {
		busy = r.advance(ctx)
	}

	entries := slices.DeleteFunc(r.added, func(e *entry) bool { return e.state == bound })
	slices.SortStableFunc(entries, func(a, b *entry) int {
		return cmp.Compare(corev1helpers.PodPriority(b.pod), corev1helpers.PodPriority(a.pod))
	})
	var pending []Pending
	for _, e := range entries {
		p := r.pending[e]
		p.Pod = e.withNomination()
		pending = append(pending, p)
	}
	return pending
}

// An offlineRun is one call of [Offline.Run], and the [effects] of its steps.
type offlineRun struct {
	core
	profileOf   func(*v1.Pod) *algorithm.Profile
	seed        uint64
	store       Store
	added       []*entry
	pending     map[*entry]Pending
	preemptions []*preemption // whose evictions have yet to start
	leaving     []victim
}

// A victim has been evicted, and has yet to end.
type victim struct {
	algorithm.AssignedPod
	by *entry
}

func (r *offlineRun) add(pods []*v1.Pod) {
	for _, pod := range pods {
		e := &entry{id: algorithm.IDOf(pod), pod: pod}
		r.added = append(r.added, e)
		if pod.DeletionTimestamp != nil {
			r.pending[e] = Pending{Message: beingDeleted(e.id)}
			continue
		}
		r.entries[e.id] = e
		r.nominate(e, pod.Status.NominatedNodeName)
		r.enqueue(e)
	}
}

// advance does the next thing, and returns false if there is none.
func (r *offlineRun) advance(ctx context.Context) bool {
	next := r.queue.first()
	switch {
	case len(r.preemptions) >= maxEvicting:
		r.startEvictions(ctx)
		r.endVictims()
	case next != nil:
		if len(r.unschedulablePods.entries) == 0 {
			r.requeueAll() // as the live loop does, so that what has changed so far requeues no pod
		}
		a := r.begin(next, r.profileOf, r.seed)
		r.conclude(a, r.judge(ctx, a))
	case r.store.Idle():
		r.noteChange()
	case r.unschedulablePods.changed:
		r.requeueAll()
	case len(r.preemptions) > 0:
		r.startEvictions(ctx)
	case len(r.leaving) > 0:
		r.endVictims()
		r.requeueAll()
	default:
		r.findEarlierVictims()
		return len(r.leaving) > 0
	}
	return true
}

func (r *offlineRun) startEvictions(ctx context.Context) {
	for _, p := range r.preemptions {
		if !r.stillHelps(ctx, r.profileOf, p.by.contenders(), p) {
			r.cancelPreemption(p)
			continue
		}
		for _, pod := range p.Victims {
			if slices.Contains(p.toDelete, pod.PodID) || pod.Terminating {
				r.leaving = append(r.leaving, victim{pod, p.by})
			}
		}
		p.toDelete = nil
	}
	r.preemptions = nil
}

func (r *offlineRun) endVictims() {
	for _, v := range r.leaving {
		if r.cluster.Has(v.PodID) { // one that was terminating already can be the victim of several pods
			created := r.store.Evict(v.AssignedPod, v.by.id)
			r.podLeft(v.PodID)
			r.add(created)
			r.noteChange()
		}
	}
	r.leaving = nil
}

// findEarlierVictims finds the pods that had been preempted, but had not yet gone, when the input was recorded.
func (r *offlineRun) findEarlierVictims() {
	var nominees []*entry
	for e := range r.unschedulablePods.entries {
		if e.nominated != "" {
			nominees = append(nominees, e)
		}
	}
	slices.SortFunc(nominees, func(a, b *entry) int { return a.position.compare(&b.position) })
	for _, e := range nominees {
		for _, pod := range r.preemptedOn(e.nominated) {
			r.leaving = append(r.leaving, victim{pod, e})
		}
	}
}

func (r *offlineRun) preemptedOn(node string) (victims []algorithm.AssignedPod) {
	r.cluster.Inspect(func(v *algorithm.View) {
		n := v.Node(node)
		if n == nil {
			return
		}
		for _, p := range n.Pods() {
			if p.Preempted {
				victims = append(victims, *p)
			}
		}
	})
	slices.SortFunc(victims, func(a, b algorithm.AssignedPod) int { return cmp.Compare(a.String(), b.String()) })
	return victims
}

func (r *offlineRun) bind(e *entry, reserved []metav1.Object) {
	for _, obj := range reserved {
		r.store.Write(obj)
	}
	r.move(e, bound)
	r.store.Bind(e.pod, e.assumed.Node, e.waived)
}

func (r *offlineRun) evict(p *preemption) { r.preemptions = append(r.preemptions, p) }

func (r *offlineRun) reset(e *entry, resets []metav1.Object) {
	for _, obj := range resets {
		r.store.Write(obj)
	}
	r.afterReset(e)
}

func (r *offlineRun) rejected(e *entry, rejection *algorithm.Rejection) {
	if rejection.Held || len(e.pod.Spec.SchedulingGates) > 0 { // it gets no condition, whose age relaxAfter would count
		r.pending[e] = Pending{Message: rejection.Message}
		return
	}
	r.pending[e] = Pending{Message: rejection.Message, RelaxesAt: rejection.RelaxesAt}
	marked := kube.Unscheduled(e.pod)
	if !rejection.RelaxesAt.IsZero() && (marked == nil || marked.LastTransitionTime.IsZero()) {
		st := rejectionStatus(rejection)
		st.since = r.clock.Now()
		pod := *e.pod
		pod.Status.Conditions = []v1.PodCondition{*st.conditionOf(e.pod)}
		e.pod = &pod
	}
}

// failed has no backoff to wait for, so the pod is tried again after the next change, like one that does not fit.
func (r *offlineRun) failed(e *entry, err error) {
	p := Pending{Message: err.Error()}
	if _, undecided := errors.AsType[undecidedError](err); !undecided {
		p.Err = err
	}
	r.pending[e] = p
	r.addUnschedulable(e, &algorithm.Rejection{})
}

func (*offlineRun) gangPlaced(*gangPods) {}
func (*offlineRun) renominated(*entry)   {}
func (*offlineRun) moved(*entry, state)  {}
