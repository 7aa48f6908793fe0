package workload

import (
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// Unbind removes a bound pod from the cluster, and returns a pending copy that keeps its ResourceClaims. Call it within a transaction.
func Unbind(cluster *engine.Cluster, bound *v1.Pod) *v1.Pod {
	cluster.Delete(bound)
	pod := Unbound(bound)
	pod.Status.ResourceClaimStatuses = bound.Status.ResourceClaimStatuses
	for _, claim := range devices.ExtendedClaimsIn(cluster, pod) {
		cluster.Delete(claim)
	}
	return pod
}
