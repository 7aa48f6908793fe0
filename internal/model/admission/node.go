package admission

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// taintByConditions adds the taints that the node lifecycle controller would.
func taintByConditions(node *v1.Node) {
	add := func(key string, effects ...v1.TaintEffect) {
		for _, effect := range effects {
			taint := v1.Taint{Key: key, Effect: effect}
			if !slices.ContainsFunc(node.Spec.Taints, func(own v1.Taint) bool { return own.MatchTaint(&taint) }) {
				node.Spec.Taints = append(node.Spec.Taints, taint)
			}
		}
	}
	taintFor := map[v1.NodeConditionType]string{
		v1.NodeMemoryPressure: v1.TaintNodeMemoryPressure, v1.NodeDiskPressure: v1.TaintNodeDiskPressure,
		v1.NodePIDPressure: v1.TaintNodePIDPressure, v1.NodeNetworkUnavailable: v1.TaintNodeNetworkUnavailable,
	}
	for _, c := range node.Status.Conditions {
		switch {
		case c.Type == v1.NodeReady && c.Status == v1.ConditionFalse:
			add(v1.TaintNodeNotReady, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute)
		case c.Type == v1.NodeReady && c.Status == v1.ConditionUnknown:
			add(v1.TaintNodeUnreachable, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute)
		case taintFor[c.Type] != "" && c.Status == v1.ConditionTrue:
			add(taintFor[c.Type], v1.TaintEffectNoSchedule)
		}
	}
}

// IsTransientTaint reports whether a taint marks a node as unhealthy, starting or shutting down, rather than reserving it for some use.
func IsTransientTaint(taint v1.Taint) bool {
	prefix, name, _ := strings.Cut(taint.Key, "/")
	switch prefix {
	case "node.kubernetes.io":
		return slices.Contains(strings.Fields(`not-ready unreachable unschedulable network-unavailable out-of-service
			memory-pressure disk-pressure pid-pressure`), name)
	case "karpenter.sh":
		return name == "disrupted" || name == "disruption" || name == "unregistered"
	case "node.cloudprovider.kubernetes.io", "aws-node-termination-handler":
		return true
	}
	isAutoscalers := strings.HasSuffix(prefix, "ClusterAutoscaler") || strings.HasSuffix(prefix, "-taint.cluster-autoscaler.kubernetes.io")
	return isAutoscalers || name == "agent-not-ready" || name == "impending-node-termination" || name == "uninitialized"
}
