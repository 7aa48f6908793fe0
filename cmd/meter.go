package cmd

import (
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-scheduler/berth/internal/cli/progress"
)

// startMeter returns nil unless standard error is a terminal that can redraw a line.
func startMeter(c *cobra.Command) *progress.Meter {
	if !isTerminal(c.ErrOrStderr()) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	meter := progress.Start(c.ErrOrStderr())
	c.SetErr(meter.Share(c.ErrOrStderr()))
	if isTerminal(c.OutOrStdout()) {
		c.SetOut(meter.Share(c.OutOrStdout()))
	}
	return meter
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
