package extender

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

type handlerMetrics struct {
	requests        *prometheus.CounterVec
	seconds         *prometheus.HistogramVec
	waits, expiries prometheus.Counter
}

func newHandlerMetrics(r prometheus.Registerer) handlerMetrics {
	return handlerMetrics{
		requests: metrics.Counter(r, "berth_extender_requests_total",
			"Requests from schedulers, by verb and result: answered, failed or bad_request.", "verb", "result"),
		seconds: metrics.Histogram(r, "berth_extender_request_duration_seconds",
			"Time taken over a request from a scheduler, waiting included.", buckets(), "verb"),
		waits: metrics.Counter(r, "berth_extender_waits_total",
			"Times that a request had to wait for an earlier pod to be placed.").WithLabelValues(),
		expiries: metrics.Counter(r, "berth_extender_expired_holds_total",
			"Pods that passed filter and were not bound within the hold limit. "+
				"Rules that count pods may have been broken since.").WithLabelValues(),
	}
}

type verbMetrics struct {
	answered, failed, bad prometheus.Counter
	seconds               prometheus.Observer
}

// forVerb also makes the series exist, so that one at 0 shows that nobody has called.
func (m handlerMetrics) forVerb(verb string) verbMetrics {
	return verbMetrics{
		answered: m.requests.WithLabelValues(verb, "answered"),
		failed:   m.requests.WithLabelValues(verb, "failed"),
		bad:      m.requests.WithLabelValues(verb, "bad_request"),
		seconds:  m.seconds.WithLabelValues(verb),
	}
}

type clientMetrics struct {
	calls   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

func newClientMetrics(r prometheus.Registerer) clientMetrics {
	return clientMetrics{
		calls: metrics.Counter(r, "berth_extender_calls_total",
			"Calls to the Policy's extenders, by extender, verb and result: answered or failed.", "extender", "verb", "result"),
		seconds: metrics.Histogram(r, "berth_extender_call_duration_seconds",
			"Time taken by a call to one of the Policy's extenders.", buckets(), "extender", "verb"),
	}
}

// buckets run from 100 µs to 6.5 s.
func buckets() []float64 { return prometheus.ExponentialBuckets(0.0001, 4, 9) }
