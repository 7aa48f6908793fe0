// Package cmd is berth's command line. Start at [Main]: a program that passes it
// its own registry gets every command, with its own rules included.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/engine"
)

// The exit statuses other than 0. A read-only command exits with 0 even if its answer is "it does not fit".
const (
	exitFailure = 1
	exitUsage   = 2
	exitGate    = 3
)

// Main runs the command that the process's arguments name, and exits. A nil
// registry means the built-in rules.
func Main(rules *factory.Registry) {
	if rules == nil {
		rules = factory.NewRegistry()
	}
	os.Exit(runCommand(newRoot(rules)))
}

func newRoot(rules *factory.Registry) *cobra.Command {
	root := &cobra.Command{
		Use:           "berth",
		Short:         "Schedule Kubernetes pods, and explain and simulate their placement",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-berth") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"}
	}
	// Declaring this keeps cobra from adding -v, which means verbosity to kubectl's users.
	root.Flags().Bool("version", false, "print berth's version")
	kube := genericclioptions.NewConfigFlags(false)
	kube.CacheDir = nil // nothing is cached on disk
	kube.AddFlags(root.PersistentFlags())
	root.AddCommand(newSchedule(rules, kube), newExtender(rules, kube), newPolicy(rules, kube), newVersion(),
		newExplain(rules, kube), newSimulate(rules, kube), newCapacity(rules, kube), newRebalance(rules, kube),
		newSnapshot(rules, kube), newStatus(kube), newGC(kube))
	return root
}

func runCommand(root *cobra.Command) int {
	// Any error from before a command starts is a usage error.
	started := false
	root.PersistentPreRunE = func(c *cobra.Command, _ []string) error {
		err := c.ValidateFlagGroups()
		started = err == nil
		return err
	}
	c, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if _, misused := errors.AsType[usageError](err); misused || !started {
		note(c.ErrOrStderr(), "", fmt.Sprintf("error: %v\nSee '%s --help'.", err, c.CommandPath()))
		return exitUsage
	}
	if _, refused := errors.AsType[gateError](err); refused {
		note(c.ErrOrStderr(), "failed: ", err.Error())
		return exitGate
	}
	note(c.ErrOrStderr(), "error: ", err.Error()) // a line for each fault
	note(c.ErrOrStderr(), "  ", engine.StackOf(err))
	return exitFailure
}

// A usageError is a mistake in the command line itself.
type usageError string

func (e usageError) Error() string { return string(e) }

// A gateError is a "no" from a flag such as --fail-on-pending.
type gateError string

func (e gateError) Error() string { return string(e) }

// note writes text that may quote the user's input, with a prefix on each line.
func note(w io.Writer, prefix, text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			_, _ = fmt.Fprintln(w, prefix+report.Printable(line)) // there is nowhere left to report a failure
		}
	}
}

func warn(c *cobra.Command, text string) { note(c.ErrOrStderr(), "warning: ", text) }

// untilSignal ends the context at the first SIGINT or SIGTERM. A second one kills the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
