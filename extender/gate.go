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

// A gate closes the race between one pod's placement and the next pod's filter.
// A scheduler never says which node it chose, and asks about the next pod before
// the binding is stored. So the gate keeps a hold for each pod that has passed,
// and makes a later pod wait if any placement of those could change its answer.
type gate struct {
	cluster *engine.Cluster
	profile atomic.Pointer[algorithm.Profile]
	options *Options
	metrics handlerMetrics

	// mu makes one step of judging a pod and holding it, and of a pod's entering
	// the cluster and losing its hold. It is taken before the cluster's lock.
	mu       sync.Mutex
	holds    map[algorithm.PodID]*hold
	released chan struct{} // closed, and replaced, when a hold ends; nil if nobody waits
	ended    *lru.Cache    // the pods deleted last, whose requests may still be on the way
	refused  *lru.Cache    // the versions of the pods refused last, until they are marked for that
	turns    map[algorithm.PodID]turn
	assumed  map[algorithm.PodID]assumption // the pods that bind put in the cluster
}

// remembered is many seconds' worth of pods in the busiest cluster.
const remembered = 10_000

// A hold stands for a pod that has passed filter.
type hold struct {
	*engine.InFlightPod
	passed  time.Time
	until   time.Time        // when it ends
	matters bool             // some rule counts it, or is likely to
	starved *algorithm.PodID // a pod that has waited for it in vain
	boundTo string           // a node that is not known yet, so that the pod is in no count

	// What the pod had when it passed.
	version   string
	condition *v1.PodCondition
	// markDue says that the scheduler's mark for the attempt before has yet to be seen.
	markDue bool
}

func (h *hold) waitsForClaims(limit time.Duration) bool {
	return time.Since(h.passed) > limit && time.Until(h.until) > limit
}

// A turn is given by a pod that keeps passing and is never bound, to one that it starved.
type turn struct {
	to    algorithm.PodID
	until time.Time
}

func newGate(cluster *engine.Cluster, profile *algorithm.Profile, options *Options, metrics handlerMetrics) *gate {
	g := &gate{
		cluster: cluster, options: options, metrics: metrics,
		holds: map[algorithm.PodID]*hold{}, ended: lru.New(remembered), refused: lru.New(remembered),
		turns: map[algorithm.PodID]turn{}, assumed: map[algorithm.PodID]assumption{},
	}
	g.profile.Store(profile)
	return g
}

// admit is screen for a pod that the scheduler will go on to place.
func (g *gate) admit(ctx context.Context, offer engine.Offer) (engine.OfferResult, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id, version := algorithm.IDOf(offer.Pod), offer.Pod.ResourceVersion
	var screening engine.OfferResult
	err := g.giveWay(id)
	if err == nil {
		screening, err = g.await(ctx, offer)
	}
	g.release(id) // asking again means that the last attempt is over
	if err == nil {
		maps.DeleteFunc(g.turns, func(_ algorithm.PodID, t turn) bool { return t.to == id || time.Until(t.until) <= 0 })
	}

	if screening.Passed == nil {
		g.refused.Add(id, version)
	} else if !g.isSettled(id) {
		refusedAt, refused := g.refused.Get(id)
		now := time.Now()
		g.holds[id] = &hold{
			InFlightPod: screening.Passed, passed: now, until: now.Add(g.limitFor(offer.Pod)), matters: screening.ReadsPods,
			version: version, condition: kube.Unscheduled(offer.Pod).DeepCopy(), markDue: refused && refusedAt == version,
		}
	}
	return screening, err
}

// claimsWait is how long kube-scheduler waits for a pod's volumes or devices by default.
const claimsWait = 10 * time.Minute

// limitFor returns how long a pod that has passed can take to be bound.
func (g *gate) limitFor(pod *v1.Pod) time.Duration {
	isClaim := func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }
	if len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, isClaim) {
		return claimsWait + g.options.HoldLimit
	}
	return g.options.HoldLimit
}

// noteBound starts the limit afresh for the pods that passed after this one. A
// scheduler sends its Bindings in order, at a limited rate, so theirs are still to come.
func (g *gate) noteBound(bound *hold) {
	until := time.Now().Add(g.options.HoldLimit)
	for _, h := range g.holds {
		if h.passed.After(bound.passed) && h.until.Before(until) {
			h.until = until
		}
	}
}

// giveWay fails a pod that is back for a new hold although its last one starved another.
func (g *gate) giveWay(id algorithm.PodID) error {
	if h := g.holds[id]; h != nil && h.starved != nil {
		g.turns[id] = turn{*h.starved, time.Now().Add(2 * g.options.HoldLimit)} // long enough for a scheduler's backoff
	}
	if t, ok := g.turns[id]; ok && time.Until(t.until) > 0 {
		return fmt.Errorf("%s goes first, since it has waited in vain for this pod to be bound", t.to)
	}
	return nil
}

// screen returns an answer that no held pod could change, once there is one.
func (g *gate) screen(ctx context.Context, offer engine.Offer) (engine.OfferResult, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.await(ctx, offer)
}

// await is called with mu held, and lets go of it while it waits.
func (g *gate) await(ctx context.Context, offer engine.Offer) (engine.OfferResult, error) {
	ctx = g.unlockingForSlowWork(ctx)
	for waited := false; ; waited = true {
		lookAgain := g.expire()
		screening, err := g.cluster.FilterOffer(ctx, g.profile.Load(), offer, g.unplaced)
		var awaited *hold
		if screening.Awaits != nil {
			awaited = g.holds[screening.Awaits.ID()]
			awaited.matters = true
		} else if lookAgain = g.graceFor(screening.Peers); err != nil || time.Until(lookAgain) <= 0 || ctx.Err() != nil {
			return screening, err
		}
		if awaited != nil && awaited.waitsForClaims(g.options.HoldLimit) { // which no request should hold up the scheduler for
			return engine.OfferResult{}, fmt.Errorf("the answer depends on where %s goes, and that pod is waiting for its claims", awaited.ID())
		}
		if !waited {
			g.metrics.waits.Inc()
		}
		if g.released == nil {
			g.released = make(chan struct{})
		}
		released := g.released

		g.mu.Unlock()
		select {
		case <-released:
		case <-time.After(time.Until(lookAgain)):
		case <-ctx.Done():
		}
		g.mu.Lock()
		if ctx.Err() != nil && awaited != nil {
			awaited.starved = new(algorithm.IDOf(offer.Pod))
			return engine.OfferResult{}, fmt.Errorf("the answer depends on where %s goes, and that pod is not bound yet", awaited.ID())
		}
	}
}

// unlockingForSlowWork returns a context under which the cluster, called with mu held,
// lets go of that while it works a slow rule out. It judges the pod afresh afterwards.
func (g *gate) unlockingForSlowWork(ctx context.Context) context.Context {
	return engine.OnSlowWork(ctx, nil, func(backlog *engine.SlowWork) error {
		g.mu.Unlock()
		defer g.mu.Lock()
		return backlog.Finish(ctx)
	})
}

// peerGrace is how long after it passed a pod is waited for by peers whose filter
// it cannot change. Without that, a burst of replicas would all be scored as if
// they were the second.
const peerGrace = 500 * time.Millisecond

// graceFor returns when the last of the peers' graces ends.
func (g *gate) graceFor(peers []*engine.InFlightPod) (end time.Time) {
	profile := g.profile.Load()
	ranks := len(profile.Priorities) > 0 || slices.ContainsFunc(profile.Predicates, func(p algorithm.NamedPredicate) bool { return p.RelaxAfter > 0 })
	for i := 0; i < len(peers) && ranks; i++ {
		if at := g.holds[peers[i].ID()].passed.Add(peerGrace); at.After(end) {
			end = at
		}
	}
	return end
}

func (g *gate) unplaced(yield func(*engine.InFlightPod) bool) {
	for _, h := range g.holds {
		if !yield(h.InFlightPod) {
			return
		}
	}
}

// expire ends the holds whose time is up, and returns when the next one's will be.
func (g *gate) expire() (next time.Time) {
	now := time.Now()
	for id, h := range g.holds {
		if h.until.After(now) {
			if next.IsZero() || h.until.Before(next) {
				next = h.until
			}
			continue
		}
		if g.release(id); h.matters {
			g.metrics.expiries.Inc()
			g.options.Logger.Warn("A pod that passed filter is still not bound, and no longer counts", "pod", id.String(), "after", now.Sub(h.passed).Round(time.Second))
		}
	}
	return next
}

func (g *gate) release(id algorithm.PodID) {
	if g.holds[id] == nil {
		return
	}
	if delete(g.holds, id); g.released != nil {
		close(g.released)
		g.released = nil
	}
}

// isSettled reports whether a pod has been seen bound or deleted, so that no more news of it is due.
func (g *gate) isSettled(id algorithm.PodID) bool {
	_, ended := g.ended.Get(id)
	_, assumed := g.assumed[id]
	return ended || !assumed && g.cluster.Has(id)
}
