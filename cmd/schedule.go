package cmd

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/election"
	"github.com/berth-scheduler/berth/internal/health"
)

type scheduleFlags struct {
	policy      policyFlags
	kube        *genericclioptions.ConfigFlags
	options     factory.Options
	qps         float32
	burst       int
	listen      string
	leaderElect bool
	verbosity   int
}

func newSchedule(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	f := &scheduleFlags{policy: policyFlags{rules: rules}, kube: kube, options: factory.Options{Registry: rules}}
	c := &cobra.Command{
		Use:     "schedule",
		Short:   "Bind the pods that name this scheduler",
		Long:    "Schedule watches a cluster and binds each pod whose spec.schedulerName is --scheduler-name.",
		Example: "  berth schedule --policy-config-file policy.json",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return schedule(c, f) },
	}
	f.policy.addTo(c)
	flags := c.Flags()
	flags.StringVar(&f.options.SchedulerName, "scheduler-name", factory.DefaultSchedulerName, "the spec.schedulerName of the pods to bind")
	flags.DurationVar(&f.options.InitialBackoff, "pod-initial-backoff", factory.DefaultInitialBackoff, "how long a pod waits after its first error")
	flags.DurationVar(&f.options.MaxBackoff, "pod-max-backoff", factory.DefaultMaxBackoff, "the longest that a pod waits after an error")
	flags.Float32Var(&f.qps, "kube-api-qps", 2000, "the most requests a second to the API server")
	flags.IntVar(&f.burst, "kube-api-burst", 4000, "the most requests in a burst")
	flags.StringVar(&f.listen, "listen", "", "`address` on which to serve /healthz and /readyz, such as :10251")
	flags.BoolVar(&f.leaderElect, "leader-elect", true, "schedule only while holding the Lease kube-system/<scheduler name>")
	flags.IntVarP(&f.verbosity, "v", "v", 0, "log more; 4 shows each binding")
	return c
}

func (f *scheduleFlags) check() error {
	o := f.options
	switch faults := validation.IsDNS1123Subdomain(o.SchedulerName); {
	case len(faults) > 0:
		return usageError(fmt.Sprintf("no pod can have the --scheduler-name %q: %s", o.SchedulerName, strings.Join(faults, "; ")))
	case *f.kube.Namespace != "":
		return usageError("a scheduler serves every namespace; leave out -n, and choose pods by their schedulerName")
	case o.InitialBackoff <= 0 || o.MaxBackoff < o.InitialBackoff:
		return usageError("--pod-initial-backoff must be above 0, and no longer than --pod-max-backoff")
	case f.qps <= 0 || f.burst <= 0:
		return usageError("--kube-api-qps and --kube-api-burst must be above 0")
	}
	return nil
}

func schedule(c *cobra.Command, f *scheduleFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	p, _, err := f.policy.load(c)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(c.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-f.verbosity)}))
	klog.SetSlogLogger(log)
	f.options.Logger = log

	config, err := f.kube.ToRESTConfig()
	if err != nil {
		return fmt.Errorf("cannot find the cluster: %w", err)
	}
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.UserAgent = f.qps, f.burst, "berth/"+strings.Trim(version(), "()")
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("cannot set up a client: %w", err)
	}
	s, err := factory.NewConfigFactory(client, f.options).CreateFromConfig(p)
	if err != nil {
		return err
	}

	run, ready := s.Run, s.Ready
	if f.leaderElect {
		lease, err := election.New(config, f.options.SchedulerName)
		if err != nil {
			return err
		}
		run = func(ctx context.Context) error { return lease.Lead(ctx, s.Run) }
		ready = func() error { return lease.Ready(s.Ready) }
	}

	ctx, stop := untilSignal(c.Context())
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	if f.listen != "" {
		server, err := health.Listen(ctx, f.listen, ready)
		if err != nil {
			return err
		}
		log.Info("Serving health checks", "address", server.Addr())
		group.Go(func() error { return server.Serve(ctx) })
	}
	log.Info("Starting", "server", config.Host, "version", version())
	group.Go(func() error { return run(ctx) })
	return group.Wait()
}
