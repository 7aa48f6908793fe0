// Package diagnose says why a pod is Pending, and what would let it fit.
// Start at [Explainer.Explain]; [Select] finds the pods to ask it about.
package diagnose

import (
	"context"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// An Explainer tries changes on its inventory's cluster, and rolls them back.
type Explainer struct {
	Inventory *inventory.Inventory
	ProfileOf func(*v1.Pod) *algorithm.Profile
	Seed      uint64
	Now       time.Time

	// Doubt, if set, says why the pod's own scheduler may go by other rules, or returns "".
	Doubt func(*v1.Pod) string
	// Events, if set, lists a pod's. It is for when there is nothing else to go by.
	Events func(*v1.Pod) ([]v1.Event, error)
}

// Explain judges a pod as if no other were pending and, if it has a node, as if it had just left that.
// The error is a rule's fault, and is the explanation's message too.
func (j Explainer) Explain(ctx context.Context, c Case) (Explanation, error) {
	out := Explanation{Pod: algorithm.IDOf(c.Pod).String(), Like: c.Like, Notes: c.notes}
	if engine.Finished(c.Pod) {
		out.Message, out.Unjudged = fmt.Sprintf("it has %s, and needs no node", c.Pod.Status.Phase), true
		if status := c.Pod.Status; status.Reason != "" {
			out.Notes = append(out.Notes, strings.TrimSuffix(fmt.Sprintf("The reason is %s: %s", status.Reason, status.Message), ": "))
		}
		return out, nil
	}
	out.RunsOn = c.Pod.Spec.NodeName
	if j.Inventory.Coverage().LacksNodesOrPods() {
		out.Message, out.Unjudged = j.blindness(), true
		out.Notes = append(out.Notes, j.evidence(c.Pod)...)
		return out, nil
	}

	cluster, pod := j.Inventory.Cluster, c.Pod
	if out.RunsOn != "" {
		defer cluster.Begin().Rollback()
		cluster.Delete(pod)
		pod = workload.Unbound(pod)
		pod.Status.ResourceClaimStatuses = c.Pod.Status.ResourceClaimStatuses
		for _, claim := range devices.ExtendedClaimsIn(cluster, pod) {
			cluster.Delete(claim)
		}
	}
	e, err := cluster.Explain(ctx, j.ProfileOf(pod), pod, j.Seed)
	var preemption algorithm.Preemption
	if e.Rejection != nil && out.RunsOn == "" {
		if preemption, err = cluster.Preempt(ctx, j.ProfileOf(pod), pod, e.Rejection, j.Seed); err == nil {
			out.Suggestions = j.suggest(ctx, pod, e.Nodes)
		}
	}
	if out.fill(e, preemption); isWaitingDaemon(c.Pod) {
		out.Only = daemon.NodeOf(pod)
	}
	if e.Rejection != nil && !e.Rejection.Unresolvable && out.RunsOn == "" && out.Suggestions == nil && preemption.Node == "" {
		out.Notes = append(out.Notes, "No small change was found that lets it fit; berth capacity --node-like NODE counts the nodes that would.")
	}
	out.Notes = append(out.Notes, j.notes(c.Pod, e.Node != "")...)
	if err != nil {
		out.Message = err.Error()
		return out, fmt.Errorf("could not judge %s: %w", out.Pod, err)
	}
	return out, nil
}
