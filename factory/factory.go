// Package factory joins a Policy, a set of rules and a cluster into a scheduler.
//
// Start at [NewConfigFactory]:
//
//	rules := factory.NewRegistry()
//	err := rules.RegisterFitPredicate("OnLicensedHost", fits)
//	f := factory.NewConfigFactory(client, factory.Options{Registry: rules})
//	s, err := f.CreateFromConfig(p)
//	err = s.Run(ctx)
//
// Nothing contacts the server before [Scheduler.Run]. To judge pods without a
// server at all, start at [Registry.Build]. To serve the rules to kube-scheduler,
// start at [ConfigFactory.CreateExtender]. For views of a cluster, start at [ConfigFactory.NewListers].
package factory

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
	"github.com/berth-scheduler/berth/internal/scheduler"
	"github.com/berth-scheduler/berth/internal/scheduler/apiclient"
	"github.com/berth-scheduler/berth/policy"
)

// The defaults of [Options].
const (
	DefaultSchedulerName  = "berth"
	DefaultInitialBackoff = time.Second
	DefaultMaxBackoff     = time.Minute
	DefaultBindTimeout    = 10 * time.Minute
)

// Options set up a [ConfigFactory]. Every field is optional.
type Options struct {
	// Registry has the rules that a Policy can name. The default has the built-in ones.
	Registry *Registry
	// SchedulerName picks the pods to schedule, by their spec.schedulerName.
	SchedulerName string
	// After an error a pod waits InitialBackoff, and twice as long after each
	// further one, up to MaxBackoff.
	InitialBackoff, MaxBackoff time.Duration
	// BindTimeout is how long a pod's volumes and devices get to be made ready.
	BindTimeout time.Duration
	// DisablePreemption keeps a scheduler from evicting pods for those of higher priority.
	DisablePreemption bool
	// PolicyAsWritten has a scheduler add no safety predicates to a Policy: see [Registry.BuildAsWritten].
	PolicyAsWritten bool
	// WrapExtenderTransport sees every call to a Policy's extenders, as a client's WrapTransport sees those to the API server.
	WrapExtenderTransport func(http.RoundTripper) http.RoundTripper
	// Clock times backoffs and retries, and is what rules read. The default is the real one.
	Clock clock.WithTicker
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics gets the metrics of what the factory creates.
	Metrics prometheus.Registerer
	// DecisionLog gets a line of JSON for each decision. Lines are dropped while it is too slow.
	DecisionLog io.Writer
}

// A ConfigFactory creates ListWatches, schedulers and extenders for one cluster.
type ConfigFactory struct {
	client  kubernetes.Interface
	options Options
}

// NewConfigFactory returns a factory that works through client. client-go's
// default limit of 5 requests a second would hold a scheduler to about 3 pods a
// second, so raise the client's QPS and Burst.
func NewConfigFactory(client kubernetes.Interface, options Options) *ConfigFactory {
	if options.Registry == nil {
		options.Registry = NewRegistry()
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	options.SchedulerName = cmp.Or(options.SchedulerName, DefaultSchedulerName)
	options.InitialBackoff = cmp.Or(options.InitialBackoff, DefaultInitialBackoff)
	options.MaxBackoff = cmp.Or(options.MaxBackoff, DefaultMaxBackoff)
	options.BindTimeout = cmp.Or(options.BindTimeout, DefaultBindTimeout)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &ConfigFactory{client: client, options: options}
}

// Create returns a scheduler with the rules of [DefaultProvider].
func (f *ConfigFactory) Create() (*Scheduler, error) {
	return f.CreateFromProvider(DefaultProvider)
}

// CreateFromProvider returns a scheduler with a provider's rules.
func (f *ConfigFactory) CreateFromProvider(name string) (*Scheduler, error) {
	return f.CreateFromConfig(&policy.Policy{Extends: name})
}

// CreateFromKeys returns a scheduler with the rules named, and those that every
// Policy has. Each priority gets its default weight.
func (f *ConfigFactory) CreateFromKeys(predicates, priorities []string) (*Scheduler, error) {
	p := &policy.Policy{Predicates: named(predicates...), Priorities: []policy.Priority{}}
	for _, name := range priorities {
		p.Priorities = append(p.Priorities, policy.Priority{Name: name, Weight: f.options.Registry.defaultWeight(name)})
	}
	return f.CreateFromConfig(p)
}

// CreateFromConfig returns a scheduler with a Policy's rules and extenders. A bad
// Policy gives [policy.Faults].
func (f *ConfigFactory) CreateFromConfig(p *policy.Policy) (*Scheduler, error) {
	profile, err := f.build(p)
	if err != nil {
		return nil, err
	}
	return f.CreateFromProfiles(map[string]*algorithm.Profile{f.options.SchedulerName: profile})
}

// build is [Registry.Build] with the extenders.
func (f *ConfigFactory) build(p *policy.Policy) (*algorithm.Profile, error) {
	o := f.options
	p = cmp.Or(p, &policy.Policy{})
	build := o.Registry.Build
	if o.PolicyAsWritten {
		build = o.Registry.BuildAsWritten
	}
	profile, err := build(p)
	if err != nil {
		return nil, err
	}
	clientOptions := extender.ClientOptions{WrapTransport: o.WrapExtenderTransport, Logger: o.Logger, Metrics: o.Metrics}
	extenders, err := extender.NewClients(p, clientOptions)
	if err != nil {
		return nil, err
	}
	profile.Extenders = extenders.Named()
	return profile, nil
}

// CreateFromProfiles returns one scheduler that serves several values of spec.schedulerName,
// each with its own rules, from one queue. Its events come from [Options.SchedulerName].
func (f *ConfigFactory) CreateFromProfiles(profiles map[string]*algorithm.Profile) (*Scheduler, error) {
	o := f.options
	switch {
	case profiles[o.SchedulerName] == nil:
		return nil, fmt.Errorf("there is no profile for %q; set Options.SchedulerName to one of their names", o.SchedulerName)
	case o.InitialBackoff < 0 || o.MaxBackoff < o.InitialBackoff:
		return nil, fmt.Errorf("a backoff cannot grow from %v to %v; make the initial one positive, and no longer than the maximum",
			o.InitialBackoff, o.MaxBackoff)
	}
	cluster := f.newCluster()
	s := &Scheduler{watchSet: watchSet{factory: f, cluster: cluster, noun: "scheduler"}, config: scheduler.Config{
		Profiles:       scheduler.Profiles{},
		Cluster:        cluster,
		Metrics:        o.Metrics,
		DecisionLog:    o.DecisionLog,
		API:            apiclient.New(f.client, cluster, o.SchedulerName),
		Clock:          o.Clock,
		Log:            o.Logger,
		InitialBackoff: o.InitialBackoff,
		MaxBackoff:     o.MaxBackoff,
		BindTimeout:    o.BindTimeout,
	}}
	s.watchSet.sample.schedulerName = o.SchedulerName
	for name, profile := range profiles {
		s.config.Profiles[name] = f.withOptions(*profile)
	}
	return s, nil
}

func (f *ConfigFactory) withOptions(profile algorithm.Profile) *algorithm.Profile {
	profile.Preemption.Disabled = profile.Preemption.Disabled || f.options.DisablePreemption
	profile.Predicates = slices.Clone(profile.Predicates)
	for i := range profile.Predicates { // a profile that was built by hand may not have set Custom
		p := &profile.Predicates[i]
		p.Custom = p.Custom || !isBuiltin(p.Predicate)
	}
	return &profile
}

// newCluster returns a cluster that counts and logs the errors of rules that do not end an attempt.
func (f *ConfigFactory) newCluster() *engine.Cluster {
	cluster := engine.NewCluster(f.options.Clock)
	alerts := map[string]*rate.Sometimes{}
	count := metrics.Counter(f.options.Metrics, "berth_rule_errors_total",
		"Attempts in which a rule met an error, and so refused a node or scored it 0.", "rule")
	cluster.OnWarning(func(rule string, err error) {
		count.WithLabelValues(rule).Inc()
		alerts[rule] = cmp.Or(alerts[rule], &rate.Sometimes{Interval: time.Minute})
		alerts[rule].Do(func() {
			f.options.Logger.Warn("A rule met an error; berth explain shows on which nodes", "rule", rule, "err", err)
		})
	})
	return cluster
}
