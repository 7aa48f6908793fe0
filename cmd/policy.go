package cmd

import (
	"io"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/config/schedconfig"
	"github.com/berth-scheduler/berth/policy"
)

func newPolicy(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	c := &cobra.Command{
		Use:   "policy",
		Short: "Check, test and convert Policy files, and list the rules that they can name",
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return c.Help() },
	}
	c.AddCommand(newPolicyCheck(rules, kube), newPolicyTest(rules), newPolicyRules(rules), newPolicyConvert(rules, kube), &cobra.Command{
		Use:     "schema",
		Short:   "Print a JSON Schema of the Policy, for editors",
		Example: "  berth policy schema > policy.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			_, err := io.WriteString(c.OutOrStdout(), policy.Schema())
			return err
		},
	})
	return c
}

// readArgument loads a Policy from a file or, for "-", from standard input.
func (f *policyFlags) readArgument(c *cobra.Command, path string) (*loadedProfiles, error) {
	read := policy.Load
	if path == "-" {
		read = func(string) (*policy.Policy, error) { return policy.Read("standard input", c.InOrStdin()) }
	}
	p, err := read(path)
	if p == nil {
		return nil, err
	}
	loaded, err := f.build(c, p) // building reports the errors from reading again
	if err == nil {
		loaded.name = path
	}
	return loaded, err
}

func newPolicyRules(rules *factory.Registry) *cobra.Command {
	var output report.Flag
	c := &cobra.Command{
		Use:   "rules",
		Short: "List every rule, with its arguments",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			var list []report.Rule
			for _, rule := range rules.Rules() {
				list = append(list, report.Rule(rule))
			}
			return report.WriteRules(c.OutOrStdout(), output.Format, list)
		},
	}
	addOutputFlag(c, &output)
	return c
}

func newPolicyConvert(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	var schedulerName string
	f := &policyFlags{rules: rules}
	c := &cobra.Command{
		Use:   "convert FILE",
		Short: "Print the KubeSchedulerConfiguration that comes nearest to a Policy",
		Long: `Convert prints a file for kube-scheduler's --config. Whatever has no counterpart there is
named in a warning, and in a comment. --kubeconfig is for kube-scheduler to read.`,
		Example: "  berth policy convert policy.json --kubeconfig /etc/kubernetes/scheduler.conf",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if err := checkSchedulerName(schedulerName); err != nil {
				return err
			}
			loaded, err := f.readArgument(c, args[0])
			if err != nil {
				return err
			}
			conversion := schedconfig.Convert(loaded.policy, loaded.profiles[0].Profile)
			for _, loss := range conversion.Losses {
				warn(c, loss)
			}
			return conversion.Write(c.OutOrStdout(), schedulerName, *kube.KubeConfig)
		},
	}
	f.addAsWrittenFlag(c)
	c.Flags().StringVar(&schedulerName, "scheduler-name", v1.DefaultSchedulerName, "the spec.schedulerName that the scheduler is to serve")
	return c
}
