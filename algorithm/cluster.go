package algorithm

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/engine"
)

// A Cluster holds what scheduling needs to know of a Kubernetes cluster. Fill it with
// [Cluster.Set], and then ask [Cluster.Place] for a node. It is safe for concurrent use.
type Cluster engine.Cluster

// NewCluster returns an empty cluster whose rules read the time from clock.
func NewCluster(clock clock.PassiveClock) *Cluster { return (*Cluster)(engine.NewCluster(clock)) }

func (c *Cluster) engine() *engine.Cluster { return (*engine.Cluster)(c) }

// Set adds or updates an API object, and reports whether the change could affect a rule's answers. The cluster may
// keep parts of obj, which must not be modified afterwards.
//
// A pod counts while it has a node name and has not finished, whichever scheduler placed it.
// Objects may come in any order.
func (c *Cluster) Set(obj metav1.Object) bool { return c.engine().Set(obj) }

// Delete removes an object, and reports whether that could affect a rule's answers. It reads only the type, namespace
// and name of obj and, for a pod, its UID.
func (c *Cluster) Delete(obj metav1.Object) bool { return c.engine().Delete(obj) }

// Place chooses a node for the pod, and changes nothing. [Cluster.Assume] makes later pods see the choice.
//
// A pod's nominated node wins if it passes the predicates and the extenders. Otherwise the node with
// the highest total score wins, and the seed breaks ties. An error comes from a rule or an extender.
// It is not an error if the pod fits nowhere: the placement then has a [Rejection].
func (c *Cluster) Place(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Placement, error) {
	return c.engine().Place(ctx, profile, pod, seed)
}

// Explain is [Cluster.Place], and also reports on every node.
func (c *Cluster) Explain(ctx context.Context, profile *Profile, pod *v1.Pod, seed uint64) (Explanation, error) {
	return c.engine().Explain(ctx, profile, pod, seed)
}

// Preempt chooses pods of lower priority to evict, for a pod that [Cluster.Place] has just
// rejected. It chooses as kube-scheduler does, and changes nothing.
func (c *Cluster) Preempt(ctx context.Context, profile *Profile, pod *v1.Pod, r *Rejection, seed uint64) (Preemption, error) {
	return c.engine().Preempt(ctx, profile, pod, r, seed)
}

// Assume counts a pod on a node ahead of its binding. That lasts until [Cluster.Set] reports the
// pod as bound, or [Cluster.Delete] removes it. Assume returns false if the pod is bound already.
func (c *Cluster) Assume(pod *v1.Pod, nodeName string) bool { return c.engine().Assume(pod, nodeName) }

// The rules that pods are judged by.
type (
	// A Profile has Predicates, Priorities and Extenders. A registry builds one from a Policy. See [engine.Profile].
	Profile = engine.Profile
	// A NamedPredicate is a predicate with the Name that reports show it under.
	NamedPredicate = engine.NamedPredicate
	// A WeightedPriority adds Weight times its score to each node's total.
	WeightedPriority = engine.WeightedPriority
	// PreemptionSettings turn preemption off, or say how many nodes it tries.
	PreemptionSettings = engine.PreemptionSettings
	// An Extender filters and scores nodes from outside the process. See [engine.Extender].
	Extender = engine.Extender
	// A NamedExtender is an extender with its Name and its Weight in a profile.
	NamedExtender = engine.NamedExtender
	// A Candidate is a node on which a pod would fit once the Victims were gone.
	Candidate = engine.Candidate
)

// The answers of a cluster.
type (
	// A Placement has either a Node or a Rejection. See [engine.Placement].
	Placement = engine.Placement
	// A Rejection says why a pod fits nowhere. Its Message is worded as kube-scheduler's. See [engine.Rejection].
	Rejection = engine.Rejection
	// A Cause is a reason that one rule gave for a number of nodes.
	Cause = engine.Cause
	// An Explanation is a placement with a report on each of the Nodes. See [engine.Explanation].
	Explanation = engine.Explanation
	// A NodeReport has a node's Refusals or, if there are none, its Scores.
	NodeReport = engine.NodeReport
	// A Refusal is a [Reason], with the Rule that gave it.
	Refusal = engine.Refusal
	// A Warning is an error that a priority met while it scored a node.
	Warning = engine.Warning
	// A Preemption is a Node, and the Victims to evict from it. See [engine.Preemption].
	Preemption = engine.Preemption
)
