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

// A DaemonSet is the state of a DaemonSet on each node. If that is unknown, Message says why.
type DaemonSet struct {
	DaemonSet string       `json:"daemonSet"`
	Message   string       `json:"message,omitempty"`
	Nodes     []DaemonNode `json:"nodes"`
}

// A DaemonNode is what the DaemonSet controller and the rules decide about one node.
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

// DaemonSet says, for each node, what the controller would do there and whether a missing pod would fit.
func (e Explainer) DaemonSet(ctx context.Context, ds *appsv1.DaemonSet) (DaemonSet, error) {
	inv := e.Inventory
	out := DaemonSet{DaemonSet: ds.Namespace + "/" + ds.Name}
	if inv.Coverage().LacksNodesOrPods() {
		out.Message = e.missingRights()
		return out, nil
	}
	set := daemon.NewSet(ds)
	pods := inventory.Objects(workload.Members(inv, ds))
	for _, step := range daemonset.Decide(set, inventory.List[*v1.Node](inv, ""), pods, e.Now) {
		node, waiting := describeStep(step)
		if step.Create {
			waiting = set.NewPod(step.Node)
			admit(inv, ds, waiting)
		}
		if waiting != nil {
			if err := e.checkFit(ctx, waiting, &node); err != nil {
				return out, fmt.Errorf("could not judge the pod of %s: %w", workload.Name(ds), err)
			}
		}
		out.Nodes = append(out.Nodes, node)
	}
	return out, nil
}

// describeStep reports the controller's step on one node. It also returns the pod that is pending there, if there is one.
func describeStep(step *daemonset.Step) (node DaemonNode, pending *v1.Pod) {
	node = DaemonNode{Name: step.Node, Start: step.Start, Stay: step.Stay, Why: step.Why, Create: step.Create}
	for _, pod := range step.Pods {
		node.Pods = append(node.Pods, algorithm.IDOf(pod).String())
		switch {
		case engine.Finished(pod) || pod.DeletionTimestamp != nil:
		case pod.Spec.NodeName != "":
			node.Running = true
			node.Why = cmp.Or(node.Why, notStarted(pod))
		case !slices.ContainsFunc(step.Delete, func(d daemonset.Deletion) bool { return d.Pod == pod }):
			node.Pending = true
			pending = pod
		}
	}
	for _, d := range step.Delete {
		node.Delete = append(node.Delete, Deletion{Pod: algorithm.IDOf(d.Pod).String(), Why: d.Why})
	}
	return node, pending
}

// checkFit records why a daemon pod does not fit on its node, and which pods it would preempt.
func (e Explainer) checkFit(ctx context.Context, pod *v1.Pod, node *DaemonNode) error {
	cluster := e.Inventory.Cluster
	refusals, err := cluster.Refusals(ctx, e.ProfileOf(pod), pod, node.Name)
	if err != nil {
		return err
	}
	node.Reasons = reasonsOf(refusals)
	if refusals != nil {
		// A rule that fails would have failed above.
		preemption, _ := cluster.Preempt(ctx, withoutExtenders(e.ProfileOf(pod)), pod, &algorithm.Rejection{}, e.Seed)
		for _, victim := range preemption.Victims {
			node.Victims = append(node.Victims, victim.String())
		}
	}
	notes := slices.DeleteFunc(e.circumstances(pod), isEmpty)
	node.Why = cmp.Or(node.Why, strings.Join(notes, " "))
	return nil
}

// admit prepares a pod that the DaemonSet has yet to create, and records a gap if it would be refused.
func admit(inv *inventory.Inventory, ds *appsv1.DaemonSet, pod *v1.Pod) {
	admission.Admit(inv, pod)
	if refusal := admission.Refusal(inv, pod); refusal != "" {
		inv.AddDecisiveGap("a server would refuse the pods of %s: %s", workload.Name(ds), refusal)
	}
}
