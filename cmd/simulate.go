package cmd

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

type simulateFlags struct {
	changeFlags
	survive       []string
	compare       string
	failOnPending bool
}

func newSimulate(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	common := newInputFlags(rules, kube, true)
	f := &simulateFlags{}
	c := &cobra.Command{
		Use:   "simulate",
		Short: "Make changes in memory, and show where pods would land",
		Long: `Simulate makes the changes that its flags describe, and places each unfinished pod
that has no node, whatever its schedulerName, in the scheduler's queue order.
The same input and --seed give the same result. It only reads.`,
		Example: `  berth simulate --scale deploy/web=50 -n shop
  helm template shop ./chart | berth simulate --apply - --fail-on-pending
  berth simulate --drain pool=old --add-nodes new-1=4
  berth simulate -f cluster.json --survive topology.kubernetes.io/zone
  berth simulate -f cluster.json --repack --compare bin-packing.yaml`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			changes, err := f.parse()
			if err != nil {
				return err
			}
			return common.withInput(c, func(in *input) error { return f.simulate(in, changes) })
		},
	}
	common.addTo(c)
	f.addTo(c)
	c.Flags().StringArrayVar(&f.survive, "survive", nil, "after any changes, lose the nodes with each value of this `label` in turn")
	c.Flags().StringVar(&f.compare, "compare", "", "do the same under a second Policy `file`, or provider, and show the difference")
	c.Flags().BoolVar(&f.failOnPending, "fail-on-pending", false,
		"exit with 3 if a pod is newly Pending, the input is incomplete, or a selector matches no node")
	return c
}

func (f *simulateFlags) simulate(in *input, changes plan.Changes) error {
	secondPolicy, err := f.loadSecondPolicy(in)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := in.readForPlanning(); err != nil {
		return err
	}
	if secondPolicy != nil {
		in.noteOmissions(secondPolicy)
	}
	loading := time.Since(began)
	changes.Apply, changes.Survive = in.applied, f.survive
	var faults []error
	simulateWith := func(loaded *loadedProfiles) *plan.Result {
		result, err := in.planner(loaded).Simulate(in.c.Context(), in.inv, changes)
		faults = append(faults, err)
		if result != nil {
			result.Policy = loaded.name
			result.Seconds.Load = plan.InSeconds(loading)
		}
		return result
	}
	var secondEnding plan.Ending
	if secondPolicy != nil {
		transaction := in.inv.Begin()
		other := simulateWith(secondPolicy)
		if other == nil {
			return errors.Join(faults...)
		}
		secondEnding = plan.EndingOf(other, in.inv)
		transaction.Rollback()
	}
	result := &report.Simulation{Result: simulateWith(in.loaded)}
	if result.Result == nil {
		return errors.Join(faults...)
	}
	if secondPolicy != nil {
		result.Compare = plan.Compare(plan.EndingOf(result.Result, in.inv), secondEnding)
	}
	if err := errors.Join(append(faults, writeSimulation(in, result))...); err != nil {
		return err
	}
	if objections := result.Objections(); f.failOnPending && objections != nil {
		return gateError(strings.Join(objections, "\n"))
	}
	return nil
}

// loadSecondPolicy loads what --compare names. It returns nil without that flag.
func (f *simulateFlags) loadSecondPolicy(in *input) (*loadedProfiles, error) {
	flags := policyFlags{rules: in.policy.rules, asWritten: in.policy.asWritten, file: f.compare}
	switch f.compare {
	case "":
		return nil, nil
	case factory.DefaultProvider, factory.ClusterAutoscalerProvider:
		flags.file, flags.provider = "", f.compare
	}
	return in.loadRules(flags)
}

func writeSimulation(in *input, result *report.Simulation) error {
	if in.output.Format == report.HTML {
		var cases []diagnose.Case
		pending := sets.New[string]()
		for _, p := range result.Pending {
			pending.Insert(p.Pod)
		}
		for _, pod := range in.inv.Pending() {
			if pending.Has(algorithm.IDOf(pod).String()) {
				cases = append(cases, diagnose.Case{Pod: pod})
			}
		}
		result.Why = in.explanations(cases, new([]error)) // the simulation has already reported these errors
	}
	err := result.Write(in.c.OutOrStdout(), in.output.Format)
	warnOfGaps(in.c, result.Gaps)
	for _, selector := range result.Unmatched {
		warn(in.c, "no node matches "+selector)
	}
	if !in.output.IsData() {
		note(in.c.ErrOrStderr(), "", result.Headline())
	}
	return err
}
