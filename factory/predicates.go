package factory

import (
	"cmp"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	"github.com/berth-scheduler/berth/policy"
)

// A builtinPredicate is a place in the running order, and the ways in which a Policy fills it.
type builtinPredicate struct {
	rule   algorithm.Predicate
	names  []string // that ask for the rule
	always string   // if set, the rule runs under this name even when not asked for

	// fromArgument, in place of the above, returns a rule if the argument is of its kind.
	fromArgument func(*policy.Argument) algorithm.Predicate
	argumentKey  string
}

// builtinPredicates lists the built-in predicates in running order, which decides
// the reason that a node is counted under. It is kube-scheduler 1.34's order,
// with the rules that it no longer has put where they used to be.
func builtinPredicates(ignored []v1.ResourceName) []builtinPredicate {
	const general = "GeneralPredicates"
	nodeSelector := []string{"MatchNodeSelector", "PodMatchNodeSelector", general}
	return []builtinPredicate{
		{rule: predicates.Gates{}, always: "SchedulingGates"},
		{rule: predicates.NamedNodes{}, names: nodeSelector},
		{rule: predicates.NodeCondition{}, names: []string{"CheckNodeCondition"}},
		{rule: predicates.Cordon{}, names: []string{"CheckNodeUnschedulable"}, always: "CheckNodeUnschedulable"},
		{rule: predicates.HostName{}, names: []string{"HostName", "PodFitsHost", general}},
		{rule: predicates.Taints{}, names: []string{"PodToleratesNodeTaints", "PodToleratesNodeNoExecuteTaints"}, always: "PodToleratesNodeTaints"},
		{rule: predicates.NodeAffinity{}, names: nodeSelector},
		{rule: predicates.HostPorts{}, names: []string{"PodFitsHostPorts", "PodFitsPorts", general}},
		{rule: predicates.Resources{Ignored: ignored}, names: []string{"PodFitsResources", general}},
		{rule: &daemon.Headroom{Ignored: ignored}, names: []string{"DaemonSetHeadroom"}},
		{argumentKey: "labelsPresence", fromArgument: func(a *policy.Argument) algorithm.Predicate {
			if a.LabelsPresence == nil {
				return nil
			}
			return predicates.LabelsPresence(*a.LabelsPresence)
		}},
		{argumentKey: "serviceAffinity", fromArgument: func(a *policy.Argument) algorithm.Predicate {
			if a.ServiceAffinity == nil {
				return nil
			}
			return predicates.ServiceAffinity(*a.ServiceAffinity)
		}},
		// These mean the rule in their argument, and nothing without one.
		{names: []string{"CheckNodeLabelPresence", "CheckServiceAffinity", "checkServiceAffinity"}},
		{rule: volumes.Conflicts{}, names: []string{"NoDiskConflict"}},
		{rule: volumes.NewClassicLimit(volumes.EBS), names: []string{"MaxEBSVolumeCount"}},
		{rule: volumes.NewClassicLimit(volumes.GCEPD), names: []string{"MaxGCEPDVolumeCount"}},
		{rule: volumes.AttachLimits{}, names: []string{"MaxCSIVolumeCountPred", "MaxCSIVolumeCount"}},
		{rule: volumes.NewClassicLimit(volumes.AzureDisk), names: []string{"MaxAzureDiskVolumeCount"}},
		{rule: volumes.NewClassicLimit(volumes.Cinder), names: []string{"MaxCinderVolumeCount"}},
		{rule: volumes.Binding{}, names: []string{"CheckVolumeBinding", "NoVolumeNodeConflict"}},
		{rule: volumes.Zones{}, names: []string{"NoVolumeZoneConflict"}},
		{rule: predicates.MemoryPressure{}, names: []string{"CheckNodeMemoryPressure"}},
		{rule: predicates.PIDPressure{}, names: []string{"CheckNodePIDPressure"}},
		{rule: predicates.DiskPressure{}, names: []string{"CheckNodeDiskPressure"}},
		{rule: predicates.TopologySpread{}, names: []string{"EvenPodsSpread"}},
		{rule: predicates.PodAffinity{}, names: []string{"MatchInterPodAffinity"}},
		{rule: devices.NewClaims(), always: "ResourceClaims"},
		{rule: predicates.Features{}, always: "RequiredFeatures"},
	}
}

func builtinPredicateNames() (names []string) {
	for _, b := range builtinPredicates(nil) {
		names = append(names, b.names...)
	}
	return names
}

func isBuiltin(rule algorithm.Predicate) bool {
	switch rule.(type) {
	case predicates.LabelsPresence, predicates.ServiceAffinity:
		return true
	}
	return slices.ContainsFunc(builtinPredicates(nil), func(b builtinPredicate) bool { return reflect.TypeOf(b.rule) == reflect.TypeOf(rule) })
}

// rulesFor returns the rules with which the entries fill this place.
func (b builtinPredicate) rulesFor(entries []policy.Predicate) (rules []algorithm.NamedPredicate) {
	name := ""
	for _, entry := range entries {
		switch {
		case entry.Argument == nil && slices.Contains(b.names, entry.Name):
			name = cmp.Or(name, entry.Name)
		case entry.Argument != nil && b.fromArgument != nil:
			if rule := b.fromArgument(entry.Argument); rule != nil {
				rules = append(rules, algorithm.NamedPredicate{Name: cmp.Or(entry.Name, b.argumentKey), Predicate: rule, RelaxAfter: relaxAfter(entry)})
			}
		}
	}
	if name = cmp.Or(name, b.always); name != "" && b.rule != nil {
		rules = append(rules, algorithm.NamedPredicate{Name: name, Predicate: b.rule})
	}
	return rules
}
