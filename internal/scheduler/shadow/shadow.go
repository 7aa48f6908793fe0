// Package shadow judges the bindings of other schedulers, and changes nothing.
// Start at [New].
package shadow

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

// An Auditor keeps a cluster up to date, and judges each pod that enters it.
type Auditor struct {
	cluster            *engine.Cluster
	profileOf          atomic.Pointer[func(*v1.Pod) *algorithm.Profile]
	log                *slog.Logger
	bindings, refusals *prometheus.CounterVec
	judging            atomic.Pointer[context.Context]
}

// New returns an auditor that judges nothing before [Auditor.Run].
func New(cluster *engine.Cluster, log *slog.Logger, r prometheus.Registerer) *Auditor {
	a := &Auditor{
		cluster: cluster, log: log,
		bindings: metrics.Counter(r, "berth_shadow_bindings_total",
			"Other schedulers' bindings, by what the Policy would have done: allowed, refused or unknown.", "result"),
		refusals: metrics.Counter(r, "berth_shadow_refusals_total",
			"Other schedulers' bindings that the Policy would have refused, by rule.", "rule"),
	}
	for _, result := range []string{"allowed", "refused", "unknown"} {
		a.bindings.WithLabelValues(result)
	}
	return a
}

// SetProfiles gives the rules that bindings are judged by from now on. Call it before [Auditor.Run].
func (a *Auditor) SetProfiles(of func(*v1.Pod) *algorithm.Profile) { a.profileOf.Store(&of) }

// Run judges until ctx ends. Call it once every watch has listed.
func (a *Auditor) Run(ctx context.Context) {
	a.judging.Store(&ctx)
	defer a.judging.Store(nil)
	a.log.Info("Judging other schedulers' bindings")
	<-ctx.Done()
}

// Set takes an object that was added or updated.
func (a *Auditor) Set(obj metav1.Object) {
	pod, isPod := obj.(*v1.Pod)
	if ctx := a.judging.Load(); isPod && ctx != nil && wasScheduled(pod) && !a.cluster.Has(algorithm.IDOf(pod)) {
		a.judge(*ctx, pod)
	}
	a.cluster.Set(obj)
}

// Delete takes an object that was deleted.
func (a *Auditor) Delete(obj metav1.Object) { a.cluster.Delete(obj) }

// wasScheduled tells a pod that has just been bound from one that was created on its node.
func wasScheduled(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodScheduled && c.Status == v1.ConditionTrue
	})
}

// settlingTime is how long a refusal waits to be confirmed. A scheduler's Bindings are not stored quite in the
// order in which it decided on them, so one can seem to break a spread constraint until the others have come.
const settlingTime = time.Second

func (a *Auditor) judge(ctx context.Context, pod *v1.Pod) {
	profile := (*a.profileOf.Load())(pod)
	refusal, known := a.check(ctx, profile, pod)
	switch {
	case !known:
		a.bindings.WithLabelValues("unknown").Inc()
	case refusal == nil:
		a.bindings.WithLabelValues("allowed").Inc()
	default:
		time.AfterFunc(settlingTime, func() { a.confirm(ctx, profile, pod, refusal) })
	}
}

func (a *Auditor) confirm(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, refusal *algorithm.Refusal) {
	if again, _ := a.check(ctx, profile, pod); again == nil {
		a.bindings.WithLabelValues("unknown").Inc()
		return
	}
	a.refusals.WithLabelValues(refusal.Rule).Inc()
	a.logFor(pod).Warn("The Policy would have refused a binding", "rule", refusal.Rule, "reason", refusal.Text)
	a.bindings.WithLabelValues("refused").Inc()
}

func (a *Auditor) check(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod) (_ *algorithm.Refusal, known bool) {
	result, err := a.cluster.FilterOffer(ctx, profile, engine.Offer{Pod: pod, Nodes: []string{pod.Spec.NodeName}}, nil)
	if err != nil && ctx.Err() == nil {
		a.logFor(pod).Warn("Could not judge a binding", "err", err)
	}
	if err != nil || result.Unknown > 0 {
		return nil, false
	}
	return result.Refusals[0], true
}

func (a *Auditor) logFor(pod *v1.Pod) *slog.Logger {
	return a.log.With("pod", algorithm.IDOf(pod).String(), "node", pod.Spec.NodeName, "schedulerName", pod.Spec.SchedulerName)
}
