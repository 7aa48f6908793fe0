package factory

import "github.com/berth-scheduler/berth/policy"

// A provider is a ready-made set of rules.
const (
	// DefaultProvider judges as the default profile of the cluster's kube-scheduler does.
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
		Predicates: append(named("HostName"), safetyPredicates()...),
		Priorities: []policy.Priority{
			{Name: "TaintTolerationPriority", Weight: 3},
			{Name: "NodeAffinityPriority", Weight: 2},
			{Name: allocation, Weight: 1},
			{Name: evenPodsSpread, Weight: 2},
			{Name: "InterPodAffinityPriority", Weight: 2},
			{Name: "BalancedResourceAllocation", Weight: 1},
			{Name: "ImageLocalityPriority", Weight: 1},
			{Name: "DeviceChoicePriority", Weight: 2},
			{Name: "StorageCapacityPriority", Weight: 1},
		},
	}
}

// safetyPredicates keep pods off the nodes where they could not run, or that their own specs forbid.
func safetyPredicates() []policy.Predicate {
	return named("MatchNodeSelector", "PodFitsHostPorts", "PodFitsResources",
		"NoDiskConflict", "MaxCSIVolumeCountPred", "CheckVolumeBinding", "NoVolumeZoneConflict", "EvenPodsSpread", "MatchInterPodAffinity")
}

// named never returns nil, which in a Policy would mean the defaults.
func named(names ...string) []policy.Predicate {
	entries := make([]policy.Predicate, len(names))
	for i, name := range names {
		entries[i].Name = name
	}
	return entries
}
