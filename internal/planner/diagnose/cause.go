package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube"
)

// advise finds the cause that keeps a pod from every node, and what to do about it.
func (e Explainer) advise(ctx context.Context, pod *v1.Pod, result algorithm.Explanation, out *Explanation) {
	if why := e.strandedClaim(pod); why != "" {
		out.Cause = out.Pod + " is Pending because " + why
		return
	}
	owner := e.workloadOf(pod)
	if e.isOutdated(pod, owner) {
		e.adviseOnOutdated(ctx, pod, owner, out)
		return
	}
	out.Suggestions = e.suggestFor(ctx, pod, owner, result.Nodes)
	if out.Preemption != nil {
		return
	}
	if when := e.onceRelaxed(ctx, pod); when != "" {
		out.Cause = out.Pod + " " + when
		return
	}
	if i := slices.IndexFunc(out.Suggestions, func(s Suggestion) bool { return s.cause != "" }); i >= 0 {
		out.Cause = out.Pod + " is Pending because " + out.Suggestions[i].cause
	}
	if !result.Rejection.Unresolvable && out.Suggestions == nil {
		out.Notes = append(out.Notes, "No small change was found that lets it fit; berth capacity --node-like NODE counts the nodes that would.")
	}
}

// onceRelaxed says when and where a pod will fit just by waiting for rules to relax, or returns "".
func (e Explainer) onceRelaxed(ctx context.Context, pod *v1.Pod) string {
	profile := withoutExtenders(e.ProfileOf(pod))
	now := e.Inventory.Clock().Now()
	var waited time.Duration
	if c := kube.Unscheduled(pod); c != nil && !c.LastTransitionTime.IsZero() {
		waited = now.Sub(c.LastTransitionTime.Time)
	}
	var waits []time.Duration
	for _, rule := range profile.Predicates {
		if rule.RelaxAfter > max(0, waited) {
			waits = append(waits, rule.RelaxAfter)
		}
	}
	slices.Sort(waits)
	for _, wait := range slices.Compact(waits) {
		later := pod.DeepCopy()
		since := metav1.NewTime(now.Add(-wait))
		later.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, LastTransitionTime: since}}
		placement, _ := e.Inventory.Cluster.Place(ctx, profile, later, e.Seed) // if a rule fails, waiting is no help
		if placement.Node != "" {
			rules := cmp.Or(strings.Join(placement.Waived, ", "), "a rule")
			left := (wait - waited).Round(time.Second)
			return fmt.Sprintf("will fit on %s in %s, once the relaxAfter of %s has passed.", placement.Node, left, rules)
		}
	}
	return ""
}

// trouble says why a pod that has a node is not running, in words that follow its name. It returns "" if it knows of no cause.
func (e Explainer) trouble(pod *v1.Pod) string {
	if pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return ""
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	if i := slices.IndexFunc(statuses, isCrashing); i >= 0 {
		return crash(statuses[i])
	}
	if i := slices.IndexFunc(statuses, cannotStart); i >= 0 {
		state := "is not running"
		if pod.Status.Phase == v1.PodPending {
			state = "is still Pending"
		}
		return fmt.Sprintf("has a node, but %s: the container %s is in %s.", state, statuses[i].Name, statuses[i].State.Waiting.Reason)
	}
	if pod.Status.Phase != v1.PodPending || slices.ContainsFunc(statuses, hasStarted) { // containers start only after volumes are mounted
		return ""
	}
	for _, claim := range e.claimsOf(pod) {
		if why := cmp.Or(e.bypassedClaim(claim), e.stuckAttachment(claim, pod.Spec.NodeName)); why != "" {
			return "cannot start because " + why
		}
	}
	return ""
}

func hasStarted(c v1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil
}

func isCrashing(c v1.ContainerStatus) bool {
	if ended := c.State.Terminated; ended != nil {
		return ended.ExitCode != 0 && c.RestartCount > 0
	}
	return c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
}

func cannotStart(c v1.ContainerStatus) bool {
	return c.State.Waiting != nil && !slices.Contains([]string{"", "PodInitializing", "ContainerCreating"}, c.State.Waiting.Reason)
}

func crash(c v1.ContainerStatus) string {
	how := "is in CrashLoopBackOff"
	if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil {
		how = fmt.Sprintf("last exited with %d (%s)", ended.ExitCode, cmp.Or(ended.Reason, "no reason given"))
	}
	return fmt.Sprintf("has a node, but keeps crashing: the container %s %s. See kubectl logs --previous.", c.Name, how)
}
