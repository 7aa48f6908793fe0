// Package rules lists the built-in rules. Start at [Predicates] and [Priorities].
//
// To add one, write it in a file of its own with a method Describe, add a line to one of
// those two lists, and run "make generate". The rules that need only nodes and pods are in
// algorithm/predicates and algorithm/priorities. The rest are in the packages below this one.
package rules

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/load"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
)

// A Predicate is a built-in predicate, which describes itself.
type Predicate interface {
	algorithm.Predicate
	algorithm.Describer
}

// A Priority is a built-in priority, which describes itself.
type Priority interface {
	algorithm.Priority
	algorithm.Describer
}

// Settings are what a Policy says outside its lists of rules.
type Settings struct {
	// IgnoredResources are extended resources that an extender accounts for.
	IgnoredResources []v1.ResourceName
	// HardPodAffinityWeight defaults to 1.
	HardPodAffinityWeight int64
	// PacksDevices says that the Policy has [devices.Fragmentation].
	PacksDevices bool
}

// Predicates returns the built-in predicates in the order in which they run. A refused node is counted under the
// first that refuses it. The order is kube-scheduler 1.34's, with the rules of older releases in the places that they
// had there.
func Predicates(s Settings) []Predicate {
	claims := devices.NewClaims()
	claims.Packs = s.PacksDevices
	return []Predicate{
		predicates.Gates{},
		predicates.NamedNodes{},
		predicates.NodeCondition{},
		predicates.Cordon{},
		predicates.HostName{},
		predicates.Taints{},
		predicates.NodeAffinity{},
		predicates.HostPorts{},
		predicates.Resources{Ignored: s.IgnoredResources},
		&daemon.Headroom{Ignored: s.IgnoredResources},
		load.UsageBelow{},
		predicates.LabelsPresence{},
		predicates.ServiceAffinity{},
		volumes.Conflicts{},
		volumes.NewClassicLimit(volumes.EBS),
		volumes.NewClassicLimit(volumes.GCEPD),
		volumes.AttachLimits{},
		volumes.NewClassicLimit(volumes.AzureDisk),
		volumes.NewClassicLimit(volumes.Cinder),
		volumes.Binding{},
		volumes.Zones{},
		predicates.MemoryPressure{},
		predicates.PIDPressure{},
		predicates.DiskPressure{},
		predicates.TopologySpread{},
		predicates.PodAffinity{},
		claims,
		predicates.Features{},
	}
}

// Priorities returns the built-in priorities in the order in which a provider lists them.
func Priorities(s Settings) []Priority {
	return []Priority{
		priorities.SoftTaints{},
		priorities.PreferredNodes{},
		priorities.LeastRequested{},
		priorities.TopologySpread{},
		priorities.PodAffinity{HardWeight: cmp.Or(s.HardPodAffinityWeight, 1)},
		priorities.Balanced{},
		priorities.ImageLocality{},
		devices.NewChoices(),
		volumes.SpareCapacity{},
		priorities.MostRequested{},
		load.LeastUsed{},
		devices.NewFragmentation(),
		priorities.SelectorSpread{},
		priorities.AvoidPods{},
		priorities.ResourceLimits{},
		priorities.Equal{},
		priorities.LabelPreferences{},
		priorities.ServiceAntiAffinity{},
		priorities.CapacityRatio{Shape: []priorities.Point{{Utilization: 0, Score: algorithm.MaxScore}, {Utilization: 100, Score: 0}}},
	}
}

// Describe returns the descriptions of some rules, in their order.
func Describe[Rule algorithm.Describer](rules []Rule) []algorithm.Description {
	descriptions := make([]algorithm.Description, len(rules))
	for i, rule := range rules {
		descriptions[i] = rule.Describe()
	}
	return descriptions
}
