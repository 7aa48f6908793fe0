package engine

import (
	"slices"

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
