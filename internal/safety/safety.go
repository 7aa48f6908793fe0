// Package safety knows which predicates keep pods off nodes where they could not run,
// or that their own specs forbid. Start at [Missing].
package safety

import (
	"slices"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/devices"
	"github.com/berth-scheduler/berth/internal/volumes"
)

// A Guard is a safety predicate.
type Guard struct {
	// Predicate is its name in a Policy, and Plugin that in a KubeSchedulerConfiguration.
	Predicate, Plugin string
	// Risk says what can happen without it.
	Risk string
}

// Missing returns the guards that a profile lacks.
func Missing(profile *algorithm.Profile) []Guard {
	return slices.Concat(
		unless[predicates.Resources](profile, Guard{"PodFitsResources", "NodeResourcesFit", "pods can land on nodes that have no room for them"}),
		unless[predicates.HostPorts](profile, Guard{"PodFitsHostPorts", "NodePorts", "pods can land where their host ports are taken"}),
		unless[predicates.NodeAffinity](profile, Guard{"MatchNodeSelector", "NodeAffinity", "pods can land on nodes that their selectors forbid"}),
		unless[predicates.Cordon](profile, Guard{"CheckNodeUnschedulable", "NodeUnschedulable", "pods can land on cordoned nodes"}),
		unless[predicates.Taints](profile, Guard{"PodToleratesNodeTaints", "TaintToleration", "pods can land on nodes whose taints they do not tolerate"}),
		unless[volumes.Conflicts](profile, Guard{"NoDiskConflict", "VolumeRestrictions", "pods can be given a disk that another holds alone"}),
		unless[volumes.AttachLimits](profile, Guard{"MaxCSIVolumeCountPred", "NodeVolumeLimits", "pods can land on nodes that can attach no more volumes"}),
		unless[volumes.Binding](profile, Guard{"CheckVolumeBinding", "VolumeBinding", "pods can land away from their volumes, and claims that wait for a consumer are never bound"}),
		unless[volumes.Zones](profile, Guard{"NoVolumeZoneConflict", "VolumeZone", "pods can land outside the zone of their volumes"}),
		unless[predicates.TopologySpread](profile, Guard{"EvenPodsSpread", "PodTopologySpread", "DoNotSchedule spread constraints are not kept"}),
		unless[predicates.PodAffinity](profile, Guard{"MatchInterPodAffinity", "InterPodAffinity", "required pod affinity and anti-affinity are not kept"}),
		unless[devices.Claims](profile, Guard{"ResourceClaims", "DynamicResources", "pods are bound without their devices"}),
	)
}

func unless[Rule algorithm.Predicate](profile *algorithm.Profile, g Guard) []Guard {
	for _, predicate := range profile.Predicates {
		if _, ok := predicate.Predicate.(Rule); ok {
			return nil
		}
	}
	return []Guard{g}
}

// Dropped returns the Policy names of the guards that one profile has and the next lacks.
func Dropped(before, after *algorithm.Profile) (names []string) {
	lacked := Missing(before)
	for _, g := range Missing(after) {
		if !slices.Contains(lacked, g) {
			names = append(names, g.Predicate)
		}
	}
	return names
}
