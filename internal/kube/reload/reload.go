// Package reload applies edits of a Policy while berth runs. Start at [Follower], which
// takes a [File] or a [ConfigMap].
package reload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
	"github.com/berth-scheduler/berth/policy"
)

// A Source is where a Policy is kept. String names it in messages.
type Source interface {
	String() string
	Read(ctx context.Context) ([]byte, error)
	// Watch calls changed whenever the text may have changed, until ctx ends.
	Watch(ctx context.Context, changed func())
	// Object returns the object to record events on, or nil if the source is not in the cluster.
	Object() *v1.ObjectReference
}

const (
	// retryInterval is how often to retry an edit that failed, perhaps for a passing reason
	// such as a missing permission. It also catches an edit that a broken watch has missed.
	retryInterval = 30 * time.Second
	// reloadTimeout is long because new rules may need new informers to sync.
	reloadTimeout = 2 * time.Minute
)

// A Follower watches a source and applies each new Policy in it. Every field but Events and Metrics is required.
type Follower struct {
	Source Source
	// Policy is the one in use, and Text is what it was parsed from.
	Text   []byte
	Policy *policy.Policy
	// Apply must change nothing if it fails.
	Apply func(context.Context, *policy.Policy) error

	Log     *slog.Logger
	Metrics prometheus.Registerer
	Events  events.Recorder
	// Self is the object to record events on if the source has no object.
	Self v1.ObjectReference

	reloads   *prometheus.CounterVec
	upToDate  prometheus.Gauge
	lastError string // why the last reload failed, or "" if it succeeded
	lastText  []byte // what the last reload read
}

// Run watches and reloads until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	f.reloads = metrics.Counter(f.Metrics, "berth_policy_reloads_total", "Edits of the Policy, by result: applied or refused.", "result")
	f.reloads.WithLabelValues("applied")
	f.reloads.WithLabelValues("refused")
	f.upToDate = metrics.Register(f.Metrics, prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "berth_policy_up_to_date", Help: "1 while the Policy in force is the one in its file or ConfigMap, and otherwise 0.",
	}))
	f.upToDate.Set(1)

	changes := make(chan struct{}, 1)
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() {
		f.Source.Watch(ctx, func() {
			select {
			case changes <- struct{}{}:
			default:
			}
		})
	})
	retry := time.Tick(retryInterval)
	for ctx.Err() == nil {
		select {
		case <-changes:
			f.reload(ctx, true)
		case <-retry:
			// For a file, retry only the text that failed. New text may be half written, and its watch will report it.
			inCluster := f.Source.Object() != nil
			if inCluster || f.lastError != "" {
				f.reload(ctx, inCluster)
			}
		case <-ctx.Done():
		}
	}
}

func (f *Follower) reload(ctx context.Context, acceptNewText bool) {
	limited, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	text, err := f.Source.Read(limited)
	if !acceptNewText && !bytes.Equal(text, f.lastText) {
		return
	}
	f.lastText = text
	var applied *policy.Policy
	if err == nil && !bytes.Equal(text, f.Text) {
		applied, err = f.apply(limited, text)
	}
	if ctx.Err() == nil {
		f.report(ctx, applied, err)
	}
}

func (f *Follower) apply(ctx context.Context, text []byte) (*policy.Policy, error) {
	p, err := policy.Read(f.Source.String(), bytes.NewReader(text))
	if p == nil {
		return nil, err
	}
	if p.IsBlank() { // probably an interrupted write
		return nil, errors.New(f.Source.String() + " is empty; to return to the default rules, write {}")
	}
	// A new warning at the top level, together with fewer rules, suggests a misspelt key such as "predicats".
	for _, warning := range p.Warnings() {
		isNew := !slices.ContainsFunc(f.Policy.Warnings(), func(old policy.Fault) bool { return old.Cause == warning.Cause })
		if warning.Path == "" && isNew && ruleCount(p) < ruleCount(f.Policy) {
			return nil, fmt.Errorf("rules would be lost, perhaps by a slip: %w", warning)
		}
	}
	if err := f.Apply(ctx, p); err != nil { // this also returns any faults that Read found
		return nil, err
	}
	f.Text = text
	f.Policy = p
	return p, nil
}

func ruleCount(p *policy.Policy) int { return len(p.Predicates) + len(p.Priorities) + len(p.Extenders) }

// report logs and records the result of a reload. The same error is reported only once.
func (f *Follower) report(ctx context.Context, applied *policy.Policy, err error) {
	log := f.Log.With("source", f.Source.String())
	switch {
	case err == nil:
		f.lastError = ""
		f.upToDate.Set(1)
		if applied == nil {
			return
		}
		for _, warning := range applied.Warnings() {
			log.Warn("The Policy has a doubtful part", "warning", warning.Error())
		}
		log.Info("Reloaded the Policy",
			"predicates", len(applied.Predicates), "priorities", len(applied.Priorities), "extenders", len(applied.Extenders))
		f.reloads.WithLabelValues("applied").Inc()
		f.record(ctx, events.Event{Reason: "PolicyReloaded", Note: "The Policy in " + f.Source.String() + " is in force"})
	case err.Error() != f.lastError:
		f.lastError = err.Error()
		f.upToDate.Set(0)
		log.Error("Kept the last good Policy, since the new one cannot be used", "err", err)
		f.reloads.WithLabelValues("refused").Inc()
		f.record(ctx, events.Event{Warning: true, Reason: "PolicyRefused", Note: "The last good Policy stays in force: " + f.lastError})
	}
}

func (f *Follower) record(ctx context.Context, e events.Event) {
	if f.Events == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	e.About = *cmp.Or(f.Source.Object(), &f.Self)
	e.Time = time.Now()
	e.Action = "Reloading"
	if err := f.Events.Record(ctx, e); err != nil {
		f.Log.Warn("Could not write an event", "reason", e.Reason, "err", err)
	}
}
