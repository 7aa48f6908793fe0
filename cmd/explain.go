package cmd

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
)

func newExplain(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	flags := newQuestionFlags(rules, kube, true)
	c := &cobra.Command{
		Use:   "explain [POD... | TYPE/NAME... | TYPE [NAME...]]",
		Short: "Show why a pod is Pending, and what would let it fit",
		Long: `Explain shows every rule that refuses each node, and the smallest changes that
were tried and work. For a pod that fits or is running, it shows the ranking.
With no arguments it judges each unfinished pod that has no node, whatever its
schedulerName, as if the others were absent. It only reads.`,
		Example: `  berth explain
  berth explain deploy/web -n shop
  berth explain ds/agent -n kube-system
  berth explain -l app=web -f cluster.json -o html > why.html`,
		RunE: func(c *cobra.Command, args []string) error {
			refs, err := subject.Parse(args)
			if err != nil {
				return usageError(err.Error())
			} else if refs == nil && flags.selector != "" {
				refs = []subject.Ref{{Kind: kinds.Pod}}
			}
			return flags.ask(c, func(q *question) error { return explain(q, refs) })
		},
	}
	flags.addTo(c)
	return c
}

func explain(q *question, refs []subject.Ref) error {
	if os.Getenv("GOGC") == "" { // the heap is nearly all cluster, which stays, so there is little to gain by letting it double
		debug.SetGCPercent(35)
	}
	keep := q.scope.Keep(refs)
	if len(q.apply) > 0 {
		keep = keepAll
	}
	if err := q.read(keep); err != nil {
		return err
	}
	if err := q.planner(q.book).Overlay(q.inv, q.applied); err != nil {
		return err
	}
	chosen, err := diagnose.Select(q.inv, q.scope, refs)
	if err != nil {
		return err
	}
	if refs == nil && chosen.Cases == nil {
		note(q.c.ErrOrStderr(), "", "No pod is waiting for a node.")
	} else if chosen.Cases == nil && chosen.DaemonSets == nil {
		note(q.c.ErrOrStderr(), "", "Nothing matches.")
	}

	var answer report.Answer
	var faults []error
	for _, ds := range chosen.DaemonSets {
		standing, err := q.judge().DaemonSet(q.c.Context(), ds)
		answer.DaemonSets, faults = append(answer.DaemonSets, standing), append(faults, err)
	}
	answer.Basis = inventory.Basis{Policy: q.book.name, Gaps: q.inv.Gaps(chosen.Pods())}
	answer.Pods = q.explanations(chosen.Cases, &faults)
	err = answer.Write(q.c.OutOrStdout(), q.output.Format)
	warnOfGaps(q.c, answer.Gaps)
	return errors.Join(append(faults, err)...)
}

// explanations judges each case when it is asked for. For people, it takes like pods together.
func (q *question) explanations(cases []diagnose.Case, faults *[]error) func(func(diagnose.Explanation) bool) {
	return func(yield func(diagnose.Explanation) bool) {
		judge := q.judge()
		if !q.output.IsData() {
			q.meter.Begin("Grouping pods", 0)
			cases = judge.Group(q.c.Context(), cases)
		}
		q.meter.Begin("Explaining pods", len(cases))
		for _, c := range cases {
			explanation, err := judge.Explain(q.c.Context(), c)
			if *faults = append(*faults, err); !yield(explanation) {
				return
			}
			q.meter.Step()
		}
	}
}
