package cmd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/dump"
)

func addFilesFlag(c *cobra.Command, files *[]string) {
	c.Flags().StringArrayVarP(files, "filename", "f", nil, "`file` or folder that holds the cluster, or - for standard input; can be repeated")
}

// loadFiles reads the cluster that -f names, and says what it has left out.
func loadFiles(c *cobra.Command, files []string, clock clock.PassiveClock) (*dump.Dump, error) {
	d, err := dump.Load(files, c.InOrStdin(), clock)
	if err != nil {
		return nil, err
	}
	if len(d.Skipped) > 0 {
		note(c.ErrOrStderr(), "note: ", "skipped kinds that no rule reads: "+describeCounts(d.Skipped))
	}
	if d.Nodes == 0 {
		return nil, usageError("the files have no nodes; -f takes the whole cluster, so add the output of kubectl get nodes -o json")
	}
	return d, nil
}

func describeCounts(counts map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(items, ", ")
}
