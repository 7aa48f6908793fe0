package algorithm

import "github.com/berth-scheduler/berth/internal/engine"

// Reads states what a rule's answer for a node depends on, which tells the engine when the
// answer can be reused. The zero Reads may depend on anything, so its rule is run on every
// node for every pod. See [engine.Reads.AndObjects], [engine.Reads.AndClock] and [engine.Reads.ImpliedBy] too.
type Reads = engine.Reads

// NodeObject says that the answer depends only on the Node object and on key. Pods with equal keys share cached
// answers. So the key must cover everything else that the rule uses, whether from the pod, the cluster or the clock.
func NodeObject[K comparable](key K) Reads { return engine.NodeObject(key) }

// NodeAndPods is like [NodeObject], for an answer that also depends on the pods on the node.
func NodeAndPods[K comparable](key K) Reads { return engine.NodeAndPods(key) }

// PerDomain says that the answer depends only on the sums that these tallies have for the node's domains. The rule is
// then run about once per domain. With no tallies, every node gets the same answer.
func PerDomain(tallies ...*Tally) Reads { return engine.PerDomain(tallies...) }

// Alike says that all the nodes in a domain of the topology get one answer, as do all
// those in no domain. The nodes on which one of the counts is not zero are exceptions.
func Alike(topology Topology, apart ...*Count) Reads { return engine.Alike(topology, apart...) }

// Derive wraps a function so that its result for each node is cached, until something that it reads changes. Use it
// for facts about a node that do not depend on the pod. The reads must have a key. All rules share the keys used
// here, so give yours a type of its own.
func Derive[T any](v *View, reads Reads, derive func(*Node) T) func(*Node) T {
	return engine.Derive(v, reads, derive)
}

// Compute returns the result of work that may be slow, such as a search. The key must cover
// all that the work depends on, and have a type of its own.
//
// Work that does not end quickly is finished outside the cluster's lock, and the pod is then
// judged again. So the work must not use the [View], a [Node] or anything else that may change.
// Pass the error to the view's Fail, unless it is [ErrTooManySteps] and the rule would rather refuse the node.
func Compute[K comparable, R any](v *View, key K, work func(*Steps) R) (R, error) {
	return engine.Compute(v, key, work)
}

// Steps counts the work of one call of [Compute]. The work must call Take as it goes, and return once that is false.
type Steps = engine.Steps

// ErrTooManySteps is the error of a call of [Compute] that was given up.
var ErrTooManySteps = engine.ErrTooManySteps
