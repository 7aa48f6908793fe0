package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/kube/election"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/rights"
	"github.com/berth-scheduler/berth/internal/kube/serve"
)

type scheduleFlags struct {
	daemonFlags
	policy   policyFlags
	options  factory.Options
	listen   string
	shadow   bool
	election electionFlags
	webhook  webhookFlags
	content  rest.ContentConfig // which only --config sets
}

func newSchedule(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	f := &scheduleFlags{
		daemonFlags: daemonFlags{kube: kube},
		policy:      policyFlags{rules: rules, kube: kube},
		options:     factory.Options{Registry: rules},
	}
	c := &cobra.Command{
		Use:     "schedule",
		Short:   "Bind the pods that name this scheduler",
		Long:    "Schedule watches a cluster and binds each pod whose spec.schedulerName is --scheduler-name.",
		Example: "  berth schedule --policy-config-file policy.json",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return schedule(c, f) },
	}
	f.addTo(c)
	f.policy.addTo(c)
	flags := c.Flags()
	flags.StringVar(&f.options.SchedulerName, "scheduler-name", factory.DefaultSchedulerName, "the spec.schedulerName of the pods to bind")
	flags.DurationVar(&f.options.InitialBackoff, "pod-initial-backoff", factory.DefaultInitialBackoff,
		"how long a pod waits after its first error")
	flags.DurationVar(&f.options.MaxBackoff, "pod-max-backoff", factory.DefaultMaxBackoff, "the longest that a pod waits after an error")
	flags.StringVar(&f.listen, "listen", "", "`address` on which to serve /healthz, /readyz and /metrics, such as :10251")
	addPreemptionFlag(c, &f.options.DisablePreemption)
	flags.BoolVar(&f.shadow, "shadow", false, "write nothing; log and count other schedulers' bindings that the Policy would have refused")
	f.election.addTo(c)
	f.webhook.addTo(c)
	c.MarkFlagsMutuallyExclusive("scheduler-name", "config")
	c.MarkFlagsMutuallyExclusive("shadow", "decision-log")
	return c
}

func (f *scheduleFlags) check() error {
	if o := f.options; o.InitialBackoff <= 0 || o.MaxBackoff < o.InitialBackoff {
		return usageError("--pod-initial-backoff must be above 0, and no longer than --pod-max-backoff")
	}
	if err := checkSchedulerName(f.options.SchedulerName); err != nil {
		return err
	}
	return cmp.Or(f.election.check(), f.daemonFlags.check())
}

func checkSchedulerName(name string) error {
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return usageError(fmt.Sprintf("no pod can have the --scheduler-name %q: %s", name, strings.Join(faults, "; ")))
	}
	return nil
}

// load checks the flags and loads the profiles. It also applies the other settings of a KubeSchedulerConfiguration.
func (f *scheduleFlags) load(c *cobra.Command) (*loadedProfiles, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	loaded, err := f.policy.load(c)
	if err != nil {
		return nil, err
	}
	if loaded.config != nil {
		f.applyConfig(c, loaded.config)
		if err := f.check(); err != nil {
			return nil, fmt.Errorf("with the settings in %s: %s", f.policy.config, err.Error())
		}
	}
	return loaded, nil
}

func schedule(c *cobra.Command, f *scheduleFlags) error {
	loaded, err := f.load(c)
	if err != nil {
		return err
	}
	d, err := f.newDaemon(c)
	if err != nil {
		return err
	}
	if f.policy.asWritten && !f.shadow {
		d.log.Warn("With --policy-as-written, a Policy that leaves out a safety predicate can overfill nodes")
	}
	server, err := f.server()
	if err != nil {
		return err
	}
	server.ContentType = cmp.Or(f.content.ContentType, server.ContentType)
	server.AcceptContentTypes = f.content.AcceptContentTypes
	// This client is for what a replica sends without holding the Lease: access reviews, and events about its Policy.
	standby, err := newClient(server)
	if err != nil {
		return err
	}
	health := serve.Health{Metrics: d.metrics, Profiling: f.profiling}
	var lease *election.Lease
	if f.election.enabled && !f.shadow {
		lease, err = f.election.newLease(server, f.options.SchedulerName, d.log)
		if err != nil {
			return err
		}
		server.Wrap(lease.Guard)
		f.options.WrapExtenderTransport = lease.Guard
		health.Note = lease.Standing
	}
	client, err := d.connect(server)
	if err != nil {
		return err
	}
	f.options.Logger, f.options.Metrics, f.options.DecisionLog = d.log, d.metrics, d.decisionLog
	f.options.PolicyAsWritten = f.policy.asWritten
	s, err := f.create(client, loaded)
	if err != nil {
		return err
	}

	var elect factory.Elector
	if lease != nil {
		elect = lease.Lead
	}
	var webhookPort port
	if f.webhook.listen != "" && !f.shadow {
		elect, webhookPort = f.webhook.serve(d, standby, s, elect)
	}
	work := reloadable{s.Run, s.Reload, events.NewWriter(standby, f.options.SchedulerName)}
	if f.shadow {
		work.run = s.RunShadow
		work.events = nil
	} else if elect != nil {
		work.run = func(ctx context.Context) error { return s.RunElected(ctx, elect) }
	}
	review := &rights.Review{Client: standby, Needs: f.needs(loaded), Log: d.log}
	health.Ready = func() error { return errors.Join(s.Ready(), review.Ready()) }
	return d.run(c.Context(), withBackground(review.Run, d.following(loaded, f.kube, work)),
		port{what: "health checks", address: f.listen, handler: health.Routes()},
		port{what: "health checks", address: f.healthListen, handler: health.Routes()},
		webhookPort)
}

func (f *scheduleFlags) needs(loaded *loadedProfiles) []rights.Need {
	if f.shadow {
		return nil
	}
	needs := append(f.policy.needs(), f.webhook.needs()...)
	for _, p := range loaded.profiles {
		profile := *p.Profile
		profile.Preemption.Disabled = profile.Preemption.Disabled || f.options.DisablePreemption
		needs = append(needs, rights.ToSchedule(&profile)...)
	}
	if f.election.enabled {
		needs = append(needs, rights.ToLead(f.election.config.Namespace, f.election.config.Name)...)
	}
	return needs
}

func (f *scheduleFlags) create(client kubernetes.Interface, loaded *loadedProfiles) (*factory.Scheduler, error) {
	o := f.options
	clientOptions := extender.ClientOptions{WrapTransport: o.WrapExtenderTransport, Logger: o.Logger, Metrics: o.Metrics}
	if err := loaded.addExtenders(clientOptions); err != nil {
		return nil, err
	}
	profiles := map[string]*algorithm.Profile{}
	for _, p := range loaded.profiles {
		profiles[cmp.Or(p.SchedulerName, o.SchedulerName)] = p.Profile
	}
	return factory.NewConfigFactory(client, o).CreateFromProfiles(profiles)
}

func addPreemptionFlag(c *cobra.Command, disable *bool) {
	c.Flags().BoolVar(disable, "disable-preemption", false, "never evict pods for one of higher priority")
}
