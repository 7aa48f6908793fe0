package engine

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// A Topology groups nodes into domains, such as zones or racks. The value itself is used as a cache key, so it
// must be comparable, and equal values must group nodes in the same way.
type Topology interface {
	// Domain names the node's domain, or returns false if it is in none.
	Domain(*v1.Node) (name string, ok bool)
}

// ByLabel is the topology with a domain for each value of a node label.
type ByLabel string

// Domain implements [Topology].
func (key ByLabel) Domain(node *v1.Node) (string, bool) {
	value, ok := node.Labels[string(key)]
	return value, ok
}

// outside is the domain number of the nodes that are in no domain.
const outside = 0

// A partition is the cached result of applying a [Topology] to the cluster's nodes. It numbers the domains,
// and records which nodes are in each. It is updated as nodes change.
type partition struct {
	recency
	topology    Topology
	domainOf    []int32           // by slot
	members     [][]int32         // slots, by domain
	sets        map[int32]NodeSet // a cache of members as sets, by domain
	inside      NodeSet           // the nodes that are in some domain
	numbers     map[string]int32
	names       []string // by domain
	freeNumbers []int32
}

func (c *Cluster) partition(t Topology) *partition {
	p := c.partitions[t]
	if p == nil {
		p = &partition{topology: t, members: [][]int32{outside: nil}, sets: map[int32]NodeSet{}, numbers: map[string]int32{}}
		for _, slot := range c.scratch.list(c.live) {
			p.add(&c.nodes[slot])
		}
		c.partitions[t] = p
	}
	p.touch()
	return p
}

func (p *partition) add(n *Node) {
	domain := int32(outside)
	if name, ok := p.topology.Domain(n.Node); ok {
		domain = p.number(name)
		p.inside.add(n.slot)
	}
	p.domainOf = grown(p.domainOf, int(n.slot)+1)
	p.domainOf[n.slot] = domain
	p.members[domain] = append(p.members[domain], n.slot)
	delete(p.sets, domain)
}

func (p *partition) remove(n *Node) {
	domain := p.domainOf[n.slot]
	p.inside.remove(n.slot)
	p.members[domain] = without(p.members[domain], n.slot)
	delete(p.sets, domain)
	if domain != outside && len(p.members[domain]) == 0 {
		delete(p.numbers, p.names[domain])
		p.freeNumbers = append(p.freeNumbers, domain)
	}
}

// hasOneNodePerDomain reports whether each domain has just one node.
func (p *partition) hasOneNodePerDomain() bool { return len(p.numbers) == p.inside.Len() }

func (p *partition) set(domain int32) NodeSet {
	set, ok := p.sets[domain]
	if !ok {
		for _, slot := range p.members[domain] {
			set.add(slot)
		}
		p.sets[domain] = set
	}
	return set
}

func (p *partition) number(name string) int32 {
	domain, ok := p.numbers[name]
	if ok {
		return domain
	}
	if last := len(p.freeNumbers) - 1; last >= 0 {
		domain = p.freeNumbers[last]
		p.freeNumbers = p.freeNumbers[:last]
	} else {
		domain = int32(len(p.members))
		p.members = append(p.members, nil)
	}
	p.names = grown(p.names, len(p.members))
	p.numbers[name], p.names[domain] = domain, name
	return domain
}

// Inside returns the nodes that are in some domain of the topology.
func (v *View) Inside(t Topology) NodeSet {
	return v.cluster.partition(t).inside
}

// Numbering returns a function that gives two nodes the same number if they are in
// one domain of the topology, or both in none.
func (v *View) Numbering(t Topology) func(*Node) int64 {
	p := v.cluster.partition(t)
	return func(n *Node) int64 { return int64(p.domainOf[n.slot]) }
}

// Naming is like [View.Numbering], but gives the name of the node's domain, or "" if it is in none.
func (v *View) Naming(t Topology) func(*Node) string {
	p := v.cluster.partition(t)
	p.names = grown(p.names, outside+1)
	return func(n *Node) string { return p.names[p.domainOf[n.slot]] }
}

// Domains returns how many domains of the topology have a node among those given.
func (v *View) Domains(t Topology, among NodeSet) int {
	p := v.cluster.partition(t)
	if p.hasOneNodePerDomain() {
		return p.inside.And(among).Len()
	}
	domains := 0
	for _, members := range p.members[outside+1:] {
		if slices.ContainsFunc(members, among.has) {
			domains++
		}
	}
	return domains
}
