package engine

// Reads declares what a rule's result for a node depends on, so that the engine knows when it can reuse the
// result. Make one with [NodeObject], [NodeAndPods], [PerDomain] or [Alike]. A rule that reads more than it
// declares gets stale results.
//
// The zero Reads is always safe: it may depend on anything, so the rule is run on every node for every pod.
type Reads struct {
	scope   scope
	key     any
	objects bool
	clock   bool
	tallies []*Tally
	// For Alike.
	topology Topology
	apart    []*Count
	named    []string // nodes that are exceptions too

	stricter *Filter
}

type scope uint8

const (
	anything scope = iota
	nodeObject
	nodeAndPods
	perDomain
)

// NodeObject declares that the result depends only on the node's API object and on key. Pods with equal keys
// share their results. So the key must cover everything else that the rule took into account, whether from the
// pod, the cluster or the clock.
func NodeObject[K comparable](key K) Reads {
	return Reads{scope: nodeObject, key: key}
}

// NodeAndPods is like [NodeObject], for a result that also depends on the pods on the node.
func NodeAndPods[K comparable](key K) Reads {
	return Reads{scope: nodeAndPods, key: key}
}

// AndObjects extends [NodeObject] or [NodeAndPods] to the objects that the rule reads while it checks or
// scores a node, through [Get], [List], an [Index] or [Derive]. When one of those objects changes, only the
// nodes that read it are judged again.
//
// The rule must therefore read an object again for each node that depends on it. Objects that it read earlier,
// in Filter or Scorer, must be covered by the key. Each [Verdict] must mean the same for all the pods that share the key.
func (r Reads) AndObjects() Reads {
	r.objects = true
	return r
}

// AndClock is [Reads.AndObjects] for a result that also depends on the time. The rule says how long each result
// holds with [View.RecheckAt].
func (r Reads) AndClock() Reads {
	r.clock = true
	return r.AndObjects()
}

// PerDomain declares that the result depends on the node only through what [Tally.At] returns for these
// tallies. The rule is then run about once per domain. With no tallies, the result is the same for every node.
func PerDomain(tallies ...*Tally) Reads {
	return Reads{scope: perDomain, tallies: tallies}
}

// Alike declares that all the nodes in a domain of the topology get the same result, and so do all the nodes
// that are in no domain. The exceptions are the nodes on which one of the counts is not zero, which are judged one by one.
func Alike(topology Topology, apart ...*Count) Reads {
	return Reads{scope: perDomain, topology: topology, apart: apart}
}

// ByName declares that all the nodes get the same result, except for those with these names.
func ByName(nodes ...string) Reads { return Reads{scope: perDomain, named: nodes} }

// ImpliedBy gives a filter a short cut: a stricter check whose key is shared by more pods, and which is
// therefore cached more often. A node that passes the stricter check passes the filter. The filter's own Check
// runs only on the others.
func (r Reads) ImpliedBy(check func(*Node) Verdict, reads Reads) Reads {
	type stricterKey struct{ key any } // which keeps its answers apart from the filter's own
	reads.key = stricterKey{reads.key}
	r.stricter = &Filter{Check: check, Reads: reads}
	return r
}

func (r Reads) hasKey() bool { return r.scope == nodeObject || r.scope == nodeAndPods }

func (r Reads) isSameEverywhere() bool {
	return r.scope == perDomain && len(r.tallies)+len(r.apart)+len(r.named) == 0 && r.topology == nil
}
