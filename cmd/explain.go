package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/report"
)

func newExplain(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	flags := &offlineFlags{policy: policyFlags{rules: rules, kube: kube}, kube: kube}
	c := &cobra.Command{
		Use:   "explain [POD...] -f FILE",
		Short: "Show where pending pods fit, and why not elsewhere",
		Long: `Explain judges each unfinished pod that has no node, whatever its schedulerName,
as if the others were absent. Names, and -n, narrow it to some of them.`,
		Example: "  berth explain -f cluster.json\n  berth explain web-1 -n shop -f cluster.json -o wide",
		RunE:    func(c *cobra.Command, names []string) error { return explain(c, flags, names) },
	}
	flags.addTo(c)
	return c
}

func explain(c *cobra.Command, flags *offlineFlags, names []string) error {
	q, err := flags.load(c)
	if err != nil {
		return err
	}
	if len(names) > 0 {
		if q.pods, err = podsNamed(q.pods, names); err != nil {
			return err
		}
	}
	if len(q.pods) == 0 {
		note(c.ErrOrStderr(), "", "No pod is waiting for a node.")
	}
	var faults []error
	err = report.WriteExplanations(c.OutOrStdout(), flags.format, func(yield func(report.Explanation) bool) {
		for _, pod := range q.pods {
			id := algorithm.IDOf(pod)
			explanation, err := q.cluster.Explain(c.Context(), q.profileOf(pod), pod, flags.seed)
			var preemption algorithm.Preemption
			if explanation.Rejection != nil {
				preemption, err = q.cluster.Preempt(c.Context(), q.profileOf(pod), pod, explanation.Rejection, flags.seed)
			}
			if err != nil {
				faults = append(faults, fmt.Errorf("could not judge %s: %w", id, err))
			}
			if !yield(report.NewExplanation(id, explanation, preemption, err)) {
				return
			}
		}
	})
	return errors.Join(append(faults, err)...)
}

func podsNamed(pods []*v1.Pod, names []string) (chosen []*v1.Pod, err error) {
	for _, name := range names {
		before := len(chosen)
		for _, pod := range pods {
			if pod.Name == strings.TrimPrefix(name, "pod/") {
				chosen = append(chosen, pod)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no pod named %q is waiting for a node; give a bare name, and its namespace with -n", name)
		}
	}
	return chosen, nil
}
