package engine

import (
	"cmp"
	"math"
	"time"
)

// A preemptionCost measures how bad it is to evict a candidate's victims. The fields are compared in order.
type preemptionCost struct {
	violations int64 // of PodDisruptionBudgets
	highest    int64 // the highest priority of a victim
	sum        int64 // of the victims' priorities
	victims    int64
	waivers    int64     // how many relaxed predicates the node fails
	started    time.Time // the earliest start among the victims of the highest priority; later is better
}

func (cv *candidateVictims) cost(now time.Time) preemptionCost {
	cost := preemptionCost{violations: cv.violations, highest: math.MinInt64}
	for _, p := range cv.victims {
		if p.Preempted { // it is being evicted anyway
			continue
		}
		priority := int64(p.Priority)
		if priority > cost.highest || priority == cost.highest && p.startedBy(now).Before(cost.started) {
			cost.highest = priority
			cost.started = p.startedBy(now)
		}
		cost.sum += int64(p.Priority) - math.MinInt32 // so that each victim adds something
		cost.victims++
	}
	return cost
}

func (cost preemptionCost) compare(other preemptionCost) int {
	return cmp.Or(
		cmp.Compare(cost.violations, other.violations),
		cmp.Compare(cost.highest, other.highest),
		cmp.Compare(cost.sum, other.sum),
		cmp.Compare(cost.victims, other.victims),
		cmp.Compare(cost.waivers, other.waivers),
		other.started.Compare(cost.started),
	)
}
