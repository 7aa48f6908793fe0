package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/planner/policytest"
)

func newPolicyTest(rules *factory.Registry) *cobra.Command {
	f := &policyFlags{rules: rules}
	var output report.Flag
	c := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run test cases against a Policy",
		Long: `Test runs the cases in each FILE against the Policy that the file names. A case has a
small cluster, a pod, and the nodes that must pass, fail or win. Test exits with 3 if a
case fails, and lists the rules that no case exercised. It contacts nobody.`,
		Example: "  berth policy test examples/policies/tests/*.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, paths []string) error {
			tests, err := runSuites(c, f, paths)
			if err != nil {
				return err
			}
			if err := tests.Write(c.OutOrStdout(), output.Format); err != nil {
				return err
			}
			if tests.Failed > 0 {
				return gateError(fmt.Sprintf("%d of %d cases", tests.Failed, len(tests.Cases)))
			}
			return nil
		},
	}
	f.addAsWrittenFlag(c)
	c.Flags().BoolVar(&f.forExtender, "extender", false, "run only the rules that the Policy lists, as berth extender does")
	addOutputFlag(c, &output)
	return c
}

func runSuites(c *cobra.Command, f *policyFlags, paths []string) (*report.PolicyTests, error) {
	tests := &report.PolicyTests{Unexercised: map[string][]string{}}
	policies, resultsOf := map[string]*loadedProfiles{}, map[string][]policytest.Result{}
	for _, path := range paths {
		suite, err := policytest.Load(path)
		if err != nil {
			return nil, err
		}
		if policies[suite.Policy] == nil {
			policies[suite.Policy], err = f.readArgument(c, suite.Policy)
			if err != nil {
				return nil, fmt.Errorf("%s names a Policy that does not load:\n%w", path, err)
			}
		}
		results, err := suite.Run(c.Context(), policies[suite.Policy].profiles[0].Profile)
		if err != nil {
			return nil, err
		}
		tests.Add(results)
		resultsOf[suite.Policy] = append(resultsOf[suite.Policy], results...)
	}
	for path, loaded := range policies {
		if rules := policytest.Unexercised(loaded.policy, loaded.profiles[0].Profile, resultsOf[path]); rules != nil {
			tests.Unexercised[path] = rules
		}
	}
	return tests, nil
}
