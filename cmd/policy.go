package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/policy"
)

// policyFlags choose the rules, for every command that judges.
type policyFlags struct {
	build          func(*policy.Policy) (*algorithm.Profile, error)
	file, provider string
}

func (f *policyFlags) addTo(c *cobra.Command) {
	c.Flags().StringVar(&f.file, "policy-config-file", "", "Policy `file` that names the predicates and priorities")
	c.Flags().StringVar(&f.provider, "algorithm-provider", factory.DefaultProvider,
		fmt.Sprintf("the rules to use without a Policy: %s or %s", factory.DefaultProvider, factory.ClusterAutoscalerProvider))
	c.MarkFlagsMutuallyExclusive("policy-config-file", "algorithm-provider")
}

// load prints the Policy's warnings, and returns all of its faults as one error.
func (f *policyFlags) load(c *cobra.Command) (*policy.Policy, *algorithm.Profile, error) {
	if f.file == "" {
		if f.provider != factory.DefaultProvider && f.provider != factory.ClusterAutoscalerProvider {
			return nil, nil, usageError(fmt.Sprintf("there is no algorithm provider %q; use %s or %s", f.provider, factory.DefaultProvider, factory.ClusterAutoscalerProvider))
		}
		p := &policy.Policy{Extends: f.provider}
		profile, err := f.build(p)
		return p, profile, err
	}
	p, err := policy.Load(f.file)
	if p == nil {
		return nil, nil, err
	}
	note(c.ErrOrStderr(), "warning: ", p.Warnings().Error())
	profile, err := f.build(p) // which repeats the faults that Load found
	return p, profile, err
}

// loadForExtender is load, with warnings of what an extender leaves out.
func (f *policyFlags) loadForExtender(c *cobra.Command) (*policy.Policy, *algorithm.Profile, error) {
	p, profile, err := f.load(c)
	switch {
	case err != nil:
	case len(profile.Predicates)+len(profile.Priorities) == 0:
		note(c.ErrOrStderr(), "warning: ", "the extender has no rules; it runs only those that --policy-config-file lists")
	case len(p.Extenders) > 0:
		note(c.ErrOrStderr(), "note: ", "an extender calls no others, so the Policy's extenders are left out")
	}
	return p, profile, err
}
