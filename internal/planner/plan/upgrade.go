package plan

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/model/disruption"
)

// An Upgrade replaces nodes by copies of themselves, a few at a time, as managed clusters do.
type Upgrade struct {
	// Nodes are given as for [Changes.Drain].
	Nodes []string
	// MaxSurge is how many copies are added before their originals are drained.
	// MaxUnavailable is how many more nodes are drained along with those, and replaced only afterwards.
	MaxSurge, MaxUnavailable int
}

// upgrade stops at the first nodes whose drain is blocked.
func (r *run) upgrade(ctx context.Context, nodes []*v1.Node, u Upgrade) {
	if len(nodes) == 0 {
		return
	}
	r.out.Upgrade = &UpgradeOutcome{Nodes: len(nodes)}
	budgets := disruption.New(r.inv)
	for batch := range slices.Chunk(nodes, max(1, u.MaxSurge+u.MaxUnavailable)) {
		templates := make([]*nodeTemplate, len(batch))
		for i, node := range batch {
			templates[i] = r.newNodeTemplate(node)
		}
		surge := min(u.MaxSurge, len(batch))
		r.cordon(batch)
		r.addCopies(ctx, templates[:surge])
		// Each node is replaced as soon as it is empty, which can make the room that the others wait for.
		late := templates[surge:]
		replaceEmpty := func() {
			before := len(batch)
			batch = r.deleteEmptyNodes(batch)
			r.out.Upgrade.Replaced += before - len(batch)
			due := min(before-len(batch), len(late))
			r.addCopies(ctx, late[:due])
			late = late[due:]
		}
		left, blocking := r.drain(ctx, budgets, batch, replaceEmpty)
		if len(left) > 0 {
			r.out.BlockingBudgets = append(r.out.BlockingBudgets, blocking...)
			r.out.Upgrade.StuckAt = left[0].Node
			return
		}
		r.evictRegardless(ctx, r.controllers.Evictable(batch...), replaceEmpty)
	}
}
