package workload

import (
	v1 "k8s.io/api/core/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/load"
)

// Unbind removes a bound pod from the cluster and from its node's measured use, and returns
// a pending copy that keeps its ResourceClaims. Call it within a transaction.
func Unbind(cluster *engine.Cluster, bound *v1.Pod) *v1.Pod {
	var figures *metricsv1.NodeMetrics
	cluster.Inspect(func(v *engine.View) { figures = load.Without(v, bound) })
	if figures != nil {
		cluster.Set(figures)
	}
	cluster.Delete(bound)
	pod := Unbound(bound)
	pod.Status.ResourceClaimStatuses = bound.Status.ResourceClaimStatuses
	for _, claim := range devices.ExtendedClaimsIn(cluster, pod) {
		cluster.Delete(claim)
	}
	return pod
}
