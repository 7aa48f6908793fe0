package extender

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/lru"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

// relaxing remembers what filter found of the predicates that have a relaxAfter.
type relaxing struct {
	opensAt  *lru.Cache // by pod, when a node with room will accept it; a request to preempt does not list such nodes
	reported *lru.Cache // the pods whose waivers have been reported
	waivers  *prometheus.CounterVec
	onWaived func(algorithm.PodID, string)
}

func newRelaxing(options Options) relaxing {
	return relaxing{lru.New(cacheSize), lru.New(cacheSize), metrics.Relaxations(options.Metrics), options.OnWaived}
}

func (r relaxing) note(id algorithm.PodID, result engine.OfferResult, dryRun bool) {
	if result.Passed == nil && !result.OpensAt.IsZero() {
		r.opensAt.Add(id, result.OpensAt)
	} else {
		r.opensAt.Remove(id)
	}
	if _, reported := r.reported.Get(id); reported || dryRun || result.Waived == nil {
		return
	}
	r.reported.Add(id, nil)
	for _, rule := range result.Waived {
		r.waivers.WithLabelValues(rule).Inc()
		if r.onWaived != nil {
			r.onWaived(id, rule)
		}
	}
}

// attemptLimit is how long after a request to filter the same attempt's request to preempt may come.
const attemptLimit = 10 * time.Second

// isOnlyWaiting reports whether a node has room for the pod, and will take it once predicates relax.
func (h *Handler) isOnlyWaiting(id algorithm.PodID) (waiting bool) {
	if at, ok := h.relaxing.opensAt.Get(id); ok {
		h.cluster.Inspect(func(v *algorithm.View) { waiting = at.(time.Time).Add(attemptLimit).After(v.Now()) })
	}
	return waiting
}
