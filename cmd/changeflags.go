package cmd

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// changeFlags are the changes, besides --apply, that a plan can make.
type changeFlags struct {
	scale, add, drain, remove []string
	repack                    bool
	upgrade                   plan.Upgrade
	hpa                       string
}

func (f *changeFlags) addTo(c *cobra.Command) {
	flags := c.Flags()
	flags.StringSliceVar(&f.scale, "scale", nil, "set a workload's replicas, as `TYPE/NAME=N`; can be repeated")
	flags.StringArrayVar(&f.add, "add-nodes", nil,
		"add N copies of a node, or of the nodes that a selector matches, as `LIKE=N`; can be repeated")
	flags.StringArrayVar(&f.drain, "drain", nil,
		"cordon and empty these `nodes`: names with commas between, or a label selector; can be repeated")
	flags.StringArrayVar(&f.remove, "remove-nodes", nil, "take away these `nodes`, given as for --drain")
	flags.StringArrayVar(&f.upgrade.Nodes, "upgrade", nil, "replace these `nodes`, given as for --drain, by new ones, a few at a time")
	flags.IntVar(&f.upgrade.MaxSurge, "max-surge", 1, "how many new nodes --upgrade adds before it drains old ones")
	flags.IntVar(&f.upgrade.MaxUnavailable, "max-unavailable", 0, "how many nodes --upgrade drains before their replacements exist")
	flags.StringVar(&f.hpa, "hpa", "", "with the `value` max, scale the target of each HorizontalPodAutoscaler to its maxReplicas")
	flags.BoolVar(&f.repack, "repack", false, "schedule again every pod that has a controller, except daemon pods")
}

func (f *changeFlags) parse() (plan.Changes, error) {
	changes := plan.Changes{Drain: f.drain, Remove: f.remove, Upgrade: f.upgrade, Repack: f.repack, AtPeak: f.hpa == "max"}
	if err := f.validate(); err != nil {
		return changes, err
	}
	for _, text := range f.scale {
		name, replicas, ok := cutCount(text, plan.MaxPods)
		ref, err := subject.ParseRef(name)
		if !ok || err != nil || ref.Kind == kinds.Pod || ref.Kind == kinds.DaemonSet {
			const usage = "--scale takes a workload that has replicas, and a number up to %d, such as deploy/web=50; not %q"
			return changes, usageError(fmt.Sprintf(usage, plan.MaxPods, text))
		}
		changes.Scale = append(changes.Scale, plan.Scaling{Ref: ref, Replicas: int32(replicas)})
	}
	added := 0
	for _, text := range f.add {
		like, count, ok := cutCount(text, plan.MaxNodes-added)
		if !ok {
			const usage = "--add-nodes takes a node and a number, up to %d in all, such as worker-1=3; not %q"
			return changes, usageError(fmt.Sprintf(usage, plan.MaxNodes, text))
		}
		added += count
		changes.Add = append(changes.Add, plan.Addition{Like: like, Count: count})
	}
	return changes, nil
}

func (f *changeFlags) validate() error {
	isBlank := func(nodes string) bool { return strings.Trim(nodes, ", ") == "" }
	least, most := min(f.upgrade.MaxSurge, f.upgrade.MaxUnavailable), max(f.upgrade.MaxSurge, f.upgrade.MaxUnavailable)
	switch {
	case slices.ContainsFunc(slices.Concat(f.drain, f.remove, f.upgrade.Nodes), isBlank):
		return usageError("--drain, --remove-nodes and --upgrade need the names of nodes, or a label selector")
	case least < 0 || most == 0 || most > plan.MaxNodes:
		return usageError(fmt.Sprintf("--max-surge and --max-unavailable take numbers from 0 to %d, and cannot both be 0", plan.MaxNodes))
	case f.hpa != "" && f.hpa != "max":
		return usageError(fmt.Sprintf("--hpa takes only the value max, not %q; without the flag, minReplicas holds", f.hpa))
	}
	return nil
}

// cutCount parses NAME=N.
func cutCount(text string, most int) (name string, count int, ok bool) {
	i := strings.LastIndexByte(text, '=')
	count, err := strconv.Atoi(text[i+1:])
	return text[:max(0, i)], count, i > 0 && err == nil && count >= 0 && count <= most
}
