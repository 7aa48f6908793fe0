package cmd

import (
	_ "embed"
	"fmt"
	"net"
	"net/url"
	"text/template"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/policy"
)

// defaultExtenderWeight makes one step of the extender's 0 to 10 worth 200 points,
// which is the most that kube-scheduler's two resource scores give together.
const defaultExtenderWeight = 20

//go:embed extenderconfig.tmpl
var extenderConfigTemplate string

// A schedulerSetup fills in that template.
type schedulerSetup struct {
	Kubeconfig, SchedulerName string
	URL                       string
	TLS                       policy.TLSConfig
	Weight                    int64
	Bind, OfferAll            bool

	listen string
	policy policyFlags
}

func newExtenderConfig(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	s := &schedulerSetup{policy: policyFlags{rules: rules, kube: kube, forExtender: true}}
	c := &cobra.Command{
		Use:   "config",
		Short: "Print the KubeSchedulerConfiguration that calls the extender",
		Long: `Config prints a file for kube-scheduler's --config. The paths in it, --kubeconfig
among them, are for kube-scheduler to read, so give them as it sees them.`,
		Example: "  berth extender config --policy-config-file policy.json --kubeconfig /etc/kubernetes/scheduler.conf",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			s.Kubeconfig = *kube.KubeConfig
			return s.print(c)
		},
	}
	s.policy.addTo(c)
	flags := c.Flags()
	flags.StringVar(&s.listen, "listen", defaultExtenderAddress, "the extender's own --listen `address`, if the scheduler runs beside it")
	flags.StringVar(&s.URL, "url", "", "the extender's `URL`, if the scheduler runs elsewhere")
	flags.StringVar(&s.SchedulerName, "scheduler-name", v1.DefaultSchedulerName, "the spec.schedulerName that the scheduler is to serve")
	flags.Int64Var(&s.Weight, "weight", defaultExtenderWeight, "the weight of the extender's scores against the scheduler's own")
	flags.BoolVar(&s.Bind, "enable-bind", false, "have the extender bind pods; start it with the same flag")
	flags.StringVar(&s.TLS.CAFile, "scheduler-ca-file", "",
		"`file` with the authority by which the scheduler checks the extender's certificate")
	flags.StringVar(&s.TLS.CertFile, "scheduler-cert-file", "", "`file` with the scheduler's client certificate")
	flags.StringVar(&s.TLS.KeyFile, "scheduler-key-file", "", "`file` with the key of that certificate")
	c.MarkFlagsMutuallyExclusive("listen", "url")
	c.MarkFlagsRequiredTogether("scheduler-cert-file", "scheduler-key-file")
	return c
}

func (s *schedulerSetup) print(c *cobra.Command) error {
	if err := s.complete(); err != nil {
		return err
	}
	loaded, err := s.policy.load(c)
	if err != nil {
		return err
	}
	s.OfferAll = len(loaded.profiles[0].Predicates) > 0
	return template.Must(template.New("").Parse(extenderConfigTemplate)).Execute(c.OutOrStdout(), s)
}

// complete checks the flags, and works out the URL if there is none.
func (s *schedulerSetup) complete() error {
	hasTLS := s.TLS.CAFile != "" || s.TLS.CertFile != ""
	if s.URL == "" {
		host, port, err := net.SplitHostPort(s.listen)
		if err != nil {
			return usageError("--listen takes a host and a port, such as " + defaultExtenderAddress)
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		scheme := "http://"
		if hasTLS {
			scheme = "https://"
		}
		s.URL = scheme + net.JoinHostPort(host, port)
	}
	address, err := url.Parse(s.URL)
	switch {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return usageError("--url takes an HTTP address, such as https://berth.kube-system.svc:8888")
	case address.User != nil:
		return usageError("kube-scheduler can copy a password from --url into a pod's status; use a client certificate")
	case hasTLS && address.Scheme != "https":
		return usageError("certificates are used only with a --url that starts with https://")
	case s.Weight < 1 || s.Weight > policy.MaxWeight:
		return usageError(fmt.Sprintf("--weight runs from 1 to %d", policy.MaxWeight))
	}
	return checkSchedulerName(s.SchedulerName)
}
