package devices

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// nodeDevices holds the pools that one node can use devices from. It is immutable.
type nodeDevices struct {
	node  *v1.Node
	pools []*pool // in the allocator's order: by driver, then name
	// layout is like a pool's, and also covers which of the devices this node can reach.
	layout digest.Sum
}

// slices yields the slices of all the pools, in a fixed order.
func (n *nodeDevices) slices() iter.Seq[*slice] {
	return func(yield func(*slice) bool) {
		for _, p := range n.pools {
			for i := range p.slices {
				if !yield(&p.slices[i]) {
					return
				}
			}
		}
	}
}

// ids lists the devices. On two nodes with the same layout, the devices at the same index are interchangeable.
func (n *nodeDevices) ids() (ids []structured.DeviceID) {
	for s := range n.slices() {
		for i := range s.devices {
			ids = append(ids, s.devices[i].id)
		}
	}
	return ids
}

// A reach says whether a node can use a slice or a device.
type reach int64

const (
	outOfReach reach = iota
	inReach
	unparsable // which the allocator will report
)

func (a access) reach(node *v1.Node) reach {
	matches, err := structured.NodeMatches(features(), node, ptr.Deref(a.nodeName, ""), ptr.Deref(a.allNodes, false), a.selector)
	switch {
	case err != nil:
		return unparsable
	case matches:
		return inReach
	}
	return outOfReach
}

// A deviceFinder finds the devices of nodes. It lasts for one scheduling attempt.
type deviceFinder struct {
	byNode, byPool *algorithm.Index[*resourcev1.ResourceSlice]
	claims         *algorithm.Index[*resourcev1.ResourceClaim]
	rules          *algorithm.Index[*resourcev1.DeviceTaintRule]
	pools          map[algorithm.IndexKey]*pool // so that one which many nodes share is read once
}

// devicesOfNodes returns a function that gives a node's devices. The engine caches each result until one of the
// node's slices, device taints or allocations changes.
func devicesOfNodes(v *algorithm.View) func(*algorithm.Node) *nodeDevices {
	c := &deviceFinder{
		byNode: algorithm.IndexBy(v, slicesByNode{}), byPool: algorithm.IndexBy(v, slicesByPool{}),
		claims: algorithm.IndexBy(v, claimsByPool{}), rules: algorithm.IndexBy(v, rulesByPool{}),
		pools: map[algorithm.IndexKey]*pool{},
	}
	return algorithm.Derive(v, algorithm.NodeObject(slicesByNode{}).AndObjects(), c.devicesOf)
}

func (c *deviceFinder) devicesOf(n *algorithm.Node) *nodeDevices {
	reached := map[algorithm.IndexKey]bool{}
	for _, near := range c.byNode.Near(n) {
		for _, s := range near {
			if slices.ContainsFunc(accessesOf(&s.Spec), func(a access) bool { return a.reach(n.Node) != outOfReach }) {
				reached[poolKey(s.Spec.Driver, s.Spec.Pool.Name)] = true
			}
		}
	}
	byDriverThenName := func(a, b algorithm.IndexKey) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value))
	}

	var pools []*pool
	for _, key := range slices.SortedFunc(maps.Keys(reached), byDriverThenName) {
		pools = append(pools, c.pool(key))
	}
	return newNodeDevices(n.Node, pools)
}

func newNodeDevices(node *v1.Node, pools []*pool) *nodeDevices {
	var layout digest.Builder
	for _, p := range pools {
		layout.Digest(p.layout)
		for _, s := range p.slices {
			for _, a := range accessesOf(&s.Spec) {
				layout.Int(int64(a.reach(node)))
			}
		}
	}
	return &nodeDevices{node: node, pools: pools, layout: layout.Sum()}
}

// pool returns the pool with this key. It looks up the objects even if it has built the pool already, because the
// lookups tell the engine that this node's cached result depends on them.
func (c *deviceFinder) pool(key algorithm.IndexKey) *pool {
	published, claims := c.byPool.Lookup(key), c.claims.Lookup(key)
	rules := slices.Concat(c.rules.Lookup(algorithm.IndexKey{}), c.rules.Lookup(algorithm.IndexKey{Value: key.Value}))
	if c.pools[key] == nil {
		c.pools[key] = newPool(published, claims, rules)
	}
	return c.pools[key]
}
