package factory

import (
	"slices"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/policy"
)

// A provider is a ready-made set of rules.
const (
	// DefaultProvider judges as the default profile of the cluster's kube-scheduler does.
	DefaultProvider = "DefaultProvider"
	// ClusterAutoscalerProvider is the same, but packs nodes so that others can be removed.
	ClusterAutoscalerProvider = "ClusterAutoscalerProvider"
)

// provider returns nil for an unknown name.
func (r *Registry) provider(name string) *policy.Policy {
	if name != DefaultProvider && name != ClusterAutoscalerProvider {
		return nil
	}
	p := &policy.Policy{Predicates: slices.Concat(r.predicatesThatRun(algorithm.InProviders), r.predicatesThatRun(algorithm.ForSafety))}
	for _, d := range r.priorities.builtin {
		if d.Weight == 0 {
			continue
		}
		entry := policy.Priority{Name: d.Names[0], Weight: d.Weight}
		if name == ClusterAutoscalerProvider && entry.Name == "LeastRequestedPriority" {
			entry.Name = "MostRequestedPriority"
		}
		p.Priorities = append(p.Priorities, entry)
	}
	return p
}

func (r *Registry) predicatesThatRun(runs algorithm.Runs) (entries []policy.Predicate) {
	for _, d := range r.predicates.builtin {
		if d.Runs == runs {
			entries = append(entries, policy.Predicate{Name: d.Names[0]})
		}
	}
	return entries
}

// named never returns nil, which in a Policy would mean the defaults.
func named(names ...string) []policy.Predicate {
	entries := make([]policy.Predicate, len(names))
	for i, name := range names {
		entries[i].Name = name
	}
	return entries
}
