// Package reload follows a Policy as it is edited. Start at [Follower], which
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
	// Watch calls changed whenever the text may have, until ctx ends.
	Watch(ctx context.Context, changed func())
	// Object returns what events are to be about, or nil if the source is not in the cluster.
	Object() *v1.ObjectReference
}

const (
	// retryInterval is for an edit that was refused for what may pass, such as a
	// missing right, and for one that a broken watch has missed.
	retryInterval = 30 * time.Second
	// attemptLimit is mostly for listing what new rules read.
	attemptLimit = 2 * time.Minute
)

// A Follower applies each new text of a source. Every field but Events and Metrics is required.
type Follower struct {
	Source Source
	// Text is the one in force, and Policy what it says.
	Text   []byte
	Policy *policy.Policy
	// Apply must change nothing if it fails.
	Apply func(context.Context, *policy.Policy) error

	Log     *slog.Logger
	Metrics prometheus.Registerer
	Events  events.Recorder
	// Self is what events are about if the source has no object.
	Self v1.ObjectReference

	reloads *prometheus.CounterVec
	inForce prometheus.Gauge
	refusal string // the last one, while it stands
	refused []byte // its text
}

// Run follows until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	f.reloads = metrics.Counter(f.Metrics, "berth_policy_reloads_total", "Edits of the Policy, by result: applied or refused.", "result")
	f.reloads.WithLabelValues("applied")
	f.reloads.WithLabelValues("refused")
	f.inForce = metrics.Register(f.Metrics, prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "berth_policy_up_to_date", Help: "1 while the Policy in force is the one in its file or ConfigMap, and otherwise 0.",
	}))
	f.inForce.Set(1)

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
	for retry := time.Tick(retryInterval); ctx.Err() == nil; {
		select {
		case <-changes:
			f.attempt(ctx, true)
		case <-retry:
			// A file's watch cannot fall behind, and knows better when the file has been written.
			if inCluster := f.Source.Object() != nil; inCluster || f.refusal != "" {
				f.attempt(ctx, inCluster)
			}
		case <-ctx.Done():
		}
	}
}

func (f *Follower) attempt(ctx context.Context, takeNewText bool) {
	limited, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	var applied *policy.Policy
	text, err := f.Source.Read(limited)
	switch {
	case !takeNewText && !bytes.Equal(text, f.refused):
		return
	case err == nil && !bytes.Equal(text, f.Text):
		applied, err = f.apply(limited, text)
	}
	if f.refused = text; ctx.Err() == nil {
		f.report(ctx, applied, err)
	}
}

func (f *Follower) apply(ctx context.Context, text []byte) (*policy.Policy, error) {
	p, err := policy.Read(f.Source.String(), bytes.NewReader(text))
	if p == nil {
		return nil, err
	} else if p.IsBlank() { // as when an editor has been cut short
		return nil, errors.New(f.Source.String() + " is empty; to return to the default rules, write {}")
	}
	for _, warning := range p.Warnings() {
		isNew := !slices.ContainsFunc(f.Policy.Warnings(), func(old policy.Fault) bool { return old.Cause == warning.Cause })
		if warning.Path == "" && isNew && entries(p) < entries(f.Policy) {
			return nil, fmt.Errorf("rules would be lost, perhaps by a slip: %w", warning)
		}
	}
	if err := f.Apply(ctx, p); err != nil { // which repeats the faults that Read found
		return nil, err
	}
	f.Text, f.Policy = text, p
	return p, nil
}

func entries(p *policy.Policy) int { return len(p.Predicates) + len(p.Priorities) + len(p.Extenders) }

func (f *Follower) report(ctx context.Context, applied *policy.Policy, err error) {
	log := f.Log.With("source", f.Source.String())
	switch {
	case err == nil:
		f.refusal = ""
		if f.inForce.Set(1); applied == nil {
			return
		}
		for _, warning := range applied.Warnings() {
			log.Warn("The Policy has a doubtful part", "warning", warning.Error())
		}
		log.Info("Reloaded the Policy", "predicates", len(applied.Predicates), "priorities", len(applied.Priorities), "extenders", len(applied.Extenders))
		f.reloads.WithLabelValues("applied").Inc()
		f.record(ctx, events.Event{Reason: "PolicyReloaded", Note: "The Policy in " + f.Source.String() + " is in force"})
	case err.Error() != f.refusal:
		f.refusal = err.Error()
		f.inForce.Set(0)
		log.Error("Kept the last good Policy, since the new one cannot be used", "err", err)
		f.reloads.WithLabelValues("refused").Inc()
		f.record(ctx, events.Event{Warning: true, Reason: "PolicyRefused", Note: "The last good Policy stays in force: " + f.refusal})
	}
}

func (f *Follower) record(ctx context.Context, e events.Event) {
	if f.Events == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	e.About, e.Time, e.Action = *cmp.Or(f.Source.Object(), &f.Self), time.Now(), "Reloading"
	if err := f.Events.Record(ctx, e); err != nil {
		f.Log.Warn("Could not write an event", "reason", e.Reason, "err", err)
	}
}
