package extender

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

type handlerMetrics struct {
	requests        *prometheus.CounterVec
	seconds         *prometheus.HistogramVec
	waits, expiries prometheus.Counter
}

func newHandlerMetrics(r prometheus.Registerer) handlerMetrics {
	return handlerMetrics{
		requests: register(r, prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_extender_requests_total", Help: "Requests from schedulers, by verb and result: answered, failed or bad_request.",
		}, []string{"verb", "result"})),
		seconds: register(r, prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_extender_request_duration_seconds", Help: "Time taken over a request from a scheduler, waiting included.", Buckets: buckets(),
		}, []string{"verb"})),
		waits: register(r, prometheus.NewCounter(prometheus.CounterOpts{
			Name: "berth_extender_waits_total", Help: "Times that a request had to wait for an earlier pod to be placed.",
		})),
		expiries: register(r, prometheus.NewCounter(prometheus.CounterOpts{
			Name: "berth_extender_expired_holds_total", Help: "Pods that were waited for until the hold limit. Rules that count pods may have been broken since.",
		})),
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
		calls: register(r, prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_extender_calls_total", Help: "Calls to the Policy's extenders, by extender, verb and result: answered or failed.",
		}, []string{"extender", "verb", "result"})),
		seconds: register(r, prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_extender_call_duration_seconds", Help: "Time taken by a call to one of the Policy's extenders.", Buckets: buckets(),
		}, []string{"extender", "verb"})),
	}
}

// buckets run from 100 µs to 6.5 s.
func buckets() []float64 { return prometheus.ExponentialBuckets(0.0001, 4, 9) }

// register returns the collector to use: the one given, or its twin that is registered already.
func register[C prometheus.Collector](r prometheus.Registerer, c C) C {
	if r == nil {
		return c
	}
	if twin, ok := errors.AsType[prometheus.AlreadyRegisteredError](r.Register(c)); ok {
		if existing, ok := twin.ExistingCollector.(C); ok {
			return existing
		}
	}
	return c
}
