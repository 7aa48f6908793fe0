package cmd

import (
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/report"
)

func addOutputFlag(c *cobra.Command, output *report.Flag) {
	c.Flags().VarP(output, "output", "o", output.Choices()+" (default a table)")
	completeWith(c, "output", output.Values()...)
}

func completeWith(c *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = c.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
