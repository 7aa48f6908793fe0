package load

import (
	"context"
	"fmt"
	"math/bits"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// UsageBelow refuses the nodes that would use more than a percentage of what they have allocatable, with the pod on them.
// If one of the percentages is set, the other resource is not checked. It never refuses a daemon pod, which has no other node.
type UsageBelow struct {
	CPU    *int64 `json:"cpu,omitempty"`
	Memory *int64 `json:"memory,omitempty"`
}

// The percentages to use if neither is set.
const defaultCPU, defaultMemory = 80, 90

// Describe implements [algorithm.Describer].
func (UsageBelow) Describe() algorithm.Description {
	return algorithm.Description{
		Names:    []string{"NodeUsageBelow"},
		Argument: "usageBelow",
		Example:  fmt.Sprintf(`{"cpu": %d, "memory": %d}`, defaultCPU, defaultMemory),
		Summary:  "nodes whose measured use, with the pod's, would be above a percentage of allocatable",
	}
}

// Validate checks the settings from a Policy.
func (u UsageBelow) Validate() error {
	for _, percent := range []int64{ptr.Deref(u.CPU, 1), ptr.Deref(u.Memory, 1)} {
		if percent < 1 || percent > 100 {
			return fmt.Errorf("%d is not a percentage from 1 to 100", percent)
		}
	}
	return nil
}

// Watches implements [algorithm.Watcher].
func (UsageBelow) Watches() []algorithm.Kind { return Kinds() }

// A threshold is the check of one resource.
type threshold struct {
	name     v1.ResourceName
	percent  int64 // 0 if it is not checked
	resource algorithm.Resource
}

func (t *threshold) isExceeded(n *algorithm.Node, used Amounts) bool {
	return t.percent > 0 && 100*used.Of(t.name) > t.percent*t.resource.On(n).Allocatable
}

// Filter implements [algorithm.Predicate].
func (u UsageBelow) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil && owner.Kind == string(algorithm.DaemonSets) {
		return algorithm.Filter{}, nil
	}
	if u == (UsageBelow{}) {
		u = UsageBelow{ptr.To[int64](defaultCPU), ptr.To[int64](defaultMemory)}
	}
	thresholds := [...]threshold{
		{v1.ResourceCPU, ptr.Deref(u.CPU, 0), v.Resource(v1.ResourceCPU)},
		{v1.ResourceMemory, ptr.Deref(u.Memory, 0), v.Resource(v1.ResourceMemory)},
	}
	meter := NewMeter(v)
	check := func(pod Amounts) func(*algorithm.Node) algorithm.Verdict {
		return func(n *algorithm.Node) (verdict algorithm.Verdict) {
			used := meter.On(n).plus(pod)
			for i := range thresholds {
				if thresholds[i].isExceeded(n, used) {
					verdict |= 1 << i
				}
			}
			return verdict
		}
	}
	pod := meter.estimateFor(p)
	// Estimates change with each new set of figures, but many are equal once they are rounded up.
	rounded := Amounts{1 << bits.Len64(uint64(pod.CPU)), 1 << bits.Len64(uint64(pod.Memory))}
	return algorithm.Filter{
		Check: check(pod.Amounts),
		Reads: algorithm.NodeAndPods(pod.Amounts).AndClock().ImpliedBy(check(rounded), algorithm.NodeAndPods(rounded).AndClock()),
		Until: pod.until,
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) (reasons []algorithm.Reason) {
			for i := range thresholds {
				if verdict&(1<<i) != 0 {
					reasons = append(reasons, thresholds[i].reason(n, meter.On(n), pod))
				}
			}
			return reasons
		},
	}, nil
}

// reason is unresolvable, since the figures would not show the room that an eviction makes until much later.
func (t *threshold) reason(n *algorithm.Node, load Load, pod estimate) algorithm.Reason {
	basis := "is in use"
	switch {
	case !load.Measured:
		basis = "is requested (the node has no current metrics)"
	case load.NewPods > 0:
		basis = fmt.Sprintf("is in use or expected of %d new pod(s)", load.NewPods)
	}
	limit := t.percent * t.resource.On(n).Allocatable / 100
	return algorithm.Reason{
		Text: fmt.Sprintf("node(s) would use over %d%% of their %s", t.percent, t.name),
		Detail: fmt.Sprintf("%s %s, the pod adds %s, and the limit is %s",
			t.format(load.Of(t.name)), basis, t.format(pod.Of(t.name)), t.format(limit)),
		Unresolvable: true,
	}
}

func (t *threshold) format(amount int64) string {
	const mebibyte = 1 << 20
	if t.name == v1.ResourceMemory && amount > mebibyte {
		amount -= amount % mebibyte
	}
	return requests.Format(t.name, amount)
}
