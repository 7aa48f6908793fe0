package extender

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/lru"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/binding"
)

// A gate closes the race between one pod's placement and the next pod's filter.
// A scheduler never says which node it chose, and asks about the next pod before
// the binding is stored. So the gate keeps a hold for each pod that has passed,
// and makes a later pod wait if any placement of those could change its answer.
type gate struct {
	cluster *algorithm.Cluster
	profile *algorithm.Profile
	options *Options
	metrics handlerMetrics

	// mu makes one step of judging a pod and holding it, and of a pod's entering
	// the cluster and losing its hold. It is taken before the cluster's lock.
	mu       sync.Mutex
	holds    map[algorithm.PodID]*hold
	released chan struct{}                 // closed, and replaced, when a hold ends; nil if nobody waits
	ended    *lru.Cache                    // the pods deleted last, whose requests may still be on the way
	assumed  map[algorithm.PodID]time.Time // the pods that bind put in the cluster, and when to check on them
}

// rememberedEnds is many seconds' worth of deletions in the busiest cluster.
const rememberedEnds = 10_000

// A hold stands for a pod that has passed filter.
type hold struct {
	*algorithm.Unplaced
	until   time.Time
	awaited bool

	// What the pod had when it passed.
	version   string
	condition *v1.PodCondition
}

func newGate(cluster *algorithm.Cluster, profile *algorithm.Profile, options *Options, metrics handlerMetrics) *gate {
	return &gate{
		cluster: cluster, profile: profile, options: options, metrics: metrics,
		holds: map[algorithm.PodID]*hold{}, ended: lru.New(rememberedEnds), assumed: map[algorithm.PodID]time.Time{},
	}
}

// admit is screen for a pod that the scheduler will go on to place.
func (g *gate) admit(ctx context.Context, offer algorithm.Offer) (algorithm.Screening, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	screening, err := g.await(ctx, offer)
	id := algorithm.IDOf(offer.Pod)
	g.release(id) // asking again means that the last attempt is over
	if screening.Passed != nil && !g.options.AtRest && !g.isSettled(id) {
		g.holds[id] = &hold{
			Unplaced: screening.Passed, until: time.Now().Add(g.options.HoldLimit),
			version: offer.Pod.ResourceVersion, condition: binding.Unscheduled(offer.Pod).DeepCopy(),
		}
	}
	return screening, err
}

// screen returns an answer that no held pod could change, once there is one.
func (g *gate) screen(ctx context.Context, offer algorithm.Offer) (algorithm.Screening, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.await(ctx, offer)
}

// await is called with mu held, and lets go of it while it waits.
func (g *gate) await(ctx context.Context, offer algorithm.Offer) (algorithm.Screening, error) {
	for waited := false; ; waited = true {
		nextExpiry := g.expire()
		screening, err := g.cluster.Screen(ctx, g.profile, offer, g.unplaced)
		if screening.Awaits == nil {
			return screening, err
		}
		if !waited {
			g.metrics.waits.Inc()
		}
		earlier := screening.Awaits.ID()
		g.holds[earlier].awaited = true
		if g.released == nil {
			g.released = make(chan struct{})
		}
		released := g.released

		g.mu.Unlock()
		select {
		case <-released:
		case <-time.After(time.Until(nextExpiry)):
		case <-ctx.Done():
		}
		g.mu.Lock()
		if ctx.Err() != nil {
			return algorithm.Screening{}, fmt.Errorf("the answer depends on where %s goes, and that pod is not bound yet", earlier)
		}
	}
}

func (g *gate) unplaced(yield func(*algorithm.Unplaced) bool) {
	for _, h := range g.holds {
		if !yield(h.Unplaced) {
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
		if g.release(id); h.awaited {
			g.metrics.expiries.Inc()
			g.options.Logger.Warn("Stopped waiting for a pod that passed filter and was never bound", "pod", id.String(), "after", g.options.HoldLimit)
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

func (g *gate) observe(pod *v1.Pod) {
	bound := pod.Spec.NodeName != ""
	if algorithm.Finished(pod) || !bound && pod.DeletionTimestamp != nil {
		g.observeEnd(pod)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if id := algorithm.IDOf(pod); bound {
		g.cluster.Set(pod)
		delete(g.assumed, id)
		g.release(id)
	} else if h := g.holds[id]; h != nil && h.isNewlyUnscheduled(pod) {
		g.release(id)
	}
}

// observeEnd takes a pod that will never hold room again.
func (g *gate) observeEnd(pod *v1.Pod) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := algorithm.IDOf(pod)
	g.cluster.Delete(pod)
	delete(g.assumed, id)
	g.release(id)
	if id.UID != "" { // without one, a namesake would be taken for it
		g.ended.Add(id, nil)
	}
}

// isNewlyUnscheduled tells the failure of the attempt that is held from that of an earlier one.
func (h *hold) isNewlyUnscheduled(pod *v1.Pod) bool {
	if order, err := resourceversion.CompareResourceVersion(pod.ResourceVersion, h.version); err == nil && order <= 0 {
		return false
	}
	condition := binding.Unscheduled(pod)
	return condition != nil && !equality.Semantic.DeepEqual(condition, h.condition)
}
