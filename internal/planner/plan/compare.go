package plan

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// An Ending is what [Compare] needs to know about a finished simulation. It stays valid after the inventory is rolled back.
type Ending struct {
	score Score
	nodes map[string]string // the node of each bound pod
}

// EndingOf summarizes a simulation, from its result and the inventory as the simulation left it.
func EndingOf(result *Result, inv *inventory.Inventory) Ending {
	e := Ending{scoreOf(result, inv), map[string]string{}}
	for _, p := range inv.Pods("", func(p *inventory.Pod) bool { return p.Node != "" }) {
		e.nodes[p.String()] = p.Node
	}
	return e
}

// Compare sets two simulations of the same changes side by side, and lists the pods that they place differently.
func Compare(first, second Ending) *Comparison {
	c := &Comparison{First: first.score, Second: second.score}
	a, b := first.nodes, second.nodes
	for _, pod := range sets.List(sets.KeySet(a).Union(sets.KeySet(b))) {
		if a[pod] != b[pod] {
			c.Differences = append(c.Differences, Difference{Pod: pod, First: a[pod], Second: b[pod]})
		}
	}
	return c
}

// scoreOf measures how the pods ended up. It ignores daemon and static pods, whose nodes do not depend on the Policy.
func scoreOf(result *Result, inv *inventory.Inventory) Score {
	s := Score{Policy: result.Policy, Pending: len(result.Pending), Preempted: len(result.Preempted)}
	zoneOf, zones := map[string]string{}, map[string]int{}
	for _, node := range inventory.List[*v1.Node](inv, "") {
		if zone, ok := node.Labels[v1.LabelTopologyZone]; ok {
			zoneOf[node.Name] = zone
			zones[zone] = 0
		}
	}
	inUse, workloads := sets.New[string](), map[string][]string{}
	for _, p := range inv.Pods("", func(p *inventory.Pod) bool { return p.Node != "" && p.Active() && !p.IsDaemonOrStatic() }) {
		inUse.Insert(p.Node)
		if p.Owner.Kind != "" || len(p.Labels) > 0 {
			name := cmp.Or(workload.Of(p), p.Namespace+" "+labels.Set(p.Labels).String())
			workloads[name] = append(workloads[name], p.Node)
		}
	}
	s.NodesInUse = len(inUse)
	for _, nodes := range workloads {
		s.DoubledUp += len(nodes) - len(sets.New(nodes...))
		perZone := maps.Clone(zones)
		for _, node := range nodes {
			if zone, ok := zoneOf[node]; ok {
				perZone[zone]++
			}
		}
		if counts := slices.Collect(maps.Values(perZone)); len(counts) > 0 {
			s.ZoneSkew = max(s.ZoneSkew, slices.Max(counts)-slices.Min(counts))
		}
	}
	return s
}
