package cmd

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

type rebalanceFlags struct {
	options   rebalance.Options
	goals     []string
	nodeTypes string
	executeFlags
}

func newRebalance(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	common := newInputFlags(rules, kube, true)
	f := &rebalanceFlags{}
	c := &cobra.Command{
		Use:   "rebalance",
		Short: "Plan, or make, moves of pods that free nodes, repair spread or make room",
		Long: `Rebalance plans evictions, each of a pod whose replacement is known to have a place.
It says where each replacement would go, what that saves, and why the other nodes stay.
It only reads, unless you give --execute.`,
		Example: `  berth rebalance --survive topology.kubernetes.io/zone
  berth rebalance --goal repair,make-room -n shop
  berth rebalance --nodes pool=general --max-moves 50 --execute`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if err := f.parse(c, common); err != nil {
				return err
			}
			return common.withInput(c, func(in *input) error {
				if f.execute {
					return f.planAndExecute(in)
				}
				_, err := f.plan(in)
				return err
			})
		},
	}
	common.addClusterFlagsTo(c)
	f.addTo(c)
	flags := c.Flags()
	defaultGoals := []string{string(rebalance.Consolidate)}
	flags.StringSliceVar(&f.goals, "goal", defaultGoals, "one or more `goals`: consolidate, repair and make-room")
	completeWith(c, "goal", goalNames()...)
	flags.StringArrayVar(&f.options.Nodes, "nodes", nil, "move pods only off these `nodes`: a label selector, or names with commas between")
	flags.StringArrayVar(&f.options.Survive, "survive", nil, "keep the room to lose all the nodes with any one value of this `label`")
	flags.IntVar(&f.options.MaxMoves, "max-moves", 0, "the most pods to move (default no limit)")
	flags.BoolVar(&f.options.EvictSingleReplicas, "evict-single-replicas", false, "also move a workload's only ready replica")
	flags.StringVar(&f.nodeTypes, "node-types", "", "CSV or YAML `file` with the prices of nodes")
	c.MarkFlagsMutuallyExclusive("execute", "filename")
	c.MarkFlagsMutuallyExclusive("execute", "now")
	return c
}

func goalNames() []string {
	return []string{string(rebalance.Consolidate), string(rebalance.Repair), string(rebalance.MakeRoom)}
}

func (f *rebalanceFlags) parse(c *cobra.Command, common *inputFlags) (err error) {
	for _, goal := range f.goals {
		if !slices.Contains(goalNames(), goal) {
			return usageError(fmt.Sprintf("--goal takes consolidate, repair or make-room, not %q", goal))
		}
		f.options.Goals = append(f.options.Goals, rebalance.Goal(goal))
	}
	switch {
	case len(f.goals) == 0:
		return usageError("--goal needs consolidate, repair or make-room")
	case len(f.options.Survive) > 0 && !slices.Contains(f.options.Goals, rebalance.Consolidate):
		return usageError("--survive only limits which nodes are freed; add consolidate to --goal, or leave --survive out")
	case f.options.MaxMoves < 0:
		return usageError("--max-moves cannot be negative")
	case slices.ContainsFunc(f.options.Nodes, func(nodes string) bool { return strings.Trim(nodes, ", ") == "" }):
		return usageError("--nodes needs a label selector, or the names of nodes")
	case !c.Flags().Changed("max-moves"):
		f.options.MaxMoves = math.MaxInt
	}
	if f.nodeTypes != "" {
		f.options.Types, err = nodetypes.Load(f.nodeTypes)
	}
	return cmp.Or(common.refuseWidening(c), f.check(c), err)
}

// plan reads the cluster, and prints a plan for it.
func (f *rebalanceFlags) plan(in *input) (*rebalance.Plan, error) {
	if err := in.readForPlanning(); err != nil {
		return nil, err
	}
	f.options.Planner, f.options.KnowsScheduler = in.planner(in.loaded), in.loaded.knowsScheduler
	plan, err := f.options.Plan(in.c.Context(), in.inv)
	if err != nil {
		return nil, err
	}
	plan.Policy = in.loaded.name
	in.meter.Stop()
	warnOfGaps(in.c, plan.Gaps)
	return plan, report.WriteRebalance(in.c.OutOrStdout(), in.output.Format, plan, in.origin())
}
