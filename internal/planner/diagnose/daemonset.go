package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/daemonset"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// A DaemonSet is how one stands on each node or, with a Message, why that is unknown.
type DaemonSet struct {
	DaemonSet string       `json:"daemonSet"`
	Message   string       `json:"message,omitempty"`
	Nodes     []DaemonNode `json:"nodes"`
}

// A DaemonNode is what the controller and the rules make of one node.
type DaemonNode struct {
	Name string `json:"name"`
	// Start says that a pod should be started there, and Stay that one may keep running.
	Start bool   `json:"start"`
	Stay  bool   `json:"stay"`
	Why   string `json:"why,omitempty"`

	Pods    []string `json:"pods"`
	Running bool     `json:"running"`
	Pending bool     `json:"pending"`

	// Create and Delete are the controller's next steps.
	Create bool       `json:"create"`
	Delete []Deletion `json:"delete"`
	// Reasons are the rules' objections to the pod that is pending, or would be created.
	Reasons []Reason `json:"reasons,omitempty"`
	// Victims would be evicted to make room for it.
	Victims []string `json:"victims,omitempty"`
}

// A Deletion is a pod that a controller would delete.
type Deletion struct {
	Pod string `json:"pod"`
	Why string `json:"why"`
}

// DaemonSet tells, for each node, what the controller makes of it and whether a pod that it lacks would fit.
func (j Explainer) DaemonSet(ctx context.Context, ds *appsv1.DaemonSet) (DaemonSet, error) {
	inv, out := j.Inventory, DaemonSet{DaemonSet: ds.Namespace + "/" + ds.Name}
	if inv.Coverage().LacksNodesOrPods() {
		out.Message = j.blindness()
		return out, nil
	}
	set := daemon.NewSet(ds)
	for _, step := range daemonset.Decide(set, inventory.List[*v1.Node](inv, ""), inventory.Objects(workload.Members(inv, ds)), j.Now) {
		node := DaemonNode{Name: step.Node, Start: step.Start, Stay: step.Stay, Why: step.Why, Create: step.Create}
		var waiting *v1.Pod
		for _, pod := range step.Pods {
			node.Pods = append(node.Pods, algorithm.IDOf(pod).String())
			switch {
			case engine.Finished(pod) || pod.DeletionTimestamp != nil:
			case pod.Spec.NodeName != "":
				node.Running, node.Why = true, cmp.Or(node.Why, notStarted(pod))
			case !slices.ContainsFunc(step.Delete, func(d daemonset.Deletion) bool { return d.Pod == pod }):
				waiting = pod
			}
		}
		for _, d := range step.Delete {
			node.Delete = append(node.Delete, Deletion{Pod: algorithm.IDOf(d.Pod).String(), Why: d.Why})
		}
		if node.Pending = waiting != nil; step.Create {
			waiting = set.NewPod(step.Node)
			admission.Admit(inv, waiting)
		}
		if waiting != nil {
			refusals, err := inv.Cluster.Refusals(ctx, j.ProfileOf(waiting), waiting, step.Node)
			if err != nil {
				return out, fmt.Errorf("could not judge the pod of %s: %w", workload.Name(ds), err)
			}
			if node.Reasons = reasonsOf(refusals); refusals != nil { // any fault has just shown
				preemption, _ := inv.Cluster.Preempt(ctx, withoutExtenders(j.ProfileOf(waiting)), waiting, &algorithm.Rejection{}, j.Seed)
				for _, victim := range preemption.Victims {
					node.Victims = append(node.Victims, victim.String())
				}
			}
			node.Why = cmp.Or(node.Why, strings.Join(slices.DeleteFunc(j.circumstances(waiting), isEmpty), " "))
		}
		out.Nodes = append(out.Nodes, node)
	}
	return out, nil
}
