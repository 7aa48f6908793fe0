package main

import (
	"context"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

// gangs compares a gang that must be within one rack with as many pods that are placed one by one.
func (b *bench) gangs(ctx context.Context) error {
	const members, nodesInARack = 256, 20
	b.heading("Workload", "µs a pod, as single pods", "As a gang in one rack", "Ratio")
	for _, w := range b.chosen([]scene.Workload{scene.Basic}) {
		s, err := scene.New(w, scene.Size{Nodes: b.size.Nodes, Running: b.size.Running, Pending: members})
		if err != nil {
			return err
		}
		s.SetRacks(max(1, b.size.Nodes/nodesInARack))
		singles, err := b.simulationOf(w, s)
		if err != nil {
			return err
		}
		gang, err := b.simulationOf(w, s.AsGang())
		if err != nil {
			return err
		}
		r, err := b.medians(ctx, singles, gang)
		if err != nil {
			return err
		}
		b.row("`%s` | %d | %d | %.1f", w, r[0].cpu.Microseconds(), r[1].cpu.Microseconds(), ms(r[1].cpu)/ms(r[0].cpu))
	}
	return nil
}
