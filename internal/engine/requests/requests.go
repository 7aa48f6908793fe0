// Package requests works out how much of each resource a pod takes.
//
// kube-scheduler counts a pod in a different way for each purpose. Start at
// [ToFit], [Held] and [ToScore], which name those ways.
package requests

import (
	"encoding/binary"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// ceiling caps every amount, so that sums and percentages stay within an int64.
// It is 64 PiB.
const ceiling = 1 << 56

// ToFit returns what a node must have free to take the pod. The result must not be modified.
func ToFit(pod *v1.Pod) v1.ResourceList {
	if isOneContainer(&pod.Spec) {
		return pod.Spec.Containers[0].Resources.Requests
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

// Limits returns the pod's limits, added up as [ToFit] adds up requests. The result must not be modified.
func Limits(pod *v1.Pod) v1.ResourceList {
	if isOneContainer(&pod.Spec) {
		return pod.Spec.Containers[0].Resources.Limits
	}
	return resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
}

// isOneContainer reports whether there is nothing to add up, as for most pods.
func isOneContainer(s *v1.PodSpec) bool {
	return len(s.Containers) == 1 && s.InitContainers == nil && s.Overhead == nil && s.Resources == nil
}

// Held returns what the pod takes up once it is on a node, allowing for an in-place resize. In nonZero, a
// container without a cpu or memory request counts as 100m or 200Mi.
func Held(pod *v1.Pod) (held, nonZero v1.ResourceList) {
	if MayBeResizing(pod) {
		pod = resized(pod)
	}
	return withNonZero(pod, ToFit(pod), resourcehelper.PodResourcesOptions{})
}

// HeldByPodTotals is [Held] as Kubernetes counts from 1.37: the largest of the pod's
// totals in its spec, as allocated, and as in force.
func HeldByPodTotals(pod *v1.Pod) (held, nonZero v1.ResourceList) {
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	return withNonZero(pod, resourcehelper.PodRequests(pod, options), options)
}

// withNonZero returns held, and the same with defaults for missing requests. The options must be those that
// held came from.
func withNonZero(pod *v1.Pod, held v1.ResourceList, options resourcehelper.PodResourcesOptions) (_, nonZero v1.ResourceList) {
	if statesCPUAndMemory(pod) {
		return held, held
	}
	missing := nonZeroDefaults()
	if resourcehelper.IsPodLevelRequestsSet(pod) {
		for name := range held {
			delete(missing, name)
		}
	}
	options.NonMissingContainerRequests = missing
	return held, resourcehelper.PodRequests(pod, options)
}

// ToScore returns the requests that the resource scores use for the pod being placed. As in kube-scheduler,
// pod-level requests are ignored.
func ToScore(pod *v1.Pod) v1.ResourceList {
	options := resourcehelper.PodResourcesOptions{SkipPodLevelResources: true}
	if !statesCPUAndMemory(pod) {
		options.NonMissingContainerRequests = nonZeroDefaults()
	} else if pod.Spec.Resources == nil {
		return ToFit(pod)
	}
	return resourcehelper.PodRequests(pod, options)
}

// DefaultCPU and DefaultMemory are what scores assume of a container that requests none: 100m and 200Mi.
const (
	DefaultCPU    = 100
	DefaultMemory = 200 << 20
)

func nonZeroDefaults() v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU:    *resource.NewMilliQuantity(DefaultCPU, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(DefaultMemory, resource.BinarySI),
	}
}

func statesCPUAndMemory(pod *v1.Pod) bool {
	omits := func(c v1.Container) bool {
		_, cpu := c.Resources.Requests[v1.ResourceCPU]
		_, memory := c.Resources.Requests[v1.ResourceMemory]
		return !cpu || !memory
	}
	return !slices.ContainsFunc(pod.Spec.Containers, omits) && !slices.ContainsFunc(pod.Spec.InitContainers, omits)
}

// Amount converts a quantity, rounding up: cpu to millicores, the rest to whole units.
func Amount(name v1.ResourceName, q resource.Quantity) int64 {
	if name == v1.ResourceCPU {
		if q.CmpInt64(ceiling/1000) > 0 {
			return ceiling
		}
		return q.MilliValue()
	}
	if q.CmpInt64(ceiling) > 0 {
		return ceiling
	}
	return q.Value()
}

// Format is the inverse of [Amount], for people to read.
func Format(name v1.ResourceName, amount int64) string {
	switch {
	case name == v1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case amount%1024 == 0 && !strings.Contains(string(name), "/"):
		return resource.NewQuantity(amount, resource.BinarySI).String()
	}
	return resource.NewQuantity(amount, resource.DecimalSI).String()
}

// IsCore reports whether name is a resource that every node has.
func IsCore(name v1.ResourceName) bool {
	return name == v1.ResourceCPU || name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage
}

// IsTracked reports whether requests for name count. Others are ignored.
func IsTracked(name v1.ResourceName) bool {
	s := string(name)
	return IsCore(name) ||
		strings.HasPrefix(s, v1.ResourceHugePagesPrefix) ||
		strings.HasPrefix(s, v1.ResourceAttachableVolumesPrefix) ||
		strings.Contains(s, v1.ResourceDefaultNamespacePrefix) ||
		strings.Contains(s, "/") && !strings.HasPrefix(s, v1.DefaultResourceRequestsPrefix)
}

// AppendKey appends a request to a cache key, in a form that no other shares.
func AppendKey(key []byte, name v1.ResourceName, amount int64) []byte {
	key = binary.AppendVarint(key, amount)
	key = binary.AppendVarint(key, int64(len(name)))
	return append(key, name...)
}
