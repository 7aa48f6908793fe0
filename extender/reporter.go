package extender

import (
	"context"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
	"github.com/berth-scheduler/berth/internal/scheduler/decisions"
)

// A reporter audits placements and writes the decision log. A scheduler never tells an extender which
// node it chose, so the reporter remembers each pod from its request to filter until the watch shows it bound.
type reporter struct {
	cluster   *engine.Cluster
	recent    *lru.Cache     // of filteredPod, by pod
	decisions *decisions.Log // nil if there is none
	audits    *prometheus.CounterVec
	onAudited func(algorithm.PodID, string, algorithm.Refusal)
}

// A filteredPod is what is remembered of the last request to filter for a pod.
type filteredPod struct {
	profile   *algorithm.Profile
	pod       *v1.Pod             // as it was then, with the condition that relaxAfter counts from
	passed    *engine.InFlightPod // nil if no node passed
	refusedBy map[string]int
	waived    []string
}

// reportLimit is how long slow rules can hold up the watch for one pod's report.
const reportLimit = 250 * time.Millisecond

func newReporter(cluster *engine.Cluster, o Options) reporter {
	log := decisions.NewLog(o.DecisionLog, o.Logger, o.Metrics)
	return reporter{cluster, lru.New(cacheSize), log, metrics.AuditRefusals(o.Metrics), o.OnAudited}
}

// expect makes the series of each audited rule exist, so that one that would refuse nothing shows as 0.
func (r reporter) expect(profile *algorithm.Profile) {
	for _, predicate := range profile.Audited {
		r.audits.WithLabelValues(predicate.Name)
	}
}

// filtered takes the answer to a request. A refusal is logged at once, unless it repeats the pod's last one.
func (r reporter) filtered(profile *algorithm.Profile, pod *v1.Pod, result engine.OfferResult) {
	if r.decisions == nil && len(profile.Audited) == 0 {
		return
	}
	id := algorithm.IDOf(pod)
	last, known := r.last(id)
	r.recent.Add(id, filteredPod{profile, pod, result.Passed, result.RefusedBy, result.Waived})
	isRepeat := known && last.passed == nil && maps.Equal(last.refusedBy, result.RefusedBy)
	if r.decisions != nil && result.Passed == nil && !isRepeat {
		d := decisions.New(time.Now(), id, profile, engine.Ranking{RefusedBy: result.RefusedBy}, nil)
		d.Message = "none of the nodes that the scheduler offered passed"
		r.decisions.Add(d)
	}
}

func (r reporter) last(id algorithm.PodID) (filteredPod, bool) {
	last, known := r.recent.Get(id)
	pod, _ := last.(filteredPod)
	return pod, known
}

// observe takes a pod from the watch, before the cluster does.
func (r reporter) observe(pod *v1.Pod) {
	id, node := algorithm.IDOf(pod), pod.Spec.NodeName
	last, known := r.last(id)
	if node == "" || !known || last.passed == nil {
		return
	}
	r.recent.Remove(id)
	ctx, cancel := context.WithTimeout(context.Background(), reportLimit)
	defer cancel()

	audited, _ := r.cluster.Audit(ctx, last.profile, last.pod, node) // an error means that a rule was too slow to audit
	for _, refusal := range audited {
		r.audits.WithLabelValues(refusal.Rule).Inc()
		if r.onAudited != nil {
			r.onAudited(id, node, refusal)
		}
	}
	if r.decisions == nil {
		return
	}
	ranking, _ := r.cluster.RankBinding(ctx, last.profile, last.pod, node, last.passed) // without scores, the node is still worth a line
	ranking.RefusedBy = last.refusedBy
	d := decisions.New(time.Now(), id, last.profile, ranking, audited)
	d.Node, d.Waived = node, last.waived
	r.decisions.Add(d)
}
