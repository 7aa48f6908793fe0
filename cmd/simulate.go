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
  berth simulate --upgrade pool=old --max-surge 2 --fail-on-pending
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
	c.Flags().StringArrayVar(&f.survive, "survive", nil,
		"after any changes, make the nodes with each value of this `label` unreachable in turn")
	c.Flags().StringVar(&f.compare, "compare", "", "do the same under a second Policy `file`, or provider, and show the difference")
	c.Flags().BoolVar(&f.failOnPending, "fail-on-pending", false,
		"exit with 3 if the change would not complete, would leave something worse, or could not be modelled")
	return c
}

func (f *simulateFlags) simulate(in *input, changes plan.Changes) error {
	secondPolicy, err := f.loadSecondPolicy(in)
	if err != nil {
		return err
	}
	in.second = secondPolicy
	began := time.Now()
	if err := in.readForPlanning(); err != nil {
		return err
	}
	loading := time.Since(began)
	changes.Apply, changes.Survive = in.applied, f.survive
	var second plan.Ending
	var secondErr error
	if secondPolicy != nil {
		transaction := in.inv.Begin()
		var other *report.Simulation
		other, secondErr = simulateOnce(in, secondPolicy, changes, 0)
		if other == nil {
			return secondErr
		}
		second = plan.EndingOf(other.Result, in.inv)
		transaction.Rollback()
	}
	result, err := f.simulateWorst(in, changes)
	if result == nil {
		return err
	}
	result.Seconds.Load = plan.InSeconds(loading)
	if secondPolicy != nil {
		result.Compare = plan.Compare(plan.EndingOf(result.Result, in.inv), second)
	}
	if err := errors.Join(secondErr, err, writeSimulation(in, result)); err != nil {
		return err
	}
	if f.failOnPending && !result.Verdict.OK {
		return gateError(strings.Join(result.Verdict.Problems, "\n"))
	}
	return nil
}

// gateTrials is how many simulations a gate runs. A real scheduler breaks ties at random, and controllers race.
const gateTrials = 8

// simulateWorst returns the first simulation that fails or, if none does, the one with the user's seed. Only
// a gate runs more than one. The inventory is left as that simulation left it.
func (f *simulateFlags) simulateWorst(in *input, changes plan.Changes) (*report.Simulation, error) {
	for trial := 0; f.failOnPending && trial < gateTrials; trial++ {
		transaction := in.inv.Begin()
		result, err := simulateOnce(in, in.loaded, changes, trial)
		if err != nil || !result.Judge().OK {
			transaction.Commit()
			return result, err
		}
		transaction.Rollback()
	}
	return simulateOnce(in, in.loaded, changes, 0)
}

// simulateOnce can return both a result and an error, as [plan.Planner.Simulate] does.
func simulateOnce(in *input, loaded *loadedProfiles, changes plan.Changes, trial int) (*report.Simulation, error) {
	planner := in.planner(loaded)
	planner.Seed += uint64(trial)
	planner.Shuffle = trial > 0
	result, err := planner.Simulate(in.c.Context(), in.inv, changes)
	if result == nil {
		return nil, err
	}
	result.Policy = loaded.name
	if trial > 0 {
		result.DependsOnTies = &plan.Ties{Trial: trial + 1, Trials: gateTrials}
	}
	return &report.Simulation{Result: result}, err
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

// maxExplained is how many groups of pending pods a page explains. Each explanation goes through every node.
const maxExplained = 40

func writeSimulation(in *input, result *report.Simulation) error {
	if in.output.Format == report.HTML {
		result.Origin = in.origin()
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
		cases = in.group(cases)
		result.Unexplained = max(0, len(cases)-maxExplained)
		result.Why = in.explanations(cases[:len(cases)-result.Unexplained], new([]error)) // the simulation has already reported these errors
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
