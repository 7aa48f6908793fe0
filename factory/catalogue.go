package factory

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/policy"
)

// A Rule describes one that a Policy can ask for, by its Name, with its Argument, or both.
type Rule struct {
	// Kind is "predicate" or "priority".
	Kind    string
	Name    string
	Aliases []string
	// Argument is an example, in JSON.
	Argument string
	// Default says that it runs under [DefaultProvider], and Weight with what weight.
	Default bool
	Weight  int64
	// Summary says which nodes it refuses, or favours.
	Summary string
}

// Rules lists the built-in rules, and then the registered ones.
func (r *Registry) Rules() []Rule {
	rules, defaults := slices.Concat(builtinPredicateRules(), builtinPriorityRules()), provider(DefaultProvider)
	for i := range rules {
		rule := &rules[i]
		if j := slices.IndexFunc(defaults.Priorities, func(p policy.Priority) bool { return p.Name == rule.Name }); j >= 0 {
			rule.Default, rule.Weight = true, defaults.Priorities[j].Weight
		}
		rule.Default = rule.Default || slices.Contains(defaults.Predicates, policy.Predicate{Name: rule.Name})
	}
	return slices.Concat(rules, r.predicates.rules(), r.priorities.rules())
}

func (s shelf[T]) rules() (rules []Rule) {
	for _, name := range slices.Sorted(maps.Keys(s.registered)) {
		rule := Rule{Kind: s.noun, Name: name, Summary: "as this program has registered it"}
		if defaults, err := s.registered[name](nil); err == nil {
			rule.Argument = exampleArgument(name, defaults)
		}
		rules = append(rules, rule)
	}
	return rules
}

func builtinPredicateRules() []Rule {
	rules := []Rule{
		{Name: "GeneralPredicates", Summary: "as HostName, MatchNodeSelector, PodFitsHostPorts and PodFitsResources do"},
		{Name: "CheckNodeCondition", Summary: "nodes that are not ready, lack their network or are cordoned"},
		{Name: "CheckNodeUnschedulable", Default: true, Summary: "cordoned nodes, under every Policy"},
		{Name: "HostName", Aliases: []string{"PodFitsHost"}, Summary: "nodes other than the pod's nodeName"},
		{Name: "PodToleratesNodeTaints", Aliases: []string{"PodToleratesNodeNoExecuteTaints"}, Default: true, Summary: "nodes with a taint that is not tolerated, under every Policy"},
		{Name: "MatchNodeSelector", Aliases: []string{"PodMatchNodeSelector"}, Summary: "nodes that fail the node selector or required node affinity"},
		{Name: "PodFitsHostPorts", Aliases: []string{"PodFitsPorts"}, Summary: "nodes where a host port is taken"},
		{Name: "PodFitsResources", Summary: "nodes without room for the requests, or for another pod"},
		{Name: "DaemonSetHeadroom", Summary: "nodes where the pod would take the room or ports of daemon pods that have yet to arrive"},
		{Name: "NoDiskConflict", Summary: "nodes where another pod holds one of the pod's disks"},
		{Name: "MaxCSIVolumeCountPred", Aliases: []string{"MaxCSIVolumeCount"}, Summary: "nodes that can attach no more volumes"},
		{Name: "MaxEBSVolumeCount", Summary: "nodes with too many EBS disks"},
		{Name: "MaxGCEPDVolumeCount", Summary: "nodes with too many GCE disks"},
		{Name: "MaxAzureDiskVolumeCount", Summary: "nodes with too many Azure disks"},
		{Name: "MaxCinderVolumeCount", Summary: "nodes with too many Cinder disks"},
		{Name: "CheckVolumeBinding", Aliases: []string{"NoVolumeNodeConflict"}, Summary: "nodes that the pod's volumes cannot reach, or where its claims could get none"},
		{Name: "NoVolumeZoneConflict", Summary: "nodes outside the zone of a volume"},
		{Name: "CheckNodeMemoryPressure", Summary: "nodes under memory pressure, for BestEffort pods"},
		{Name: "CheckNodePIDPressure", Summary: "nodes under PID pressure"},
		{Name: "CheckNodeDiskPressure", Summary: "nodes under disk pressure"},
		{Name: "EvenPodsSpread", Summary: "nodes that would break a DoNotSchedule spread constraint"},
		{Name: "MatchInterPodAffinity", Summary: "nodes that would break required pod affinity or anti-affinity"},
		{Name: "CheckServiceAffinity", Aliases: []string{"checkServiceAffinity", "CheckNodeLabelPresence"}, Summary: "nothing, without an argument"},
		{
			Argument: `{"cel": {"expression": "peers.countOn(node) < 2", "when": "has(pod.metadata.labels.app)", "message": "node(s) had two replicas"}}`,
			Summary:  "nodes for which the expression is not true; when and message are optional",
		},
		{Argument: `{"labelsPresence": {"labels": ["rack"], "presence": true}}`, Summary: "nodes that lack one of the labels or, if presence is false, have one"},
		{Argument: `{"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}`, Summary: "nodes that differ in the labels from where the pod's Service runs"},
	}
	for i := range rules {
		rules[i].Kind = "predicate"
	}
	return rules
}

func builtinPriorityRules() []Rule {
	rules := []Rule{
		{Name: "TaintTolerationPriority", Summary: "nodes with few untolerated PreferNoSchedule taints"},
		{Name: "NodeAffinityPriority", Summary: "the pod's preferred node affinity"},
		{Name: "LeastRequestedPriority", Summary: "nodes with much cpu and memory left"},
		{Name: evenPodsSpread, Summary: "the pod's ScheduleAnyway constraints, or else spreading its Services and controller"},
		{Name: "InterPodAffinityPriority", Summary: "preferred pod affinity and anti-affinity, the pod's and others'"},
		{Name: "BalancedResourceAllocation", Summary: "nodes where cpu and memory would be equally used"},
		{Name: "ImageLocalityPriority", Summary: "nodes that hold the pod's images"},
		{Name: "DeviceChoicePriority", Summary: "from 1.35, nodes that have the devices which a claim lists first under firstAvailable"},
		{Name: "StorageCapacityPriority", Summary: "from 1.37, nodes with much storage left for the pod's unbound claims"},
		{Name: "MostRequestedPriority", Summary: "nodes with little cpu and memory left"},
		{Name: selectorSpread, Aliases: []string{serviceSpreading}, Summary: "nodes and zones with few pods of the same Services and controller"},
		{Name: "NodePreferAvoidPodsPriority", Summary: "nodes whose preferAvoidPods annotation does not name the pod's controller"},
		{Name: "ResourceLimitsPriority", Summary: "by 1 point, nodes large enough for the pod's limits"},
		{Name: "RequestedToCapacityRatioPriority", Summary: "empty nodes, unless it has an argument"},
		{Name: "EqualPriority", Summary: "none: every node gets 1"},
		{
			Argument: `{"cel": {"expression": "100 * node.free('cpu') / node.allocatable('cpu')", "when": "pod.request('cpu') > 0"}}`,
			Summary:  "nodes by the expression's value, from 0 to 100; when is optional",
		},
		{Argument: `{"labelPreference": {"label": "ssd", "presence": true}}`, Summary: "nodes that have the label or, if presence is false, lack it"},
		{Argument: `{"serviceAntiAffinity": {"label": "rack"}}`, Summary: "values of the label with few pods of the pod's Service"},
		{
			Argument: `{"requestedToCapacityRatioArguments": {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}], "resources": [{"name": "cpu", "weight": 1}]}}`,
			Summary:  "nodes by a curve over how full they would be; resources default to cpu and memory",
		},
	}
	for i := range rules {
		rules[i].Kind = "priority"
	}
	return rules
}
