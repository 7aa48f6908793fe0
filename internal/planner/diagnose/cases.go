package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/scheduler"
)

// A Case is a pod to explain.
type Case struct {
	Pod *v1.Pod
	// Like are the other pods to which the same explanation applies.
	Like []string

	notes []string
	held  string // what keeps the pod's workload from creating or updating pods
}

// A Selection is the pods and DaemonSets that a command line asks about.
type Selection struct {
	Cases      []Case
	DaemonSets []*appsv1.DaemonSet

	seen map[algorithm.PodID]bool
}

// Select finds what the refs name or, if there are none, the pending pods. For a workload, or a ref without a name, it
// takes the pending pods, or the running ones if none is pending. For a workload without pods, it takes the pod that would be created next.
func Select(inv *inventory.Inventory, scope subject.Scope, refs []subject.Ref) (*Selection, error) {
	s := &Selection{seen: map[algorithm.PodID]bool{}}
	if refs == nil {
		s.add(slices.DeleteFunc(inv.Pending(), func(pod *v1.Pod) bool { return !scope.Admits(pod) })...)
	}
	for _, ref := range refs {
		found, err := scope.Find(inv, ref)
		if err != nil {
			return nil, err
		}
		var pods []*v1.Pod
		for _, obj := range found {
			switch obj := obj.(type) {
			case *v1.Pod:
				pods = append(pods, obj)
			case *appsv1.DaemonSet:
				s.DaemonSets = append(s.DaemonSets, obj)
			default:
				s.addWorkload(inv, obj)
			}
		}
		if ref.Name == "" {
			pods = troubledFirst(inv, pendingOrRunning(pods))
		}
		s.add(pods...)
	}
	return s, nil
}

func (s *Selection) add(pods ...*v1.Pod) {
	for _, pod := range pods {
		if id := algorithm.IDOf(pod); !s.seen[id] {
			s.seen[id] = true
			s.Cases = append(s.Cases, Case{Pod: pod})
		}
	}
}

func (s *Selection) addWorkload(inv *inventory.Inventory, obj kinds.Object) {
	held := whyHeld(inv, obj)
	pods := inventory.Objects(workload.Active(inv, obj))
	if len(pods) == 0 {
		next := workload.NewMaker(inv, obj, obj).Next()
		if refusal := admission.Refusal(inv, next); held == "" && refusal != "" {
			held = workload.Name(obj) + " would have its pods refused: " + refusal + "."
		}
		note := workload.Name(obj) + " has no pod, so this is the one that it would create."
		s.Cases = append(s.Cases, Case{Pod: next, notes: []string{note}, held: held})
		return
	}
	first := len(s.Cases)
	s.add(troubledFirst(inv, pendingOrRunning(pods))...)
	if first < len(s.Cases) {
		s.Cases[first].held = held
	}
}

// troubledFirst moves the pods that cannot run to the front, so that a report starts with what is wrong.
func troubledFirst(inv *inventory.Inventory, pods []*v1.Pod) []*v1.Pod {
	var troubled, others []*v1.Pod
	for _, pod := range pods {
		if (Explainer{Inventory: inv}).trouble(pod) != "" {
			troubled = append(troubled, pod)
		} else {
			others = append(others, pod)
		}
	}
	return slices.Concat(troubled, others)
}

// pendingOrRunning returns the pending pods or, if there are none, the running ones.
func pendingOrRunning(pods []*v1.Pod) []*v1.Pod {
	pods = slices.DeleteFunc(pods, engine.Finished)
	if slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }) {
		return slices.DeleteFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
	}
	return pods
}

// Pods returns the pod of each case.
func (s *Selection) Pods() []*v1.Pod {
	pods := make([]*v1.Pod, len(s.Cases))
	for i, c := range s.Cases {
		pods[i] = c.Pod
	}
	return pods
}

// Group merges the cases of equivalent pods that have the same outcome. The first of each group lists the others in Like.
func (e Explainer) Group(ctx context.Context, cases []Case) (groups []Case) {
	type key struct {
		spec    scheduler.EquivalenceKey
		outcome string
	}
	index, inGangs := map[key]int{}, gangOutcomes{}
	for _, c := range cases {
		like := *c.Pod
		like.Spec.NodeName = ""
		like.Labels = maps.Clone(like.Labels)
		for _, label := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
			delete(like.Labels, label)
		}
		if isWaitingDaemon(c.Pod) {
			like.Spec.Affinity = nil
		}
		k := key{scheduler.EquivalenceKeyOf(&like), e.outcome(ctx, c.Pod) + inGangs.of(ctx, e, c.Pod)}
		if i, ok := index[k]; ok && c.held == "" {
			groups[i].Like = append(groups[i].Like, algorithm.IDOf(c.Pod).String())
		} else {
			index[k] = len(groups)
			groups = append(groups, c)
		}
	}
	return groups
}

// outcome sums up what happens to a pod, in a string that is only meant for comparing.
func (e Explainer) outcome(ctx context.Context, pod *v1.Pod) string {
	c := kube.Unscheduled(pod)
	switch {
	case pod.Spec.NodeName != "" || engine.Finished(pod):
		return fmt.Sprint(pod.Status.Phase, pod.Status.Reason, pod.DeletionTimestamp != nil, notStarted(pod), e.trouble(pod))
	case e.Inventory.Coverage().LacksNodesOrPods() && c != nil:
		return c.Message
	case isWaitingDaemon(pod):
		refusals, err := e.Inventory.Cluster.Refusals(ctx, e.ProfileOf(pod), pod, daemon.NodeOf(pod))
		for i := range refusals {
			refusals[i].Detail = ""
		}
		return fmt.Sprint(refusals, err)
	}
	placement, err := e.Inventory.Cluster.Place(ctx, withoutExtenders(e.ProfileOf(pod)), pod, e.Seed)
	switch {
	case err != nil:
		return err.Error()
	case placement.Rejection != nil:
		return placement.Rejection.Message + pod.Status.NominatedNodeName
	}
	return "fits"
}

func isWaitingDaemon(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && inventory.OwnerOf(pod).Kind == kinds.DaemonSet && daemon.NodeOf(pod) != ""
}

// withoutExtenders returns a profile that makes no HTTP calls, for checks that are repeated many times.
func withoutExtenders(profile *algorithm.Profile) *algorithm.Profile {
	local := *profile
	local.Extenders = nil
	return &local
}
