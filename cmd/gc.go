package cmd

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/cli/cleanup"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/listers"
)

type gcFlags struct {
	scopeFlags
	collector cleanup.Collector
	interval  time.Duration
	output    report.Flag
}

func newGC(kube *genericclioptions.ConfigFlags) *cobra.Command {
	f := &gcFlags{scopeFlags: scopeFlags{kube: kube}, collector: cleanup.Collector{Clock: clock.RealClock{}}}
	c := &cobra.Command{
		Use:   "gc",
		Short: "List, or delete, finished and orphaned pods",
		Long: `Gc lists the pods that kube-controller-manager's collector would delete, and why:
finished pods beyond a threshold, pods whose node no longer exists, and pods whose
deletion no kubelet will complete. It covers all namespaces unless -n is given,
and deletes only with --delete.`,
		Example: "  berth gc --terminated-pod-threshold 1000\n  berth gc -n ci --terminated-pod-threshold 50 --delete --interval 5m",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return f.collect(c) },
	}
	f.addTo(c)
	flags := c.Flags()
	flags.BoolVar(&f.collector.Delete, "delete", false, "delete the pods, and do not only list them")
	flags.IntVar(&f.collector.Threshold, "terminated-pod-threshold", 0, "how many Succeeded and Failed pods may stay (default all)")
	flags.DurationVar(&f.collector.Quarantine, "quarantine", 40*time.Second, "how long a node must be missing before its pods are orphans")
	flags.DurationVar(&f.interval, "interval", 0, "run until stopped, with this long between sweeps (default once)")
	addOutputFlag(c, &f.output)
	return c
}

func (f *gcFlags) check(c *cobra.Command) error {
	if f.interval < 0 || f.collector.Quarantine < 0 {
		return usageError("--interval and --quarantine cannot be negative")
	}
	return f.refuseWidening(c)
}

func (f *gcFlags) collect(c *cobra.Command) error {
	scope, err := f.scope()
	if err := cmp.Or(err, f.check(c)); err != nil {
		return err
	}
	client, err := connectQuietly(f.kube)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(c.Context())
	defer stop()
	collector := &f.collector
	collector.Client = client
	collector.Nodes = listers.New(ctx, client, "").Nodes()
	collector.Namespace = scope.Only()
	collector.Selector = scope.Selector
	if f.interval > 0 {
		return f.repeat(ctx, c)
	}
	if nodes, _ := collector.Suspect(ctx); nodes > 0 { // the sweep reports any errors
		note(c.ErrOrStderr(), "", fmt.Sprintf("Waiting %v to see whether %d missing node(s) come back.", collector.Quarantine, nodes))
		if err := collector.Wait(ctx, collector.Quarantine, true); err != nil {
			return fmt.Errorf("stopped before anything was deleted: %w", err)
		}
	}
	return f.sweep(ctx, c)
}

// repeat sweeps until the context ends. It returns the error of the last complete sweep.
func (f *gcFlags) repeat(ctx context.Context, c *cobra.Command) (last error) {
	for {
		err := f.sweep(ctx, c)
		if ctx.Err() != nil {
			return last
		}
		last = err
		if err != nil {
			note(c.ErrOrStderr(), "error: ", err.Error())
		}
		if f.collector.Wait(ctx, f.interval, false) != nil {
			return last
		}
	}
}

func (f *gcFlags) sweep(ctx context.Context, c *cobra.Command) error {
	sweep, err := f.collector.Sweep(ctx)
	if len(sweep.Pods) == 0 && (f.interval > 0 || err != nil) {
		return err
	}
	if f.output.Format == report.YAML && f.interval > 0 {
		_, _ = fmt.Fprintln(c.OutOrStdout(), "---") // if this fails, so does the next write
	}
	err = cmp.Or(sweep.Write(c.OutOrStdout(), f.output.Format), err)
	if !f.output.IsData() {
		note(c.ErrOrStderr(), "", sweep.Headline())
	}
	return err
}
