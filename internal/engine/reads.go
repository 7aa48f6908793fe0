package engine

// Reads states what a rule's answer for a node depends on, which tells the
// engine when the answer can be reused. The zero Reads may depend on anything,
// so its rule is run on every node for every pod.
type Reads struct {
	scope   scope
	key     any
	objects bool
	tallies []*Tally
	// For Alike.
	topology Topology
	apart    []*Count

	stricter *Filter
}

type scope uint8

const (
	anything scope = iota
	nodeObject
	nodeAndPods
	perDomain
)

// NodeObject says that the answer depends only on the node's API object and on
// key. The key must cover everything else that the rule took into account,
// whether from the pod, the cluster or the clock: pods with equal keys share
// their answers.
func NodeObject[K comparable](key K) Reads {
	return Reads{scope: nodeObject, key: key}
}

// NodeAndPods is like [NodeObject], for an answer that also depends on the
// pods on the node.
func NodeAndPods[K comparable](key K) Reads {
	return Reads{scope: nodeAndPods, key: key}
}

// AndObjects widens [NodeObject] or [NodeAndPods] to the objects that the rule asks for
// while it judges the node, through [Get], [List], an [Index] or [Derive]. A change to one
// of those has just the nodes that asked for it judged again. So the rule must ask for
// each node, and the key must still cover the objects that it got beforehand. Each
// [Verdict] must mean the same for all the pods that share the key.
func (r Reads) AndObjects() Reads {
	r.objects = true
	return r
}

// PerDomain says that the answer depends on the node only through what
// [Tally.At] returns for these tallies. The rule is then run about once per
// domain. With no tallies, the answer is the same for every node.
func PerDomain(tallies ...*Tally) Reads {
	return Reads{scope: perDomain, tallies: tallies}
}

// Alike says that all nodes in a domain of the topology get one answer, as do all
// those in none, apart from the nodes on which one of the counts is not zero.
func Alike(topology Topology, apart ...*Count) Reads {
	return Reads{scope: perDomain, topology: topology, apart: apart}
}

// ImpliedBy gives a filter a short cut: a stricter check, with a key that more pods
// share. A node that passes that one is taken to pass the filter's own.
func (r Reads) ImpliedBy(check func(*Node) Verdict, reads Reads) Reads {
	type stricterKey struct{ key any } // which keeps its answers apart from the filter's own
	reads.key = stricterKey{reads.key}
	r.stricter = &Filter{Check: check, Reads: reads}
	return r
}

func (r Reads) hasKey() bool { return r.scope == nodeObject || r.scope == nodeAndPods }

func (r Reads) isSameEverywhere() bool {
	return r.scope == perDomain && len(r.tallies)+len(r.apart) == 0 && r.topology == nil
}
