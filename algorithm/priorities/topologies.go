package priorities

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"
)

// byNode makes each node a domain, even where hostname labels repeat.
type byNode struct{}

func (byNode) Domain(node *v1.Node) (string, bool) { return node.Name, true }

// byZone has a domain for each pair of region and zone, by their old or new labels.
type byZone struct{}

func (byZone) Domain(node *v1.Node) (string, bool) {
	zone := topology.GetZoneKey(node)
	return zone, zone != ""
}

// byValue is like [algorithm.ByLabel], but treats a missing label as one with an empty value.
type byValue string

func (key byValue) Domain(node *v1.Node) (string, bool) { return node.Labels[string(key)], true }
