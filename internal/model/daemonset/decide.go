// Package daemonset decides which pods the DaemonSet controller would create and delete. Start at [Decide].
package daemonset

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// A Step is what the controller would do next about one node.
type Step struct {
	Node string
	daemon.Fit
	// Pods are the DaemonSet's pods on the node or meant for it. Those that it would rather keep come first.
	Pods   []*v1.Pod
	Create bool
	Delete []Deletion

	// These split the pods that are neither finished nor being deleted by their revision.
	current, outdated []*v1.Pod
	nodeGone          bool
}

// A Deletion is a pod that the controller would delete.
type Deletion struct {
	Pod *v1.Pod
	Why string
}

func (s *Step) remove(why string, pods ...*v1.Pod) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			s.Delete = append(s.Delete, Deletion{pod, why})
		}
	}
}

// IsDone reports whether the node has all that it should have: one ready pod of the current revision, or none.
func (s *Step) IsDone() bool { return s.isSteady() && s.outdated == nil }

// IsWaiting reports whether the node has one ready pod, which waits for its turn to be updated.
func (s *Step) IsWaiting() bool { return s.isSteady() && s.outdated != nil }

func (s *Step) isSteady() bool {
	return s.isIdle() && (s.Pods == nil || len(s.Pods) == 1 && s.Pods[0].DeletionTimestamp == nil && readySince(s.Pods[0]) != nil)
}

func (s *Step) isIdle() bool { return !s.Create && s.Delete == nil }

// Decide takes all the nodes, and all the DaemonSet's pods. It returns a step for each
// node, in their order, and then for each node that is gone but has a pod.
//
// When a rolling update may proceed on only some nodes, the real controller picks arbitrary ones. Decide picks the first.
func Decide(s *daemon.Set, nodes []*v1.Node, pods []*v1.Pod, now time.Time) []*Step {
	byNode := map[string][]*v1.Pod{}
	for _, pod := range slices.SortedFunc(slices.Values(pods), boundThenOldest) {
		if node := daemon.NodeOf(pod); node != "" && (pod.DeletionTimestamp == nil || !engine.Finished(pod)) {
			byNode[node] = append(byNode[node], pod)
		}
	}
	steps := make([]*Step, len(nodes))
	for i, node := range nodes {
		steps[i] = &Step{Node: node.Name, Fit: s.On(node), Pods: byNode[node.Name]}
		delete(byNode, node.Name)
	}
	if s.DeletionTimestamp != nil {
		for _, step := range steps {
			step.Start, step.Why = false, "the DaemonSet is being deleted"
		}
		return steps
	}

	u := newUpdate(s, steps, pods, now)
	for _, step := range steps {
		u.reconcile(step)
	}
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		step := &Step{Node: name, Fit: daemon.Fit{Why: "the node is gone"}, Pods: byNode[name], nodeGone: true}
		for _, pod := range step.Pods {
			if pod.Spec.NodeName == "" {
				step.remove(step.Why, pod)
			} else if pod.DeletionTimestamp == nil { // the pod collector will delete it, but until then it counts in an update
				u.classify(step, pod)
			}
		}
		steps = append(steps, step)
	}
	u.advance(steps)
	return steps
}

// boundThenOldest puts bound pods first, and then old ones.
func boundThenOldest(a, b *v1.Pod) int {
	unbound := func(pod *v1.Pod) int { return 1 - min(1, len(pod.Spec.NodeName)) }
	return cmp.Or(unbound(a)-unbound(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// reconcile brings a node to one pod or, during a surge, to one pod of each revision.
func (u *update) reconcile(step *Step) {
	if !step.Stay {
		step.remove(step.Why, step.Pods...)
		return
	}
	var running []*v1.Pod
	for _, pod := range step.Pods {
		switch {
		case pod.DeletionTimestamp != nil:
		case engine.Finished(pod):
			step.remove("it has finished", pod)
		default:
			running = append(running, pod)
			u.classify(step, pod)
		}
	}
	const duplicate = "it is a duplicate"
	surplus := func(pods []*v1.Pod) []*v1.Pod { return pods[min(1, len(pods)):] }
	if u.surge == 0 { // a replacement waits until the old pod has gone
		step.Create = step.Start && step.Pods == nil
		step.remove(duplicate, surplus(running)...)
		return
	}
	step.Create = step.Start && running == nil
	step.remove(duplicate, slices.Concat(surplus(step.current), surplus(step.outdated))...)
	if step.current == nil || step.outdated == nil {
		return
	}
	if readySince(step.outdated[0]) == nil || u.isAvailable(step.current[0]) {
		step.remove("it has been replaced", step.outdated[0])
	}
}
