package engine

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Node is a node's API object, with the pods on it. The object lacks what
// changes on every heartbeat: its resource version, its managed fields and its
// conditions' heartbeat times.
//
// Rules must not modify a Node, nor keep it once the pod has been judged.
type Node struct {
	*v1.Node

	slot    int32
	serial  uint64 // the value of Cluster.nodesAdded just after this node was added
	version string // the resource version that the object lacks
	pods    []*AssignedPod
	cluster *Cluster

	// changed is the tick of the last change to the node's object, or to an object that a rule read for it.
	// podsChanged is the tick of the last change to its pods.
	changed, podsChanged uint64
	// victimsChanged is like podsChanged, but ignores the moves of a recheck, and covers what only preemption reads.
	victimsChanged uint64
	recheckAt      time.Time // see View.RecheckAt
}

// Pods returns the node's pods, in no particular order.
func (n *Node) Pods() []*AssignedPod {
	n.cluster.trace.note(readPods)
	return n.pods
}

// Usage returns how much of one resource the node has, and how much its pods request. For a rule that asks
// about many nodes, [View.Resource] is faster.
func (n *Node) Usage(name v1.ResourceName) Usage {
	n.cluster.trace.note(readPods)
	return n.cluster.resources.named(name).On(n)
}

// HasNode reports whether the cluster has a node of this name.
func (c *Cluster) HasNode(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.node(name) != nil
}

// HasNodeAt reports whether the cluster has the node at exactly this resource
// version, which must not be empty.
func (c *Cluster) HasNodeAt(name, version string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.node(name)
	return n != nil && n.version == version && version != ""
}

// node returns nil if there is no such node.
func (c *Cluster) node(name string) *Node {
	if slot, ok := c.slots[name]; ok {
		return &c.nodes[slot]
	}
	return nil
}

func (c *Cluster) setNode(obj *v1.Node) bool {
	obj = withoutHeartbeat(obj)
	n := c.node(obj.Name)
	switch {
	case n == nil:
		n = c.addSlot(obj.Name)
		c.onRollback(func() { c.deleteNode(obj.Name) })
	case equality.Semantic.DeepEqual(n.Node, obj):
		return false
	default:
		before := n.Node
		c.onRollback(func() { c.setNode(before) })
		c.unindexNode(n)
	}
	n.Node = obj
	c.indexNode(n)
	return true
}

func (c *Cluster) setVersion(name, version string) {
	n := c.node(name)
	before := n.version
	c.onRollback(func() { c.setVersion(name, before) })
	n.version = version
}

func (c *Cluster) deleteNode(name string) bool {
	n := c.node(name)
	if n == nil {
		return false
	}
	c.setVersion(name, "")
	before := n.Node
	c.onRollback(func() { c.setNode(before) })
	c.unindexNode(n)
	for _, p := range n.pods {
		c.charge(p, n.slot, -1)
	}
	if len(n.pods) > 0 {
		c.podsOnUnknownNodes[name] = n.pods
	}
	c.live.remove(n.slot)
	c.located = location{}
	c.freeSlots = append(c.freeSlots, n.slot)
	delete(c.slots, name)
	*n = Node{}
	return true
}

// addSlot gives a new node a slot, and charges it with the pods that arrived before it.
func (c *Cluster) addSlot(name string) *Node {
	slot := int32(len(c.nodes))
	if last := len(c.freeSlots) - 1; last >= 0 {
		slot = c.freeSlots[last]
		c.freeSlots = c.freeSlots[:last]
	} else {
		c.nodes = append(c.nodes, Node{})
		c.nameHashes = append(c.nameHashes, 0)
	}
	c.slots[name] = slot
	c.nameHashes[slot] = hashOf(name)
	c.live.add(slot)
	c.located = location{}
	c.nodesAdded++

	n := &c.nodes[slot]
	*n = Node{slot: slot, serial: c.nodesAdded, pods: c.podsOnUnknownNodes[name], cluster: c}
	delete(c.podsOnUnknownNodes, name)
	for _, p := range n.pods {
		c.charge(p, slot, +1)
	}
	return n
}

// indexNode records what is derived from a node's object, and unindexNode undoes it.
func (c *Cluster) indexNode(n *Node) {
	c.addAllocatable(n, +1)
	c.images.add(n)
	for topology, p := range c.partitions {
		if !runsWithoutPanic(func() { p.add(n) }) {
			delete(c.partitions, topology)
		}
	}
	n.changed = c.tick()
	c.nodeChanges.record(n.slot)
	c.anyChanges.record(n.slot)
}

func (c *Cluster) unindexNode(n *Node) {
	c.addAllocatable(n, -1)
	c.images.remove(n)
	for _, p := range c.partitions {
		p.remove(n)
	}
}

func withoutHeartbeat(node *v1.Node) *v1.Node {
	out := *node
	out.TypeMeta, out.ResourceVersion, out.ManagedFields = metav1.TypeMeta{}, "", nil
	out.Status.Conditions = slices.Clone(node.Status.Conditions)
	for i := range out.Status.Conditions {
		out.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
	}
	return &out
}
