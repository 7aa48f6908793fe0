package plan

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// survive makes the nodes with each value of a label unreachable in turn, and adds what follows to the result.
func (r *run) survive(ctx context.Context, label string, result *Result) error {
	domains := map[string][]*v1.Node{}
	for _, node := range inventory.List[*v1.Node](r.inv, "") {
		if value, ok := node.Labels[label]; ok {
			domains[value] = append(domains[value], node)
		}
	}
	if len(domains) == 0 {
		result.Unmatched = append(result.Unmatched, label)
	}
	anyway := baselineOf(r.inv.Pending())
	quiet := r.Planner
	quiet.Meter = nil
	r.Meter.Begin("Losing each value of the label", len(domains))
	var faults []error
	for _, value := range slices.Sorted(maps.Keys(domains)) {
		transaction := r.inv.Begin()
		loss := quiet.newRun(r.inv)
		loss.controllers.Inherit(r.controllers)
		loss.controllers.LoseNodes(domains[value])
		loss.settle(ctx)
		after := loss.result(anyway)
		transaction.Rollback()

		result.Survive = append(result.Survive, Loss{
			Label:      label,
			Value:      value,
			Nodes:      len(domains[value]),
			Evicted:    len(after.Evicted),
			Preempted:  after.Preempted,
			Lost:       after.Lost,
			Refused:    after.Refused,
			Stuck:      after.Stuck,
			FailedJobs: after.FailedJobs,
			Relaxed:    after.Relaxed,
			Pending:    slices.DeleteFunc(after.Pending, func(p Pending) bool { return !p.New }),
		})
		result.AddGaps(after.Gaps)
		faults = append(faults, loss.faults()...)
		r.Meter.Step()
	}
	return errors.Join(faults...)
}
