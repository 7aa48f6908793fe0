package factory

import "github.com/berth-scheduler/berth/policy"

// A provider is a ready-made set of rules.
const (
	// DefaultProvider judges as the default profile of kube-scheduler 1.34 does.
	DefaultProvider = "DefaultProvider"
	// ClusterAutoscalerProvider is the same, but packs nodes so that others can be removed.
	ClusterAutoscalerProvider = "ClusterAutoscalerProvider"
)

// provider returns nil for an unknown name.
func provider(name string) *policy.Policy {
	var allocation string
	switch name {
	case DefaultProvider:
		allocation = "LeastRequestedPriority"
	case ClusterAutoscalerProvider:
		allocation = "MostRequestedPriority"
	default:
		return nil
	}
	return &policy.Policy{
		Predicates: named("HostName", "MatchNodeSelector", "PodFitsHostPorts", "PodFitsResources",
			"NoDiskConflict", "MaxCSIVolumeCountPred", "CheckVolumeBinding", "NoVolumeZoneConflict", "EvenPodsSpread", "MatchInterPodAffinity"),
		Priorities: []policy.Priority{
			{Name: "TaintTolerationPriority", Weight: 3},
			{Name: "NodeAffinityPriority", Weight: 2},
			{Name: allocation, Weight: 1},
			{Name: evenPodsSpread, Weight: 2},
			{Name: "InterPodAffinityPriority", Weight: 2},
			{Name: "BalancedResourceAllocation", Weight: 1},
			{Name: "ImageLocalityPriority", Weight: 1},
		},
	}
}

// named never returns nil, which in a Policy would mean the defaults.
func named(names ...string) []policy.Predicate {
	entries := make([]policy.Predicate, len(names))
	for i, name := range names {
		entries[i].Name = name
	}
	return entries
}
