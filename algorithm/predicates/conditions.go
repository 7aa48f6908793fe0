package predicates

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// NodeCondition refuses nodes that are not ready, lack their network, are out of
// disk or are cordoned, whatever the pod tolerates. A condition that a node does
// not report passes.
type NodeCondition struct{}

// Describe implements [algorithm.Describer].
func (NodeCondition) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"CheckNodeCondition"},
		Summary: "nodes that are not ready, lack their network or are cordoned, whatever the pod tolerates",
	}
}

// Filter implements [algorithm.Predicate].
func (NodeCondition) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	healthy := [...]struct {
		condition v1.NodeConditionType
		status    v1.ConditionStatus
		otherwise string
	}{
		{v1.NodeReady, v1.ConditionTrue, "node(s) were not ready"},
		{v1.NodeNetworkUnavailable, v1.ConditionFalse, "node(s) had unavailable network"},
		{"OutOfDisk", v1.ConditionFalse, "node(s) were out of disk space"},
	}
	const cordoned = 1 << len(healthy) // the lower bits of a verdict stand for the conditions
	return algorithm.Filter{
		Check: func(n *algorithm.Node) (verdict algorithm.Verdict) {
			for i, want := range healthy {
				if status := statusOf(n, want.condition); status != "" && status != want.status {
					verdict |= 1 << i
				}
			}
			if n.Spec.Unschedulable {
				verdict |= cordoned
			}
			return verdict
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) (reasons []algorithm.Reason) {
			for i, want := range healthy {
				if verdict&(1<<i) != 0 {
					reasons = append(reasons, algorithm.Reason{Text: want.otherwise, Detail: describeCondition(n, want.condition), Unresolvable: true})
				}
			}
			if verdict&cordoned != 0 {
				reasons = append(reasons, algorithm.Reason{Text: textCordoned, Unresolvable: true})
			}
			return reasons
		},
		Reads: algorithm.NodeObject(noKey{}),
	}, nil
}

// MemoryPressure keeps BestEffort pods off nodes that are short of memory.
type MemoryPressure struct{}

// Describe implements [algorithm.Describer].
func (MemoryPressure) Describe() algorithm.Description {
	return algorithm.Description{Names: []string{"CheckNodeMemoryPressure"}, Summary: "nodes under memory pressure, for BestEffort pods"}
}

// Filter implements [algorithm.Predicate].
func (MemoryPressure) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	if !isBestEffort(p.Pod) {
		return algorithm.Filter{}, nil
	}
	return noPressure(v1.NodeMemoryPressure, "node(s) had memory pressure"), nil
}

// DiskPressure refuses nodes that are short of disk.
type DiskPressure struct{}

// Describe implements [algorithm.Describer].
func (DiskPressure) Describe() algorithm.Description {
	return algorithm.Description{Names: []string{"CheckNodeDiskPressure"}, Summary: "nodes under disk pressure"}
}

// Filter implements [algorithm.Predicate].
func (DiskPressure) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return noPressure(v1.NodeDiskPressure, "node(s) had disk pressure"), nil
}

// PIDPressure refuses nodes that are short of process IDs.
type PIDPressure struct{}

// Describe implements [algorithm.Describer].
func (PIDPressure) Describe() algorithm.Description {
	return algorithm.Description{Names: []string{"CheckNodePIDPressure"}, Summary: "nodes under PID pressure"}
}

// Filter implements [algorithm.Predicate].
func (PIDPressure) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return noPressure(v1.NodePIDPressure, "node(s) had pid pressure"), nil
}

func noPressure(condition v1.NodeConditionType, text string) algorithm.Filter {
	return nodeFilter(algorithm.NodeObject(noKey{}),
		func(n *algorithm.Node) bool { return statusOf(n, condition) != v1.ConditionTrue },
		text,
		func(n *algorithm.Node) string { return describeCondition(n, condition) },
	)
}

// statusOf is empty for a condition that the node does not report.
func statusOf(n *algorithm.Node, condition v1.NodeConditionType) v1.ConditionStatus {
	for i := range n.Status.Conditions {
		if n.Status.Conditions[i].Type == condition {
			return n.Status.Conditions[i].Status
		}
	}
	return ""
}

func describeCondition(n *algorithm.Node, condition v1.NodeConditionType) string {
	return fmt.Sprintf("%s is %s", condition, statusOf(n, condition))
}

func isBestEffort(pod *v1.Pod) bool {
	asks := func(r v1.ResourceRequirements) bool {
		return !r.Requests.Cpu().IsZero() || !r.Requests.Memory().IsZero() || !r.Limits.Cpu().IsZero() || !r.Limits.Memory().IsZero()
	}
	if pod.Spec.Resources != nil && asks(*pod.Spec.Resources) {
		return false
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	return !slices.ContainsFunc(containers, func(c v1.Container) bool { return asks(c.Resources) })
}
