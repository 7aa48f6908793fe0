// Package metrics registers Prometheus collectors that several values may share.
// Start at [Register].
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// Register returns the collector to use: the one given, or an equal one that is
// registered already. A nil registerer registers nothing.
func Register[C prometheus.Collector](r prometheus.Registerer, c C) C {
	if r == nil {
		return c
	}
	if duplicate, ok := errors.AsType[prometheus.AlreadyRegisteredError](r.Register(c)); ok {
		if existing, ok := duplicate.ExistingCollector.(C); ok {
			return existing
		}
	}
	return c
}

// Counter registers a counter with labels.
func Counter(r prometheus.Registerer, name, help string, labels ...string) *prometheus.CounterVec {
	return Register(r, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
}

// Histogram registers a histogram with labels.
func Histogram(r prometheus.Registerer, name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return Register(r, prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels))
}

// Relaxations registers a counter that the scheduler and the extender share.
func Relaxations(r prometheus.Registerer) *prometheus.CounterVec {
	return Counter(r, "berth_relaxations_total",
		"Pods that were placed in spite of a predicate because its relaxAfter had passed, by rule.", "rule")
}

// AuditRefusals registers another counter that those two share.
func AuditRefusals(r prometheus.Registerer) *prometheus.CounterVec {
	return Counter(r, "berth_audit_refusals_total", "Placements that a predicate in audit mode would have refused, by rule.", "rule")
}
