package cmd

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/rights"
	"github.com/berth-scheduler/berth/internal/kube/serve"
	"github.com/berth-scheduler/berth/policy"
)

const defaultExtenderAddress = "127.0.0.1:8888"

type extenderFlags struct {
	daemonFlags
	policy          policyFlags
	options         factory.ExtenderOptions
	files           []string
	listen          string
	credentials     serve.Credentials
	unauthenticated bool
}

func newExtender(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	f := &extenderFlags{daemonFlags: daemonFlags{kube: kube}, policy: policyFlags{rules: rules, kube: kube, forExtender: true}}
	c := &cobra.Command{
		Use:   "extender",
		Short: "Serve a Policy's rules to kube-scheduler, as a webhook",
		Long: `Extender answers kube-scheduler's filter, prioritize, preempt and bind calls.
It runs only the rules that the Policy lists, since kube-scheduler has run its own.
"berth extender config" prints the scheduler's side of the set-up.`,
		Example: "  berth extender --policy-config-file policy.json\n  berth extender --policy-config-file policy.json -f cluster.json",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return serveExtender(c, f) },
	}
	f.addTo(c)
	f.policy.addTo(c)
	addFilesFlag(c, &f.files)
	flags := c.Flags()
	flags.StringVar(&f.listen, "listen", defaultExtenderAddress, "`address` on which to serve the verbs, /healthz, /readyz and /metrics")
	flags.StringVar(&f.credentials.CertFile, "tls-cert-file", "", "serve HTTPS with the PEM certificate in this `file`")
	flags.StringVar(&f.credentials.KeyFile, "tls-private-key-file", "", "`file` with the key of that certificate")
	flags.StringVar(&f.credentials.ClientCAFile, "client-ca-file", "",
		"serve the verbs only to clients with a certificate of the authority in this `file`")
	flags.BoolVar(&f.unauthenticated, "allow-unauthenticated", false, "serve the verbs to anyone, even off loopback")
	flags.BoolVar(&f.options.EnableBind, "enable-bind", false, "serve the bind verb, which acts with berth's own rights")
	flags.DurationVar(&f.options.MaxWait, "max-wait", extender.DefaultMaxWait,
		"how long a request waits for earlier pods; keep it below the scheduler's httpTimeout")
	flags.DurationVar(&f.options.HoldLimit, "hold-limit", extender.DefaultHoldLimit,
		"how long a pod that passed filter, and is not bound, can make others wait")
	c.MarkFlagsRequiredTogether("tls-cert-file", "tls-private-key-file")
	c.MarkFlagsMutuallyExclusive("client-ca-file", "allow-unauthenticated")
	c.MarkFlagsMutuallyExclusive("filename", "enable-bind")
	c.MarkFlagsMutuallyExclusive("filename", "decision-log")
	c.AddCommand(newExtenderConfig(rules, kube))
	return c
}

func (f *extenderFlags) check() error {
	host, _, err := net.SplitHostPort(f.listen)
	switch {
	case err != nil:
		return usageError("--listen takes a host and a port, such as " + defaultExtenderAddress)
	case f.credentials.ClientCAFile != "" && f.credentials.CertFile == "":
		return usageError("client certificates need HTTPS; add --tls-cert-file and --tls-private-key-file")
	case f.credentials.ClientCAFile == "" && !f.unauthenticated && host != "localhost" && !net.ParseIP(host).IsLoopback():
		return usageError("anyone who can reach " + f.listen + " could stall scheduling and learn where pods run;\n" +
			"add --client-ca-file, --tls-cert-file and --tls-private-key-file, or else --allow-unauthenticated")
	case f.options.MaxWait <= 0 || f.options.HoldLimit <= 0:
		return usageError("--max-wait and --hold-limit must be above 0")
	}
	return f.daemonFlags.check()
}

// A verbServer serves the extender's verbs, and has the work that keeps their view of the cluster up to date.
type verbServer struct {
	http.Handler
	reloadable
	ready func() error
}

func serveExtender(c *cobra.Command, f *extenderFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	loaded, err := f.policy.load(c)
	if err != nil {
		return err
	}
	d, err := f.newDaemon(c)
	if err != nil {
		return err
	}
	main := port{what: "the extender", address: f.listen}
	if f.credentials.CertFile != "" {
		main.tls, err = f.credentials.TLSConfig(d.log)
		if err != nil {
			return err
		}
	}
	var hook verbServer
	if len(f.files) > 0 {
		hook, err = f.onFiles(c, d, loaded)
	} else {
		hook, err = f.onCluster(d, loaded)
	}
	if err != nil {
		return err
	}

	var called atomic.Bool
	verbs := http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		called.CompareAndSwap(false, r.Method == http.MethodPost)
		hook.ServeHTTP(w, r)
	}))
	health := serve.Health{Ready: hook.ready, Metrics: d.metrics, Profiling: f.profiling, Note: func() string {
		if called.Load() {
			return ""
		}
		return `no scheduler has called yet; "berth extender config" prints the set-up for one`
	}}
	routes := health.Routes()
	if f.credentials.ClientCAFile != "" {
		verbs = serve.Authenticated(verbs)
	}
	routes.Handle("/", verbs)
	main.handler = routes
	healthPort := port{what: "health checks", address: f.healthListen, handler: health.Routes()}
	return d.run(c.Context(), d.following(loaded, f.kube, hook.reloadable), main, healthPort)
}

func (f *extenderFlags) onCluster(d daemon, loaded *loadedProfiles) (verbServer, error) {
	server, err := f.server()
	if err != nil {
		return verbServer{}, err
	}
	client, err := d.connect(server)
	if err != nil {
		return verbServer{}, err
	}
	options := factory.Options{Registry: f.policy.rules, Logger: d.log, Metrics: d.metrics, DecisionLog: d.decisionLog}
	e, err := factory.NewConfigFactory(client, options).CreateExtender(loaded.policy, f.options)
	if err != nil {
		return verbServer{}, err
	}
	review := &rights.Review{Client: client, Needs: f.policy.needs(), Log: d.log}
	if f.options.EnableBind {
		review.Needs = append(review.Needs, rights.ToBind()...)
	}
	work := reloadable{withBackground(review.Run, e.Run), e.Reload, events.NewWriter(client, factory.DefaultSchedulerName)}
	return verbServer{e, work, func() error { return errors.Join(e.Ready(), review.Ready()) }}, nil
}

func (f *extenderFlags) onFiles(c *cobra.Command, d daemon, loaded *loadedProfiles) (verbServer, error) {
	files := inventory.New(clock.RealClock{}, nil)
	if err := loadFiles(c, f.files, files, nil); err != nil {
		return verbServer{}, err
	}
	warnOfGaps(c, files.Coverage().Gaps)
	options := extender.Options{AtRest: true, Logger: d.log, Metrics: d.metrics}
	handler := extender.NewHandler((*algorithm.Cluster)(files.Cluster), loaded.profiles[0].Profile, options)
	return verbServer{Handler: handler, ready: func() error { return nil }, reloadable: reloadable{
		run: func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		},
		reload: func(_ context.Context, p *policy.Policy) error {
			profile, err := f.policy.rules.BuildExtender(p)
			if err == nil {
				handler.SetProfile(profile)
			}
			return err
		},
	}}, nil
}
