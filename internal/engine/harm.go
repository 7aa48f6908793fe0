package engine

import (
	"cmp"
	"math"
	"time"
)

// harm is what evicting an option's victims costs, from the weightiest part down.
type harm struct {
	violations, highest, sum, victims int64
	waivers                           int64     // of relaxed predicates, which never justify worse evictions
	started                           time.Time // of the first to start among those of the highest priority
}

func (o *option) harm(now time.Time) harm {
	h := harm{violations: o.violations, highest: math.MinInt64}
	for _, p := range o.victims {
		if p.Preempted { // it goes in any case
			continue
		}
		if priority := int64(p.Priority); priority > h.highest || priority == h.highest && p.startedBy(now).Before(h.started) {
			h.highest, h.started = priority, p.startedBy(now)
		}
		h.sum += int64(p.Priority) - math.MinInt32 // so that each victim adds something
		h.victims++
	}
	return h
}

func (h harm) compare(other harm) int {
	return cmp.Or(cmp.Compare(h.violations, other.violations), cmp.Compare(h.highest, other.highest),
		cmp.Compare(h.sum, other.sum), cmp.Compare(h.victims, other.victims), cmp.Compare(h.waivers, other.waivers), other.started.Compare(h.started))
}
