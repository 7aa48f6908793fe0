package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// New nodes go to the zones in turn. This file corrects that for the pods that cannot go to every zone.

// trimZones takes away the nodes that were bought only so that the turn would come to another zone.
func (b *buyer) trimZones(ctx context.Context, have basket) basket {
	if !b.zonesMatter {
		return have
	}
	for i := range b.types {
		for _, zone := range b.zones {
			slots := slices.DeleteFunc(have.slots(), func(s slot) bool { return s.typeIndex != i || b.zoneOf(s) != zone })
			have = b.omitSome(ctx, have, slots)
		}
	}
	return have
}

// omitSome leaves out as many of some like nodes as the pods can do without.
func (b *buyer) omitSome(ctx context.Context, have basket, slots []slot) basket {
	for step := 1; step > 0 && len(slots) > 0; {
		kept := max(0, len(slots)-step)
		next := b.try(ctx, basket{counts: have.counts, extra: have.extra, omitted: sets.New(slots[kept:]...).Union(have.omitted)})
		if len(next.left) <= len(have.left) {
			have, slots, step = next, slots[:kept], 2*step
		} else {
			step /= 4
		}
	}
	return have
}

// growInZones buys for the pods that are left, each time in the zone where that helps the most.
func (b *buyer) growInZones(ctx context.Context, have basket) basket {
	if !b.zonesMatter {
		return have
	}
	for added := b.nextToBuy(have); added != nil; added = b.nextToBuy(have) {
		best := have
		for _, zone := range b.zones {
			for i := range added {
				added[i].zone = zone
			}
			next := b.try(ctx, basket{counts: have.counts, extra: slices.Concat(have.extra, added), omitted: have.omitted})
			if len(next.left) < len(best.left) {
				best = next
			}
		}
		if len(best.left) == len(have.left) {
			break
		}
		have = b.trimZones(ctx, best)
	}
	return have
}

// nextToBuy returns more nodes for the pods that are left. The caller chooses their zone.
func (b *buyer) nextToBuy(have basket) (added []slot) {
	slots, bought := have.slots(), make([]int, len(b.types))
	for _, s := range slots {
		bought[s.typeIndex]++
	}
	serial := len(slots) + len(have.omitted)
	for i, more := range b.cover(b.demandOf(have.ids, bought, noPreference)) {
		allowed := min(b.types[i].Max, MaxNodes) - bought[i]
		for range min(more, allowed) {
			added = append(added, slot{serial: serial + len(added), typeIndex: i})
		}
	}
	return added
}
