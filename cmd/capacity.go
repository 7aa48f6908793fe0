package cmd

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

func newCapacity(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	common := newInputFlags(rules, kube, false)
	changeFlags := &changeFlags{}
	var like, typesFile string
	c := &cobra.Command{
		Use:   "capacity (TYPE/NAME | --node-like NODE [TYPE/NAME] | --node-types FILE)",
		Short: "Count the replicas that would fit, or the nodes that pending pods need",
		Long: `Capacity makes any changes and places the pending pods, as simulate does. Then it
adds replicas, evicting nobody, until one does not fit. With --node-like it adds
nodes instead, until the pending pods fit. With --node-types it finds the cheapest
mix of nodes on which they fit. It only reads.`,
		Example: `  berth capacity deploy/web -n shop
  berth capacity --node-like worker-1 --scale deploy/web=200
  berth capacity --node-types prices.csv --remove-nodes pool=old`,
		RunE: func(c *cobra.Command, args []string) error {
			changes, err := changeFlags.parse()
			if err != nil {
				return err
			}
			if c.Flags().Changed("node-types") {
				if len(args) > 0 {
					return usageError("--node-types buys for all the pending pods; narrow those with -n or -l, rather than a name")
				}
				return common.withInput(c, func(in *input) error { return cheapestMix(in, changes, typesFile) })
			}
			ref, err := capacitySubject(args, like)
			if err != nil {
				return usageError(err.Error())
			}
			return common.withInput(c, func(in *input) error { return capacity(in, changes, ref, like) })
		},
	}
	common.addTo(c)
	changeFlags.addTo(c)
	c.Flags().StringVar(&like, "node-like", "", "count the copies of this `node` that the pending pods need")
	c.Flags().StringVar(&typesFile, "node-types", "",
		"find the cheapest nodes for the pending pods, from the types in this CSV or YAML `file`")
	c.MarkFlagsMutuallyExclusive("node-like", "node-types")
	return c
}

func capacitySubject(args []string, like string) (subject.Ref, error) {
	refs, err := subject.Parse(args)
	switch {
	case err != nil || refs == nil && like != "":
		return subject.Ref{}, err
	case len(refs) != 1 || refs[0].Name == "":
		return subject.Ref{}, errors.New("name one workload or pod, such as deploy/web, or give --node-like")
	case refs[0].Kind == kinds.DaemonSet:
		return subject.Ref{}, errors.New("a DaemonSet has one pod to a node; berth explain shows where it has none")
	default:
		return refs[0], nil
	}
}

func capacity(in *input, changes plan.Changes, ref subject.Ref, like string) error {
	if err := in.readForPlanning(); err != nil {
		return err
	}
	changes.Apply = in.applied
	if like != "" {
		result, err := in.planner(in.loaded).NodesNeeded(in.c.Context(), in.inv, changes, like, ref)
		if err != nil {
			return err
		}
		result.Policy = in.loaded.name
		warnOfGaps(in.c, result.Gaps)
		return report.WriteGrowth(in.c.OutOrStdout(), in.output.Format, result)
	}
	result, err := in.planner(in.loaded).Capacity(in.c.Context(), in.inv, changes, ref)
	if err != nil {
		return err
	}
	result.Policy = in.loaded.name
	warnOfGaps(in.c, result.Gaps)
	return report.WriteCapacity(in.c.OutOrStdout(), in.output.Format, result)
}

func cheapestMix(in *input, changes plan.Changes, typesFile string) error {
	types, err := nodetypes.Load(typesFile)
	if err != nil {
		return err
	}
	if err := in.readForPlanning(); err != nil {
		return err
	}
	changes.Apply = in.applied
	result, err := in.planner(in.loaded).CheapestMix(in.c.Context(), in.inv, changes, types)
	if err != nil {
		return err
	}
	result.Policy = in.loaded.name
	warnOfGaps(in.c, result.Gaps)
	return report.WriteMix(in.c.OutOrStdout(), in.output.Format, result)
}
