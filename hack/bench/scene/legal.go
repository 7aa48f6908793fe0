package scene

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Violations lists the hard constraints that a scene's pods break where they are.
// It does not use the engine, and knows only the constraints that scenes have.
func Violations(nodes []*v1.Node, pods []*v1.Pod) (faults []string) {
	byName, loads := map[string]*v1.Node{}, map[string]load{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	zonesByApp := map[string]map[string]int{}
	for _, p := range pods {
		n, app := byName[p.Spec.NodeName], p.Labels["app"]
		if n == nil {
			faults = append(faults, p.Name+" is on no node")
			continue
		}
		if fault := loads[n.Name].fault(p, n); fault != "" {
			faults = append(faults, fmt.Sprintf("%s on %s %s", p.Name, n.Name, fault))
		}
		loads[n.Name] = loads[n.Name].with(p)
		if spreads(p) {
			if zonesByApp[app] == nil {
				zonesByApp[app] = map[string]int{"zone-0": 0, "zone-1": 0, "zone-2": 0}
			}
			zonesByApp[app][n.Labels[v1.LabelTopologyZone]]++
		}
	}
	for app, zones := range zonesByApp {
		if counts := slices.Sorted(maps.Values(zones)); counts[len(counts)-1]-counts[0] > 1 {
			faults = append(faults, fmt.Sprintf("%s has %v pods in the zones", app, counts))
		}
	}
	return faults
}

// A load is what a node's pods take.
type load struct {
	milliCPU, memory int64
	apps             []string // one for each pod
}

func (l load) with(p *v1.Pod) load {
	asked := p.Spec.Containers[0].Resources.Requests
	return load{l.milliCPU + asked.Cpu().MilliValue(), l.memory + asked.Memory().Value(), append(l.apps, p.Labels["app"])}
}

// fault says what keeps a pod from a node with this load, if anything does.
func (l load) fault(p *v1.Pod, n *v1.Node) string {
	after, room := l.with(p), n.Status.Allocatable
	a := p.Spec.Affinity
	switch {
	case after.milliCPU > room.Cpu().MilliValue() || after.memory > room.Memory().Value() || int64(len(after.apps)) > room.Pods().Value():
		return "overfills it"
	case !labels.SelectorFromValidatedSet(p.Spec.NodeSelector).Matches(labels.Set(n.Labels)):
		return "is outside its pool"
	case a != nil && a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil && slices.Contains(l.apps, p.Labels["app"]):
		return "is beside a peer"
	}
	return ""
}

func spreads(p *v1.Pod) bool { return p.Spec.TopologySpreadConstraints != nil }
