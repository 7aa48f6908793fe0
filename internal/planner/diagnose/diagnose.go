// Package diagnose says why a pod is Pending, and what would let it fit.
// Start at [Explainer.Explain]; [Select] finds the pods to ask it about.
package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// An Explainer explains pods. It tries changes on its inventory's cluster, and always rolls them back.
type Explainer struct {
	Inventory *inventory.Inventory
	ProfileOf func(*v1.Pod) *algorithm.Profile
	Seed      uint64
	Now       time.Time

	// Doubt, if set, says why the pod's own scheduler may use other rules, or returns "".
	Doubt func(*v1.Pod) string
	// Events, if set, lists a pod's events. It is used only when the nodes or the other pods cannot be read.
	Events func(*v1.Pod) ([]v1.Event, error)
}

// Explain evaluates a pod as if no other pod were pending, but those of its gang.
// A bound pod is evaluated as if it had just left its node.
// If a rule fails, Explain returns the error, and also puts it in the explanation's message.
func (e Explainer) Explain(ctx context.Context, c Case) (Explanation, error) {
	out, err := e.judge(ctx, c)
	if why := e.trouble(c.Pod); why != "" && !engine.Finished(c.Pod) {
		out.Cause = out.Pod + " " + why
		out.Notes = slices.DeleteFunc(out.Notes, func(note string) bool { return note == notStarted(c.Pod) })
	}
	exists := e.Inventory.Pod(c.Pod.Namespace, c.Pod.Name) != nil
	isStuck := exists && out.RunsOn == "" && out.Node == ""
	switch {
	case c.held == "":
	case !exists && out.Cause != "":
		out.Notes = append(out.Notes, out.Cause)
		out.Cause = c.held
	case isStuck || out.Cause != "":
		out.Notes = append(out.Notes, c.held)
	default:
		out.Cause = c.held
	}
	return out, err
}

func (e Explainer) judge(ctx context.Context, c Case) (Explanation, error) {
	out := Explanation{Pod: algorithm.IDOf(c.Pod).String(), Like: c.Like, Notes: c.notes}
	if engine.Finished(c.Pod) {
		out.Unjudged = true
		out.Message = fmt.Sprintf("it has %s, and needs no node", c.Pod.Status.Phase)
		if status := c.Pod.Status; status.Reason != "" {
			out.Notes = append(out.Notes, strings.TrimSuffix(fmt.Sprintf("The reason is %s: %s", status.Reason, status.Message), ": "))
		}
		return out, nil
	}
	out.RunsOn = c.Pod.Spec.NodeName
	if e.Inventory.Coverage().LacksNodesOrPods() {
		out.Unjudged = true
		out.Message = e.missingRights()
		out.Notes = append(out.Notes, e.evidence(c.Pod)...)
		return out, nil
	}

	cluster, pod := e.Inventory.Cluster, c.Pod
	if out.RunsOn != "" {
		defer cluster.Begin().Rollback()
		pod = workload.Unbind(cluster, pod)
	}
	result, err := cluster.Explain(ctx, e.ProfileOf(pod), pod, e.Seed)
	staysPending := result.Rejection != nil && out.RunsOn == ""
	var preemption algorithm.Preemption
	if staysPending {
		preemption, err = cluster.Preempt(ctx, e.ProfileOf(pod), pod, result.Rejection, e.Seed)
	}
	out.fill(result, preemption)
	e.locate(out.Nodes)
	if isWaitingDaemon(c.Pod) {
		out.Only = daemon.NodeOf(pod)
	}
	if err == nil {
		err = e.judgeGang(ctx, pod, &out)
	}
	if staysPending && err == nil {
		e.advise(ctx, pod, result, &out)
	}
	if err == nil {
		err = e.audit(ctx, pod, &out)
	}
	out.Notes = append(out.Notes, e.unmeasured(pod)...)
	out.Notes = append(out.Notes, e.notes(c.Pod, out.Node != "")...)
	if err != nil {
		out.Message = err.Error()
		return out, fmt.Errorf("could not judge %s: %w", out.Pod, err)
	}
	return out, nil
}

// locate fills in the pool and the zone of each node.
func (e Explainer) locate(nodes []Node) {
	poolKeys := []string{
		"karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
		"kubernetes.azure.com/agentpool", "agentpool", "doks.digitalocean.com/node-pool", "kops.k8s.io/instancegroup",
		"worker.gardener.cloud/pool", v1.LabelInstanceTypeStable,
	}
	for i := range nodes {
		node := inventory.Get[*v1.Node](e.Inventory, "", nodes[i].Name)
		if node == nil {
			continue
		}
		nodes[i].Zone = node.Labels[v1.LabelTopologyZone]
		if at := slices.IndexFunc(poolKeys, func(key string) bool { return node.Labels[key] != "" }); at >= 0 {
			nodes[i].Pool = node.Labels[poolKeys[at]]
		}
	}
}
