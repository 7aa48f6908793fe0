package cmd

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/report"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

func newSimulate(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	flags := &offlineFlags{policy: policyFlags{rules: rules, kube: kube}, kube: kube}
	c := &cobra.Command{
		Use:   "simulate -f FILE",
		Short: "Place all pending pods in memory, and show where they land",
		Long: `Simulate places each unfinished pod that has no node, whatever its schedulerName,
in the scheduler's queue order: by priority, then as the files list them. Each
pod sees the ones placed before it. The same input and --seed give the same result.`,
		Example: "  berth simulate -f cluster.json --policy-config-file policy.json",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return simulate(c, flags) },
	}
	flags.addTo(c)
	return c
}

func simulate(c *cobra.Command, flags *offlineFlags) error {
	began := time.Now()
	q, err := flags.load(c)
	if err != nil {
		return err
	}
	loaded := time.Now()
	placed, pending := scheduler.Simulation{Cluster: q.cluster, ProfileOf: q.profileOf, Seed: flags.seed}.Run(c.Context(), q.pods)
	result := report.NewSimulation(placed, pending, loaded.Sub(began), time.Since(loaded))

	faults := []error{result.Write(c.OutOrStdout(), flags.format)}
	if !flags.format.IsData() {
		note(c.ErrOrStderr(), "", fmt.Sprintf("%d placed, %d pending", len(placed), len(pending)))
	}
	for _, outcome := range pending {
		if outcome.Err != nil {
			faults = append(faults, fmt.Errorf("could not judge %s: %w", outcome.Pod, outcome.Err))
		}
	}
	return errors.Join(faults...)
}
