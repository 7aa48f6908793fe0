package plan

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// An Ending is the result of a simulation, and the cluster as that left it.
type Ending struct {
	Result    *report.Simulation
	Inventory *inventory.Inventory
}

// Compare takes two simulations of the same changes.
func Compare(first, second Ending) *report.Comparison {
	c := &report.Comparison{First: first.score(), Second: second.score()}
	a, b := first.fates(), second.fates()
	for _, pod := range sets.List(sets.KeySet(a).Union(sets.KeySet(b))) {
		if a[pod] != b[pod] {
			c.Differences = append(c.Differences, report.Difference{Pod: pod, First: a[pod], Second: b[pod]})
		}
	}
	return c
}

// fates has the node of each pod that has one.
func (e Ending) fates() map[string]string {
	nodes := map[string]string{}
	for _, p := range e.Inventory.Pods("", func(p *inventory.Pod) bool { return p.Node != "" }) {
		nodes[p.String()] = p.Node
	}
	return nodes
}

// score leaves out daemon and static pods, which are on every node under any Policy.
func (e Ending) score() report.Score {
	s := report.Score{Policy: e.Result.Policy, Pending: len(e.Result.Pending), Preempted: len(e.Result.Preempted)}
	zoneOf, zones := map[string]string{}, map[string]int{}
	for _, node := range inventory.List[*v1.Node](e.Inventory, "") {
		if zone, ok := node.Labels[v1.LabelTopologyZone]; ok {
			zoneOf[node.Name], zones[zone] = zone, 0
		}
	}
	inUse, workloads := sets.New[string](), map[string][]string{}
	for _, p := range e.Inventory.Pods("", func(p *inventory.Pod) bool { return p.Node != "" && p.Active() && !p.Tied() }) {
		if inUse.Insert(p.Node); p.Owner.Kind != "" || len(p.Labels) > 0 {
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
