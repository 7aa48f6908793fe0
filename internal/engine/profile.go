package engine

import (
	"slices"
	"time"
)

// A Profile is the set of rules that pods are judged by. It must not be
// modified once a [Cluster] has used it.
type Profile struct {
	// Predicates are in running order. In a pod's status, a node is counted
	// under the first one that refuses it.
	Predicates []NamedPredicate
	Priorities []WeightedPriority
	// Audited are predicates that refuse nothing. [Cluster.Audit] says what they would have refused.
	Audited []NamedPredicate
	// Extenders filter in this order, each seeing what the last one passed. Only
	// [Cluster.Place], [Cluster.Explain] and [Cluster.Preempt] call them.
	Extenders []NamedExtender

	// CountAllRefusals counts a node under every predicate that refuses it.
	CountAllRefusals bool
	// ReplicasAlike promises that every predicate treats the replicas of a workload alike, so that the rejection
	// of one can be reused for the others.
	ReplicasAlike bool

	Preemption PreemptionSettings

	// Digest identifies the Policy that the profile was built from, if there is one.
	Digest string
}

// Enforced returns the profile as it would be if its audited predicates refused nodes like the others.
func (p *Profile) Enforced() *Profile {
	if len(p.Audited) == 0 {
		return p
	}
	enforced := *p
	enforced.Predicates = slices.Concat(p.Predicates, p.Audited)
	enforced.Audited = nil
	enforced.ReplicasAlike = false
	return &enforced
}

// PreemptionSettings tune [Cluster.Preempt]. The zero value has kube-scheduler's defaults.
type PreemptionSettings struct {
	Disabled bool
	// The search for victims stops once it has MinCandidates candidate nodes, or MinPercent of the refused nodes
	// if that is more, provided that one candidate breaks no PodDisruptionBudget. If both are 0, they are 100 and 10.
	MinCandidates, MinPercent int
}

// A NamedPredicate is a predicate with the name that reports show it under.
type NamedPredicate struct {
	Name string
	Predicate

	// Custom says that it is not a built-in rule, but one in CEL or a registered one.
	Custom bool
	// RelaxAfter, if positive, makes it a preference for a pod that has had
	// PodScheduled=False for this long. No pod is ever evicted for its sake.
	RelaxAfter time.Duration
}

// A WeightedPriority adds Weight times its score to each node's total.
type WeightedPriority struct {
	Name   string
	Weight int64
	Priority

	// Custom is as in [NamedPredicate].
	Custom bool
}

// Kinds returns, sorted, what the profile's rules need besides nodes and pods.
func (p *Profile) Kinds() []Kind {
	var kinds []Kind
	for _, rule := range p.Enforced().Predicates {
		if w, ok := rule.Predicate.(Watcher); ok {
			kinds = append(kinds, w.Watches()...)
		}
	}
	for _, rule := range p.Priorities {
		if w, ok := rule.Priority.(Watcher); ok {
			kinds = append(kinds, w.Watches()...)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
