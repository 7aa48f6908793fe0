package factory

import (
	"context"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/policy"
)

// ExtenderOptions set up an [Extender]. Every field is optional.
type ExtenderOptions struct {
	// EnableBind lets any caller bind pods with the rights of the factory's client.
	EnableBind bool
	// These are as in [extender.Options].
	MaxWait, HoldLimit time.Duration
}

// An Extender is an [extender.Handler] on a live cluster. A [ConfigFactory] creates one.
type Extender struct {
	watchSet watchSet
	profile  *algorithm.Profile // guarded by watchSet.mu
	handler  *extender.Handler
	events   *events.Queue
}

// CreateExtender returns an extender with the rules of [Registry.BuildExtender].
// Mount it on a server, and run it.
func (f *ConfigFactory) CreateExtender(p *policy.Policy, options ExtenderOptions) (*Extender, error) {
	profile, err := f.options.Registry.BuildExtender(p)
	if err != nil {
		return nil, err
	}
	cluster := f.newCluster()
	e := &Extender{watchSet: watchSet{factory: f, cluster: cluster, noun: "extender"}, profile: profile}
	e.events = events.NewQueue(events.NewWriter(f.client, f.options.SchedulerName), f.options.Clock, f.options.Logger)
	handlerOptions := extender.Options{
		MaxWait: options.MaxWait, HoldLimit: options.HoldLimit,
		Ready: e.Ready, Logger: f.options.Logger, Metrics: f.options.Metrics,
		OnWaived: func(pod algorithm.PodID, rule string) { e.events.Add(events.Waived(pod, rule)) },
		OnAudited: func(pod algorithm.PodID, node string, refusal algorithm.Refusal) {
			e.events.Add(events.Audited(pod, node, refusal))
		},
		DecisionLog: f.options.DecisionLog,
	}
	if options.EnableBind {
		handlerOptions.Binder = f.client.CoreV1()
	}
	e.handler = extender.NewHandler((*algorithm.Cluster)(cluster), profile, handlerOptions)
	return e, nil
}

// ServeHTTP answers with an error unless the extender is ready.
func (e *Extender) ServeHTTP(w http.ResponseWriter, r *http.Request) { e.handler.ServeHTTP(w, r) }

// Run watches the cluster until ctx ends, and then returns nil. It can be called once.
func (e *Extender) Run(ctx context.Context) error {
	if err := e.watchSet.begin(); err != nil {
		return err
	}
	// One watch, unlike the scheduler's two, tells a pod that was bound from one that was deleted.
	f := e.watchSet.factory
	pods := e.watchSet.podWatch("pods", kube.ListWatch(f.client.CoreV1().Pods(metav1.NamespaceAll), kube.UnfinishedPods), e.handler)
	e.watchSet.run(ctx, func() watchConfig {
		return watchConfig{pods: []*resourceWatch{pods}, kinds: e.profile.Kinds(), handler: e.handler, profiles: []*algorithm.Profile{e.profile}}
	}, func() {
		f.options.Logger.Info("Answering schedulers")
		var writer sync.WaitGroup
		writer.Go(func() { e.events.Serve(ctx, ctx) })
		e.handler.Run(ctx)
		writer.Wait()
	})
	return nil
}

// Ready returns nil while the extender knows the cluster, and until then says what it waits for.
func (e *Extender) Ready() error { return e.watchSet.ready() }
