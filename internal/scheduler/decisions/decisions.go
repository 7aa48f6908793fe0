// Package decisions writes the decision log, which has a line of JSON for each decision of a scheduler. Start at [NewLog].
package decisions

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

// A Decision is one line of the log. Its JSON keys are a contract.
type Decision struct {
	Time   time.Time `json:"time"`
	Pod    string    `json:"pod"`
	UID    types.UID `json:"uid,omitempty"`
	Policy string    `json:"policy"`

	// Node is unset if the pod fits nowhere, and Message then says why.
	Node     string             `json:"node,omitempty"`
	Score    *int64             `json:"score,omitempty"`
	Scores   map[string]int64   `json:"scores,omitempty"`
	RunnerUp *engine.RankedNode `json:"runnerUp,omitempty"`
	Message  string             `json:"message,omitempty"`

	Feasible int            `json:"feasible"`
	Refusals map[string]int `json:"refusals,omitempty"`
	Waived   []string       `json:"waived,omitempty"`
	Audited  []string       `json:"auditRefusals,omitempty"`

	Nominated string   `json:"nominatedNode,omitempty"`
	Victims   []string `json:"victims,omitempty"`
}

// New returns the decision that a ranking led to. The audited refusals are those of the chosen node.
func New(at time.Time, pod algorithm.PodID, profile *algorithm.Profile, ranking engine.Ranking, audited []algorithm.Refusal) *Decision {
	d := &Decision{
		Time: at.UTC(), Pod: pod.String(), UID: pod.UID, Policy: profile.Digest,
		RunnerUp: ranking.RunnerUp, Feasible: ranking.Feasible, Refusals: ranking.RefusedBy,
	}
	if chosen := ranking.Chosen; chosen != nil {
		d.Node, d.Score, d.Scores = chosen.Name, &chosen.Score, chosen.Scores
	}
	for _, refusal := range audited {
		d.Audited = append(d.Audited, refusal.Rule)
	}
	return d
}

const (
	// maxQueued is some seconds' worth of decisions in the busiest cluster.
	maxQueued = 10_000
	// drainLimit is how long the lines that are waiting get when the log is stopped.
	drainLimit = time.Second
	// batchSize is how many bytes are collected for one write. A batch always ends with a whole line.
	batchSize = 32 << 10
)

// A Log takes decisions without waiting for its writer. It is safe for concurrent use.
type Log struct {
	to      io.Writer
	waiting chan *Decision
	dropped prometheus.Counter
	log     *slog.Logger
	alerts  rate.Sometimes
}

// NewLog returns a log that writes nothing before [Log.Run]. For a nil writer it returns nil, which can only be run.
func NewLog(to io.Writer, log *slog.Logger, r prometheus.Registerer) *Log {
	if to == nil {
		return nil
	}
	dropped := metrics.Counter(r, "berth_decision_log_dropped_total", "Decisions left out because the log was too slow or failed.")
	return &Log{
		to: to, waiting: make(chan *Decision, maxQueued), dropped: dropped.WithLabelValues(),
		log: log, alerts: rate.Sometimes{Interval: time.Minute},
	}
}

// Add queues a decision or, if too many are waiting, drops it.
func (l *Log) Add(d *Decision) {
	select {
	case l.waiting <- d:
	default:
		l.dropped.Inc()
	}
}

// Run writes until ctx ends, and then gives what is waiting a moment more. A write that hangs is left behind.
func (l *Log) Run(ctx context.Context) {
	if l == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.serve(ctx)
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(drainLimit):
	}
}

func (l *Log) serve(ctx context.Context) {
	var batch bytes.Buffer
	encoder := jsontext.NewEncoder(&batch, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	for lines := 0; ctx.Err() == nil || len(l.waiting) > 0; {
		select {
		case d := <-l.waiting:
			_ = json.MarshalEncode(encoder, d) // strings and numbers cannot fail to encode
			lines++
		case <-ctx.Done():
		}
		if lines == 0 || len(l.waiting) > 0 && batch.Len() < batchSize {
			continue
		}
		if _, err := l.to.Write(batch.Bytes()); err != nil {
			l.dropped.Add(float64(lines))
			l.alerts.Do(func() { l.log.Warn("Could not write the decision log", "err", err) })
		}
		batch.Reset()
		lines = 0
	}
}
