package scheduler

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

// schedulerMetrics have kube-scheduler's names, labels and buckets, apart from those that start with berth.
type schedulerMetrics struct {
	pending                        *prometheus.GaugeVec
	incoming, attempts, rejections *prometheus.CounterVec
	relaxations, audits            *prometheus.CounterVec
	attemptSeconds, phaseSeconds   *prometheus.HistogramVec
	podSeconds                     *prometheus.HistogramVec
	judgeSeconds, tries, victims   prometheus.Observer
	preemptions                    prometheus.Counter
	slowPods                       prometheus.Gauge
}

func newSchedulerMetrics(r prometheus.Registerer, cluster *engine.Cluster) *schedulerMetrics {
	doubling := prometheus.ExponentialBuckets
	m := &schedulerMetrics{
		pending: metrics.Register(r, prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "scheduler_pending_pods", Help: "Pods that wait for a node, by queue: active, backoff, unschedulable or gated.",
		}, []string{"queue"})),
		slowPods: metrics.Register(r, prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "berth_slow_pods", Help: "Pods that wait for a long search for devices, or for a slow rule.",
		})),
		incoming: metrics.Counter(r, "scheduler_queue_incoming_pods_total",
			"Pods that entered a queue, by queue and event.", "queue", "event"),
		attempts: metrics.Counter(r, "scheduler_schedule_attempts_total",
			"Attempts, by result: scheduled, unschedulable or error.", "result", "profile"),
		rejections: metrics.Counter(r, "berth_rejections_total",
			"Attempts in which a pod fitted nowhere, by each rule that refused a node.", "rule"),
		relaxations: metrics.Relaxations(r),
		audits:      metrics.AuditRefusals(r),
		attemptSeconds: metrics.Histogram(r, "scheduler_scheduling_attempt_duration_seconds",
			"Time of an attempt, binding included.", doubling(0.001, 2, 15), "result", "profile"),
		phaseSeconds: metrics.Histogram(r, "scheduler_framework_extension_point_duration_seconds",
			"Time of a part of an attempt. Filter includes scoring.",
			doubling(0.0001, 2, 12), "extension_point", "status", "profile"),
		podSeconds: metrics.Histogram(r, "scheduler_pod_scheduling_sli_duration_seconds",
			"Time from a pod's entering the queue to its binding.", doubling(0.01, 2, 20), "attempts"),
		judgeSeconds: metrics.Histogram(r, "scheduler_scheduling_algorithm_duration_seconds",
			"Time taken to judge a pod.", doubling(0.001, 2, 15)).WithLabelValues(),
		tries: metrics.Histogram(r, "scheduler_pod_scheduling_attempts",
			"Attempts that a pod took until it was bound.", doubling(1, 2, 5)).WithLabelValues(),
		victims:     metrics.Histogram(r, "scheduler_preemption_victims", "Victims of a preemption.", doubling(1, 2, 7)).WithLabelValues(),
		preemptions: metrics.Counter(r, "scheduler_preemption_attempts_total", "Searches for victims.").WithLabelValues(),
	}
	for _, st := range []state{gated, queued, unschedulable, backingOff} {
		m.pending.WithLabelValues(st.queue())
	}
	sizes := prometheus.NewDesc("scheduler_cache_size", "What the scheduler holds, by type.", []string{"type"}, nil)
	metrics.Register(r, cacheSize{cluster, sizes})
	return m
}

// queue returns kube-scheduler's name for the state, or "" if a pod in it is in no queue.
func (st state) queue() string {
	switch st {
	case gated, waitingForClaims:
		return "gated"
	case queued, inExtenderQueue:
		return "active"
	case unschedulable:
		return "unschedulable"
	case backingOff:
		return "backoff"
	default:
		return ""
	}
}

func (m *schedulerMetrics) moved(from, to state) {
	if from == inSlowQueue {
		m.slowPods.Dec()
	}
	if to == inSlowQueue {
		m.slowPods.Inc()
	}
	if queue := from.queue(); queue != "" {
		m.pending.WithLabelValues(queue).Dec()
	}
	queue, event := to.queue(), "ScheduleAttemptFailure"
	switch {
	case queue == "":
		return
	case from == unseen:
		event = "UnscheduledPodAdd"
	case to == inExtenderQueue: // it was counted as incoming when it entered the active queue
		m.pending.WithLabelValues(queue).Inc()
		return
	case from == inSlowQueue:
		event = "SlowWorkComplete"
	case from == backingOff:
		event = "BackoffComplete"
	case to == queued:
		event = "ClusterEvent"
	}
	m.pending.WithLabelValues(queue).Inc()
	m.incoming.WithLabelValues(queue, event).Inc()
}

func (m *schedulerMetrics) phase(pod *v1.Pod, name string, err error, took time.Duration) {
	status := "Success"
	if err != nil {
		status = "Error"
	}
	m.phaseSeconds.WithLabelValues(name, status, pod.Spec.SchedulerName).Observe(took.Seconds())
}

func (m *schedulerMetrics) judged(a attempt, j judgement, now time.Time) {
	if j.filtered.IsZero() {
		return
	}
	filtering := j.filtered.Sub(a.began)
	m.judgeSeconds.Observe(filtering.Seconds())
	if j.Rejection == nil || a.profile.Preemption.Disabled {
		m.phase(a.pod, "Filter", j.err, filtering)
		return
	}
	m.preemptions.Inc()
	m.phase(a.pod, "Filter", nil, filtering)
	m.phase(a.pod, "PostFilter", j.err, now.Sub(j.filtered))
}

func (m *schedulerMetrics) attempted(pod *v1.Pod, result string, took time.Duration) {
	m.attempts.WithLabelValues(result, pod.Spec.SchedulerName).Inc()
	m.attemptSeconds.WithLabelValues(result, pod.Spec.SchedulerName).Observe(took.Seconds())
}

func (m *schedulerMetrics) rejected(r *algorithm.Rejection) {
	counted := map[string]bool{}
	for _, cause := range r.Causes {
		if !counted[cause.Rule] {
			counted[cause.Rule] = true
			m.rejections.WithLabelValues(cause.Rule).Inc()
		}
	}
}

func (m *schedulerMetrics) scheduled(e *entry, now time.Time) {
	const mostAttempts = 15 // beyond which a label would tell nothing
	attempts := strconv.Itoa(min(e.attempts, mostAttempts))
	if e.attempts >= mostAttempts {
		attempts += "+"
	}
	m.attempted(e.pod, "scheduled", now.Sub(e.attempted))
	m.tries.Observe(float64(e.attempts))
	m.podSeconds.WithLabelValues(attempts).Observe(now.Sub(e.entered).Seconds())
}

type cacheSize struct {
	cluster *engine.Cluster
	desc    *prometheus.Desc
}

func (c cacheSize) Describe(to chan<- *prometheus.Desc) { to <- c.desc }

func (c cacheSize) Collect(to chan<- prometheus.Metric) {
	size := c.cluster.Size()
	counts := map[string]int{"nodes": size.Nodes, "pods": size.Pods, "assumed_pods": size.Assumed, "nominated_pods": size.Nominated}
	for kind, n := range counts {
		to <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(n), kind)
	}
}
