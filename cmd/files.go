package cmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
)

func addFilesFlag(c *cobra.Command, files *[]string) {
	c.Flags().StringArrayVarP(files, "filename", "f", nil,
		"`file`, folder or support bundle with the whole cluster, or - for standard input; can be repeated (default the live cluster)")
}

// readFiles passes on each object, and says what it has skipped.
func readFiles(c *cobra.Command, files []string, options dump.Options) (dump.Summary, error) {
	options.Stdin = c.InOrStdin()
	options.Namespace = cmp.Or(options.Namespace, metav1.NamespaceDefault)
	summary, err := dump.Read(files, options)
	if len(summary.Skipped) > 0 {
		note(c.ErrOrStderr(), "note: ", "skipped what scheduling does not read: "+describeCounts(summary.Skipped))
	}
	return summary, err
}

// loadFiles fills an inventory with the cluster that -f names.
func loadFiles(c *cobra.Command, files []string, inv *inventory.Inventory, meter *progress.Meter) error {
	loader := admission.NewLoader(inv)
	summary, err := readFiles(c, files, dump.Options{Sink: counting(meter, loader.Add)})
	if err != nil {
		return err
	}
	loader.Close(summary.Coverage)
	if inv.Cluster.Size().Nodes == 0 && !summary.LacksNodesOrPods() {
		warnOfGaps(c, summary.Gaps)
		return usageError("the files have no nodes, and -f takes the whole cluster;\n" +
			"give manifests with --apply, or add the output of kubectl get nodes -o json")
	}
	return nil
}

func counting(meter *progress.Meter, sink func(kinds.Object)) func(kinds.Object) {
	meter.Begin("Reading objects", 0)
	return func(obj kinds.Object) {
		sink(obj)
		meter.Step()
	}
}

func warnOfGaps(c *cobra.Command, gaps []inventory.Gap) {
	for _, gap := range gaps {
		warn(c, gap.Text)
	}
}

func describeCounts(counts map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(items, ", ")
}
