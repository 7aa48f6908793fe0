package volumes

import (
	"iter"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

type nodeLabel struct{ key, value string }

// byHost files things under node labels of which a node must have one to use them,
// or else under the zero label. Local storage has a thing or more per node, and
// trying them all on every node would take their product.
type byHost[T any] map[nodeLabel][]T

func (index byHost[T]) add(thing T, hosts ...nodeLabel) {
	if hosts == nil {
		hosts = []nodeLabel{{}}
	}
	for _, host := range hosts {
		index[host] = append(index[host], thing)
	}
}

// near yields all the things that the node can use, and some that it cannot.
func (index byHost[T]) near(n *algorithm.Node) iter.Seq[T] {
	return func(yield func(T) bool) {
		all := func(things []T) bool {
			for _, thing := range things {
				if !yield(thing) {
					return false
				}
			}
			return true
		}
		if len(index) == 0 || !all(index[nodeLabel{}]) {
			return
		}
		for key, value := range n.Labels {
			if !all(index[nodeLabel{key, value}]) {
				return
			}
		}
	}
}

// hostsOf returns labels of which a node must have one to meet the affinity, or nil if there are none such.
func hostsOf(affinity *v1.VolumeNodeAffinity) (hosts []nodeLabel) {
	if affinity == nil || affinity.Required == nil {
		return nil
	}
	for _, term := range affinity.Required.NodeSelectorTerms {
		before := len(hosts)
		for _, r := range term.MatchExpressions {
			for i := 0; r.Operator == v1.NodeSelectorOpIn && i < len(r.Values); i++ {
				hosts = append(hosts, nodeLabel{r.Key, r.Values[i]})
			}
			if len(hosts) > before {
				break
			}
		}
		if len(hosts) == before {
			return nil
		}
	}
	return hosts
}
