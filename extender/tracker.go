package extender

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// A podTracker closes the race between one pod's placement and the next pod's filter. A scheduler never says
// which node it chose, and asks about the next pod before the Binding is stored. So the tracker remembers each
// pod that has passed filter as in flight, and makes a later pod wait if any placement of those could change its
// answer.
type podTracker struct {
	cluster *engine.Cluster
	profile atomic.Pointer[algorithm.Profile]
	options *Options
	metrics handlerMetrics

	// mu makes two things atomic: filtering a pod and noting it as in flight, and adding a
	// bound pod to the cluster and untracking it. It is taken before the cluster's lock.
	mu          sync.Mutex
	inFlight    map[algorithm.PodID]*inFlightPod
	untracked   chan struct{}                  // closed when a pod is untracked; nil if no request is waiting
	ended       *lru.Cache                     // recently deleted pods, for which requests may still arrive
	refused     *lru.Cache                     // the resource versions of recently refused pods, until the watch shows their condition
	precedences map[algorithm.PodID]precedence // by the pod that has to give way
	assumed     map[algorithm.PodID]assumption // the pods that bind put in the cluster
}

// cacheSize bounds each cache of recent pods. It is many seconds' worth in the busiest cluster.
const cacheSize = 10_000

// An inFlightPod has passed filter, and has not yet been seen bound, unschedulable or deleted.
type inFlightPod struct {
	*engine.InFlightPod
	passed  time.Time
	until   time.Time        // when it stops being tracked
	matters bool             // some rule counts it, or is likely to
	starved *algorithm.PodID // a pod whose request timed out while waiting for this one
	boundTo string           // its node, if the cluster does not have that yet and so cannot count the pod

	// What the pod had when it passed.
	version   string
	condition *v1.PodCondition
	// conditionDue says that the watch has yet to show the PodScheduled=False from the pod's previous attempt, which must
	// not be taken for the failure of this one.
	conditionDue bool
}

// waitsForClaims reports whether the pod is past the usual limit, and tracked only because claims can take longer.
func (p *inFlightPod) waitsForClaims(limit time.Duration) bool {
	return time.Since(p.passed) > limit && time.Until(p.until) > limit
}

// A precedence lets a starved pod go before the one that it waited for, which keeps passing filter and is never bound.
type precedence struct {
	to    algorithm.PodID
	until time.Time
}

func newPodTracker(cluster *engine.Cluster, profile *algorithm.Profile, options *Options, metrics handlerMetrics) *podTracker {
	t := &podTracker{
		cluster:     cluster,
		options:     options,
		metrics:     metrics,
		inFlight:    map[algorithm.PodID]*inFlightPod{},
		ended:       lru.New(cacheSize),
		refused:     lru.New(cacheSize),
		precedences: map[algorithm.PodID]precedence{},
		assumed:     map[algorithm.PodID]assumption{},
	}
	t.profile.Store(profile)
	return t
}

// filterAndTrack is filter for a pod that the scheduler will go on to place. If the pod passes, it is in flight.
func (t *podTracker) filterAndTrack(ctx context.Context, offer engine.Offer) (engine.OfferResult, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id, version := algorithm.IDOf(offer.Pod), offer.Pod.ResourceVersion
	var result engine.OfferResult
	err := t.giveWay(id)
	if err == nil {
		result, err = t.awaitAnswer(ctx, offer)
	}
	t.untrack(id) // asking again means that the last attempt is over
	if err == nil {
		maps.DeleteFunc(t.precedences, func(_ algorithm.PodID, first precedence) bool { return first.to == id || time.Until(first.until) <= 0 })
	}

	if result.Passed == nil {
		t.refused.Add(id, version)
	} else if !t.isSettled(id) {
		refusedAt, refused := t.refused.Get(id)
		now := time.Now()
		t.inFlight[id] = &inFlightPod{
			InFlightPod:  result.Passed,
			passed:       now,
			until:        now.Add(t.limitFor(offer.Pod)),
			matters:      result.ReadsPods,
			version:      version,
			condition:    kube.Unscheduled(offer.Pod).DeepCopy(),
			conditionDue: refused && refusedAt == version,
		}
	}
	return result, err
}

// claimsWait is how long kube-scheduler waits for a pod's volumes or devices by default.
const claimsWait = 10 * time.Minute

// limitFor returns how long a pod that has passed can take to be bound.
func (t *podTracker) limitFor(pod *v1.Pod) time.Duration {
	isClaim := func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }
	if len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, isClaim) {
		return claimsWait + t.options.HoldLimit
	}
	return t.options.HoldLimit
}

// noteBound starts the limit afresh for the pods that passed after this one. A
// scheduler sends its Bindings in order, at a limited rate, so theirs are still to come.
func (t *podTracker) noteBound(bound *inFlightPod) {
	until := time.Now().Add(t.options.HoldLimit)
	for _, p := range t.inFlight {
		if p.passed.After(bound.passed) && p.until.Before(until) {
			p.until = until
		}
	}
}

// giveWay returns an error for a pod that asks again after its last attempt starved another pod.
func (t *podTracker) giveWay(id algorithm.PodID) error {
	if p := t.inFlight[id]; p != nil && p.starved != nil {
		t.precedences[id] = precedence{*p.starved, time.Now().Add(2 * t.options.HoldLimit)} // long enough for a scheduler's backoff
	}
	if first, ok := t.precedences[id]; ok && time.Until(first.until) > 0 {
		return fmt.Errorf("%s goes first, since it has waited in vain for this pod to be bound", first.to)
	}
	return nil
}

// filter returns an answer that no pod in flight could change, waiting for one if necessary.
func (t *podTracker) filter(ctx context.Context, offer engine.Offer) (engine.OfferResult, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.awaitAnswer(ctx, offer)
}

// awaitAnswer does the work of filter. It is called with mu held, and releases it while it waits.
func (t *podTracker) awaitAnswer(ctx context.Context, offer engine.Offer) (engine.OfferResult, error) {
	ctx = t.unlockingForSlowWork(ctx)
	for waited := false; ; waited = true {
		lookAgain := t.expire()
		result, err := t.cluster.FilterOffer(ctx, t.profile.Load(), offer, t.eachInFlight)
		var awaited *inFlightPod
		if result.Awaits != nil {
			awaited = t.inFlight[result.Awaits.ID()]
			awaited.matters = true
			if awaited.waitsForClaims(t.options.HoldLimit) { // that can take minutes, and a request holds up the whole scheduler
				return engine.OfferResult{}, fmt.Errorf("the answer depends on where %s goes, and that pod is waiting for its claims", awaited.ID())
			}
		} else {
			lookAgain = t.graceFor(result.Peers)
			if err != nil || time.Until(lookAgain) <= 0 || ctx.Err() != nil {
				return result, err
			}
		}
		if !waited {
			t.metrics.waits.Inc()
		}
		t.waitForUntrack(ctx, lookAgain)
		if ctx.Err() != nil && awaited != nil {
			awaited.starved = new(algorithm.IDOf(offer.Pod))
			return engine.OfferResult{}, fmt.Errorf("the answer depends on where %s goes, and that pod is not bound yet", awaited.ID())
		}
	}
}

// waitForUntrack releases mu until some pod is untracked, the deadline passes or ctx ends.
func (t *podTracker) waitForUntrack(ctx context.Context, deadline time.Time) {
	if t.untracked == nil {
		t.untracked = make(chan struct{})
	}
	untracked := t.untracked

	t.mu.Unlock()
	select {
	case <-untracked:
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
	t.mu.Lock()
}

// unlockingForSlowWork returns a context for calling the cluster with mu held. The cluster
// then releases mu while a slow rule works, and judges the pod afresh afterwards.
func (t *podTracker) unlockingForSlowWork(ctx context.Context) context.Context {
	return engine.OnSlowWork(ctx, nil, func(backlog *engine.SlowWork) error {
		t.mu.Unlock()
		defer t.mu.Lock()
		return backlog.Finish(ctx)
	})
}

// peerGrace is how long after it passed a pod is waited for by peers whose filter
// it cannot change. Without that, a burst of replicas would all be scored as if
// they were the second.
const peerGrace = 500 * time.Millisecond

// graceFor returns when the last of the peers' graces ends.
func (t *podTracker) graceFor(peers []*engine.InFlightPod) (end time.Time) {
	profile := t.profile.Load()
	relaxes := func(predicate algorithm.NamedPredicate) bool { return predicate.RelaxAfter > 0 }
	if len(profile.Priorities) == 0 && !slices.ContainsFunc(profile.Predicates, relaxes) {
		return time.Time{} // nothing scores the nodes
	}
	for _, peer := range peers {
		if at := t.inFlight[peer.ID()].passed.Add(peerGrace); at.After(end) {
			end = at
		}
	}
	return end
}

func (t *podTracker) eachInFlight(yield func(*engine.InFlightPod) bool) {
	for _, p := range t.inFlight {
		if !yield(p.InFlightPod) {
			return
		}
	}
}

// expire untracks the pods whose time is up, and returns when the next one's will be.
func (t *podTracker) expire() (next time.Time) {
	now := time.Now()
	for id, p := range t.inFlight {
		if p.until.After(now) {
			if next.IsZero() || p.until.Before(next) {
				next = p.until
			}
			continue
		}
		t.untrack(id)
		if p.matters {
			t.metrics.expiries.Inc()
			t.options.Logger.Warn("A pod that passed filter is still not bound, and no longer counts",
				"pod", id.String(), "after", now.Sub(p.passed).Round(time.Second))
		}
	}
	return next
}

func (t *podTracker) untrack(id algorithm.PodID) {
	if t.inFlight[id] == nil {
		return
	}
	delete(t.inFlight, id)
	if t.untracked != nil {
		close(t.untracked)
		t.untracked = nil
	}
}

// isSettled reports whether a pod has been seen bound or deleted, so that no event will come to untrack it.
func (t *podTracker) isSettled(id algorithm.PodID) bool {
	_, ended := t.ended.Get(id)
	_, assumed := t.assumed[id]
	return ended || (!assumed && t.cluster.Has(id))
}
