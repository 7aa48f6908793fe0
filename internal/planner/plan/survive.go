package plan

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// survive removes the nodes with each value of a label from a copy of the cluster, and adds to the result.
func (p Planner) survive(ctx context.Context, inv *inventory.Inventory, label string, result *report.Simulation) error {
	domains := map[string][]*v1.Node{}
	for _, node := range inventory.List[*v1.Node](inv, "") {
		if value, ok := node.Labels[label]; ok {
			domains[value] = append(domains[value], node)
		}
	}
	if len(domains) == 0 {
		result.Unmatched = append(result.Unmatched, label)
	}
	meter, anyway := p.Meter, rolesOf(inv.Pending())
	p.Meter = nil
	meter.Begin("Losing each value of the label", len(domains))
	var faults []error
	for _, value := range slices.Sorted(maps.Keys(domains)) {
		r := p.newRun(inv.Clone())
		r.removeNodes(domains[value])
		r.settle(ctx)
		after := r.result(anyway)
		result.Survive = append(result.Survive, report.Loss{
			Label: label, Value: value, Nodes: len(domains[value]), Evicted: len(after.Evicted), Preempted: after.Preempted, Lost: after.Lost,
			Pending: slices.DeleteFunc(after.Pending, func(p report.Pending) bool { return !p.New }),
		})
		result.AddGaps(after.Gaps)
		faults = append(faults, r.faults()...)
		meter.Step()
	}
	return errors.Join(faults...)
}
