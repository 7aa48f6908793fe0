package cmd

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

type simulateFlags struct {
	changeFlags
	survive       []string
	compare       string
	failOnPending bool
}

func newSimulate(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	common, f := newQuestionFlags(rules, kube, true), &simulateFlags{}
	c := &cobra.Command{
		Use:   "simulate",
		Short: "Make changes in memory, and show where pods would land",
		Long: `Simulate makes the changes that its flags describe, and places each unfinished pod
that has no node, whatever its schedulerName, in the scheduler's queue order.
The same input and --seed give the same result. It only reads.`,
		Example: `  berth simulate --scale deploy/web=50 -n shop
  helm template shop ./chart | berth simulate --apply - --fail-on-pending
  berth simulate --drain pool=old --add-nodes new-1=4
  berth simulate -f cluster.json --survive topology.kubernetes.io/zone
  berth simulate -f cluster.json --repack --compare bin-packing.yaml`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			changes, err := f.parse()
			if err != nil {
				return err
			}
			return common.ask(c, func(q *question) error { return f.simulate(q, changes) })
		},
	}
	common.addTo(c)
	f.addTo(c)
	c.Flags().StringArrayVar(&f.survive, "survive", nil, "after any changes, lose the nodes with each value of this `label` in turn")
	c.Flags().StringVar(&f.compare, "compare", "", "do the same under a second Policy `file`, or provider, and show the difference")
	c.Flags().BoolVar(&f.failOnPending, "fail-on-pending", false, "exit with 3 if a pod is newly Pending, the input is incomplete, or a selector matches no node")
	return c
}

func (f *simulateFlags) simulate(q *question, changes plan.Changes) error {
	rival, err := f.loadRival(q)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := q.readForPlanning(); err != nil {
		return err
	}
	if rival != nil {
		q.noteOmissions(rival)
	}
	loading, ctx := time.Since(began), q.c.Context()
	changes.Apply, changes.Survive = q.applied, f.survive
	var faults []error
	play := func(book *rulebook) *plan.Result {
		result, err := q.planner(book).Simulate(ctx, q.inv, changes)
		faults = append(faults, err)
		if result != nil {
			result.Policy, result.Seconds.Load = book.name, plan.InSeconds(loading)
		}
		return result
	}
	var second plan.Ending
	if rival != nil {
		transaction := q.inv.Begin()
		other := play(rival)
		if other == nil {
			return errors.Join(faults...)
		}
		second = plan.EndingOf(other, q.inv)
		transaction.Rollback()
	}
	result := &report.Simulation{Result: play(q.book)}
	if result.Result == nil {
		return errors.Join(faults...)
	}
	if rival != nil {
		result.Compare = plan.Compare(plan.EndingOf(result.Result, q.inv), second)
	}
	if err := errors.Join(append(faults, writeSimulation(q, result))...); err != nil {
		return err
	}
	if objections := result.Objections(); f.failOnPending && objections != nil {
		return gateError(strings.Join(objections, "\n"))
	}
	return nil
}

func (f *simulateFlags) loadRival(q *question) (*rulebook, error) {
	flags := policyFlags{rules: q.policy.rules, asWritten: q.policy.asWritten, file: f.compare}
	switch f.compare {
	case "":
		return nil, nil
	case factory.DefaultProvider, factory.ClusterAutoscalerProvider:
		flags.file, flags.provider = "", f.compare
	}
	return q.loadRules(flags)
}

func writeSimulation(q *question, result *report.Simulation) error {
	if q.output.Format == report.HTML {
		var cases []diagnose.Case
		pending := sets.New[string]()
		for _, p := range result.Pending {
			pending.Insert(p.Pod)
		}
		for _, pod := range q.inv.Pending() {
			if pending.Has(algorithm.IDOf(pod).String()) {
				cases = append(cases, diagnose.Case{Pod: pod})
			}
		}
		result.Why = q.explanations(cases, new([]error)) // the simulation has met the same faults
	}
	err := result.Write(q.c.OutOrStdout(), q.output.Format)
	warnOfGaps(q.c, result.Gaps)
	for _, selector := range result.Unmatched {
		note(q.c.ErrOrStderr(), "warning: ", "no node matches "+selector)
	}
	if !q.output.IsData() {
		note(q.c.ErrOrStderr(), "", result.Headline())
	}
	return err
}
