package factory

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
	"github.com/berth-scheduler/berth/internal/rules/load"
)

const (
	// pollInterval is metrics-server's usual resolution.
	pollInterval = 15 * time.Second
	pollTimeout  = 10 * time.Second
)

// pollMetrics stands in for the watches of NodeMetrics and PodMetrics until ctx ends. After a failure the
// last figures stay, and the rules stop using them once they are too old. So an outage stops nothing.
func (s *watchSet) pollMetrics(ctx context.Context, nodes *resourceWatch) {
	o := s.factory.options
	from, _ := s.factory.sourceOf(algorithm.PodMetrics)
	pods := newResourceWatch(from, nodes.handler)
	defer pods.forgetAll()
	failures := metrics.Counter(o.Metrics, "berth_usage_poll_errors_total", "Failed attempts to read metrics.k8s.io.").WithLabelValues()
	unmeasured := metrics.Register(o.Metrics, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "berth_nodes_without_usage", Help: "Nodes whose measured use is missing or over 3 minutes old, so that rules use their requests.",
	}, s.countUnmeasured))
	if o.Metrics != nil {
		defer o.Metrics.Unregister(unmeasured) // or else its alert would fire once a new Policy no longer reads the figures
	}
	markListed := nodes.markListed
	nodes.markListed = func() {} // no pod is placed until the figures of pods are there too

	alerts := rate.Sometimes{Interval: 5 * time.Minute}
	ticker := o.Clock.NewTicker(pollInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// A pod that has figures is taken to show in those of its node, so the nodes' must never be the older ones.
		podFigures, podsErr := pods.poll(ctx)
		nodeFigures, err := nodes.poll(ctx)
		if err == nil {
			err = nodes.Replace(nodeFigures, "")
		}
		if err == nil && podsErr == nil {
			err = pods.Replace(podFigures, "")
		}
		if err := errors.Join(err, podsErr); err != nil && ctx.Err() == nil {
			failures.Inc()
			alerts.Do(func() {
				o.Logger.Warn("Could not read metrics.k8s.io; requests stand in for figures that are too old", "err", err)
			})
		}
		nodes.mayNotList.Store(nodes.mayNotList.Load() || pods.mayNotList.Load())
		markListed()
		select {
		case <-ticker.C():
		case <-ctx.Done():
		}
	}
}

func (w *resourceWatch) poll(ctx context.Context) (items []any, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	list, err := w.list(ctx)
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		items = append(items, item)
		return nil
	})
	return items, err
}

func (s *watchSet) countUnmeasured() (nodes float64) {
	s.cluster.Inspect(func(v *algorithm.View) { nodes = float64(len(load.Unmeasured(v))) })
	return nodes
}
