package engine

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Clone returns a cluster that holds the same, and changes apart from this one.
func (c *Cluster) Clone() *Cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	clone := NewCluster(c.clock)
	clone.onWarning, clone.behaviour = c.onWarning, c.behaviour
	clone.namespaces, clone.controllers = maps.Clone(c.namespaces), maps.Clone(c.controllers)
	clone.unserved, clone.jobs = maps.Clone(c.unserved), c.jobs.clone()

	for _, slot := range c.live.appendSlots(nil) {
		n := &c.nodes[slot]
		clone.setNode(n.Node)
		clone.node(n.Name).version = n.version
		for _, p := range n.pods {
			clone.setPod(p.unshared())
		}
	}
	for _, pods := range c.stranded {
		for _, p := range pods {
			clone.setPod(p.unshared())
		}
	}
	for id, p := range c.nominations {
		clone.nominations[id] = p.unshared()
		clone.nominees[p.NodeName] = append(clone.nominees[p.NodeName], clone.nominations[id])
	}
	for name, s := range c.services {
		clone.setService(&metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, s.Selector)
	}
	for kind, objects := range c.shelves {
		clone.shelves[kind] = maps.Clone(objects)
	}
	for name, b := range c.budgets.byName {
		clone.setBudget(b.PodDisruptionBudget)
		clone.budgets.byName[name].spent = b.spent
	}
	return clone
}

// unshared returns a copy that no cluster has a part in.
func (p *AssignedPod) unshared() *AssignedPod {
	clone := *p
	clone.terms = nil
	for _, term := range p.terms {
		clone.terms = append(clone.terms, &heldTerm{Term: term.Term, key: term.key})
	}
	return &clone
}
