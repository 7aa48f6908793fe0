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

// An option is a [Candidate] whose pods have not been copied, since most are never looked at again.
type option struct {
	node            *v1.Node
	victims, spared []*AssignedPod
	violations      int64
}

// candidatesOf returns what extenders are shown, which outlasts the cluster's lock.
func (c *Cluster) candidatesOf(options []option) []Candidate {
	candidates := make([]Candidate, len(options))
	for i, o := range options {
		spared := slices.DeleteFunc(slices.Clone(c.node(o.node.Name).pods), func(p *AssignedPod) bool { return slices.Contains(o.victims, p) })
		candidates[i] = Candidate{o.node, copiesOf(o.victims), copiesOf(spared), o.violations}
	}
	return candidates
}

func optionsOf(candidates []Candidate) []option {
	options := make([]option, len(candidates))
	for i, c := range candidates {
		options[i] = option{c.Node, pointersTo(c.Victims), pointersTo(c.Spared), c.Violations}
	}
	return options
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
