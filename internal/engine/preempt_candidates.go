package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// A Candidate is a node on which a pod would fit once the victims were gone.
type Candidate struct {
	Node    *v1.Node
	Victims []AssignedPod
	// Spared are the node's other pods.
	Spared []AssignedPod
	// Violations counts the victims that a PodDisruptionBudget protects.
	Violations int64
}

// A candidateVictims is the internal form of a [Candidate]. It points to the cluster's pods instead of copying
// them, since most candidates are never looked at again.
type candidateVictims struct {
	node            *v1.Node
	victims, spared []*AssignedPod
	violations      int64
}

// candidatesOf copies the pods, so that extenders can read the result without the cluster's lock.
func (c *Cluster) candidatesOf(victimSets []candidateVictims) []Candidate {
	candidates := make([]Candidate, len(victimSets))
	for i, cv := range victimSets {
		isVictim := func(p *AssignedPod) bool { return slices.Contains(cv.victims, p) }
		spared := slices.DeleteFunc(slices.Clone(c.node(cv.node.Name).pods), isVictim)
		candidates[i] = Candidate{cv.node, copiesOf(cv.victims), copiesOf(spared), cv.violations}
	}
	return candidates
}

func victimSetsOf(candidates []Candidate) []candidateVictims {
	victimSets := make([]candidateVictims, len(candidates))
	for i, c := range candidates {
		victimSets[i] = candidateVictims{c.Node, pointersTo(c.Victims), pointersTo(c.Spared), c.Violations}
	}
	return victimSets
}

func copiesOf(pods []*AssignedPod) (copies []AssignedPod) {
	for _, p := range pods {
		copies = append(copies, *p)
	}
	return copies
}

func pointersTo(pods []AssignedPod) (pointers []*AssignedPod) {
	for i := range pods {
		pointers = append(pointers, &pods[i])
	}
	return pointers
}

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
