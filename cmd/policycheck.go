package cmd

import (
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/planner/audit"
	"github.com/berth-scheduler/berth/policy"
)

func newPolicyCheck(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	f := newInputFlags(rules, kube, false)
	f.dryRun = "client"
	var live bool
	c := &cobra.Command{
		Use:   "check FILE",
		Short: "Say whether a Policy loads, and which running pods break its rules",
		Long: `Check exits with status 0 if the Policy loads, and 1 if it does not. It opens no
certificate. FILE can be a ConfigMap's manifest, or - for standard input.

With -f or --live it also tries the Policy on the running pods. It counts those that
break each rule where they are, and those that could be placed nowhere, and lists the
errors that expressions meet. Rules in audit mode count as enforced. It only reads.`,
		Example: `  berth policy check policy.yaml
  berth policy check policy.yaml --live -n shop
  kubectl get configmap berth -n berth -o yaml | berth policy check - -f cluster.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			f.policy.argument = args[0]
			switch {
			case args[0] == "-" && slices.Contains(f.files, "-"):
				return usageError("standard input can be read only once; put the rest in files")
			case live || len(f.files) > 0:
				return f.withInput(c, checkRunningPods)
			case f.output.IsData():
				return usageError("-o is for the result of trying the Policy on a cluster; add -f or --live")
			}
			return checkPolicy(c, &f.policy, args[0])
		},
	}
	f.policy.addAsWrittenFlag(c)
	f.scopeFlags.addTo(c)
	c.Flags().BoolVar(&f.policy.forExtender, "extender", false, "check it for berth extender, which runs only the rules that it lists")
	c.Flags().StringArrayVarP(&f.files, "filename", "f", nil,
		"try it on the cluster in this `file`, folder or support bundle; can be repeated")
	c.Flags().BoolVar(&live, "live", false, "try it on the live cluster")
	addNowFlag(c, &f.now)
	addOutputFlag(c, &f.output)
	c.MarkFlagsMutuallyExclusive("filename", "live")
	return c
}

func checkPolicy(c *cobra.Command, f *policyFlags, path string) error {
	loaded, err := f.readArgument(c, path)
	if err != nil {
		return err
	}
	if err := checkAddresses(*loaded.policy); err != nil && !f.forExtender {
		warn(c, err.Error())
	}
	return report.WriteProfile(c.OutOrStdout(), loaded.profiles[0].Profile, len(loaded.policy.Extenders))
}

// checkAddresses finds the faults in a Policy's extenders without opening any certificate.
func checkAddresses(p policy.Policy) error {
	p.Extenders = slices.Clone(p.Extenders)
	for i := range p.Extenders {
		p.Extenders[i].TLSConfig = nil
	}
	_, err := extender.NewClients(&p, extender.ClientOptions{})
	return err
}

func checkRunningPods(in *input) error {
	if err := in.readForPlanning(); err != nil {
		return err
	}
	inScope := func(pod *v1.Pod) bool { return in.scope.Admits(pod) }
	result := audit.Run(in.c.Context(), in.inv, in.loaded.profiles[0].Profile, inScope, in.meter)
	result.Policy = in.loaded.name
	warnOfGaps(in.c, result.Gaps)
	return report.WriteAudit(in.c.OutOrStdout(), in.output.Format, result)
}
