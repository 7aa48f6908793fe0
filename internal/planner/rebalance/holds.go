package rebalance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
)

// systemCritical is the lower of the two priorities that Kubernetes keeps for its own pods.
const systemCritical = 2_000_000_000

// holdOfNode says why no pod may be moved off a node, or returns "".
func (s *search) holdOfNode(n *v1.Node) string {
	_, isControlPlane := n.Labels["node-role.kubernetes.io/control-plane"]
	unhealthy := slices.IndexFunc(n.Spec.Taints, func(t v1.Taint) bool {
		return t.Key != v1.TaintNodeUnschedulable && t.Effect != v1.TaintEffectPreferNoSchedule && admission.IsTransientTaint(t)
	})
	switch {
	case s.onlyNodes != nil && !s.onlyNodes.Has(n.Name):
		return "--nodes does not select it"
	case isControlPlane:
		return "it is part of the control plane"
	case n.Annotations[kinds.ScaleDownDisabled] == "true":
		return "it has the annotation " + kinds.ScaleDownDisabled
	case s.isUndisruptable(n.Annotations, n.CreationTimestamp.Time):
		return "it has the annotation " + kinds.DoNotDisrupt
	case n.Spec.Unschedulable && !IsOwnCordon(n):
		return "someone else has cordoned it"
	case unhealthy >= 0:
		return "it has the taint " + n.Spec.Taints[unhealthy].Key
	}
	return ""
}

// isUndisruptable reads Karpenter's annotation, which is "true" or a duration. A value that makes no sense counts as "true".
func (s *search) isUndisruptable(annotations map[string]string, since time.Time) bool {
	value, ok := annotations[kinds.DoNotDisrupt]
	if !ok || value == "false" {
		return false
	}
	duration, err := time.ParseDuration(value)
	return err != nil || since.IsZero() || s.inv.Clock().Since(since) < duration
}

// holdOfPod says why a pod must not be evicted, or returns "".
func (s *search) holdOfPod(p *pod, obj *v1.Pod) string {
	switch {
	case s.onlyPods != nil && !s.onlyPods.Has(p.PodID):
		return "is not in the plan"
	case s.arriving.Has(p.PodID):
		return "is about to be scheduled there"
	}
	if hold := cmp.Or(s.holdByOwner(p), s.holdByMark(obj), s.holdByStorage(obj)); hold != "" {
		return hold
	}
	switch {
	case !s.Scope.Admits(obj):
		return "is outside -n or -l"
	case corev1helpers.PodPriority(obj) >= systemCritical || strings.HasPrefix(obj.Spec.PriorityClassName, "system-"):
		return "has a system-critical priority"
	case !s.KnowsScheduler(obj):
		return fmt.Sprintf("has the scheduler %s, whose rules berth was not given", obj.Spec.SchedulerName)
	case gang.Of(obj) != nil && !s.inv.Cluster.Gang(gang.IDOf(obj)).CanLoseAnyPod():
		return "is one of the gang " + gang.IDOf(obj).String() + ", which can only be stopped as a whole"
	case !p.Ready:
		return "is not ready, so its replacement might not be either"
	}
	return cmp.Or(s.holdByAvailability(p), s.holdByReplacement(p, obj))
}

// holdByAvailability holds a pod that its workload cannot spare.
func (s *search) holdByAvailability(p *pod) string {
	const held = "is held by the PodDisruptionBudget %s: %s"
	if refusal := s.budgets.Peek(p.Pod); refusal != nil {
		return fmt.Sprintf(held, refusal.Budget.Name, refusal.Why)
	}
	closed := s.closedBudgets.Matching(p.Namespace, p.Labels)
	switch {
	case len(closed) > 0:
		return fmt.Sprintf(held, closed[0].Name, "its status allows no disruption")
	case p.replicas.ready < 2 && !s.EvictSingleReplicas:
		return "is its workload's only ready replica, and moves only with --evict-single-replicas"
	case p.replicas.unready != nil && !s.budgets.Cover(p.Pod):
		return "has no PodDisruptionBudget, and its workload is already without " + p.replicas.unready.Name + ", which is not ready"
	}
	return ""
}

// findClosedBudgets reads the status of budgets. During a run, berth's own evictions
// bring that to 0 for a while, so it then counts only if the controller has failed.
func (s *search) findClosedBudgets() {
	s.closedBudgets = inventory.Selectors[*policyv1.PodDisruptionBudget]{}
	for _, budget := range inventory.List[*policyv1.PodDisruptionBudget](s.inv, "") {
		condition := meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition)
		hasStatus := condition != nil || budget.Status.ObservedGeneration > 0
		hasFailed := condition != nil && condition.Reason == policyv1.SyncFailedReason
		if budget.Status.DisruptionsAllowed == 0 && (hasFailed || hasStatus && s.underWay == nil) {
			s.closedBudgets.Add(budget.Namespace, budget.Spec.Selector, budget)
		}
	}
}

// holdByScope keeps a run that is about some pods from freeing an empty node, unless it was given that node.
func (s *search) holdByScope(n *node) string {
	isNarrowed := s.Scope.Only() != "" || s.Scope.Selector != nil && !s.Scope.Selector.Empty()
	if isNarrowed && len(n.pods) == 0 && !n.isFreed && s.onlyNodes == nil && s.underWay == nil {
		return "it has no pod within -n or -l"
	}
	return ""
}

func (s *search) holdByOwner(p *pod) string {
	switch p.Owner.Kind {
	case "":
		return "has no controller"
	case kinds.Job:
		return "belongs to a Job, and would lose its progress"
	case kinds.ReplicaSet, kinds.ReplicationController, kinds.StatefulSet:
	default:
		return fmt.Sprintf("belongs to a %s, which may not replace it", p.Owner.Kind)
	}
	owner := s.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name)
	switch {
	case owner == nil && s.inv.Coverage().Listed, owner != nil && owner.GetDeletionTimestamp() != nil:
		return "has lost its " + p.Owner.Kind
	case kinds.TemplateOf(owner) != nil && len(kinds.TemplateOf(owner).Spec.SchedulingGates) > 0:
		return "would be replaced by a pod with scheduling gates"
	}
	return ""
}

func (s *search) holdByMark(obj *v1.Pod) string {
	var started time.Time
	if obj.Status.StartTime != nil {
		started = obj.Status.StartTime.Time
	}
	_, prefersToStay := obj.Annotations[kinds.PreferNoEviction]
	switch {
	case slices.Contains([]string{"false", "on-completion"}, obj.Annotations[kinds.SafeToEvict]):
		return "has the annotation " + kinds.SafeToEvict + "=" + obj.Annotations[kinds.SafeToEvict]
	case s.isUndisruptable(obj.Annotations, started):
		return "has the annotation " + kinds.DoNotDisrupt
	case prefersToStay:
		return "has the annotation " + kinds.PreferNoEviction
	}
	return ""
}

func (s *search) holdByStorage(obj *v1.Pod) string {
	if obj.Annotations[kinds.SafeToEvict] == "true" {
		return ""
	}
	expendable := strings.FieldsFunc(obj.Annotations[kinds.SafeToEvictLocalVolumes], func(c rune) bool { return c == ',' || c == ' ' })
	for i := range obj.Spec.Volumes {
		volume := &obj.Spec.Volumes[i]
		if kind := s.localKindOf(obj, volume); kind != "" && !slices.Contains(expendable, volume.Name) {
			return fmt.Sprintf("keeps data on the node, in the %s volume %s", kind, volume.Name)
		}
	}
	return ""
}

// localKindOf returns the type of a volume whose data does not follow its pod, or "".
func (s *search) localKindOf(obj *v1.Pod, volume *v1.Volume) string {
	switch {
	case volume.EmptyDir != nil:
		return "emptyDir"
	case volume.HostPath != nil:
		return "hostPath"
	case volume.Ephemeral != nil:
		return "ephemeral"
	case volume.PersistentVolumeClaim == nil:
		return ""
	}
	claim := inventory.Get[*v1.PersistentVolumeClaim](s.inv, obj.Namespace, volume.PersistentVolumeClaim.ClaimName)
	if claim == nil {
		return "" // its replacement finds no place
	}
	pv := inventory.Get[*v1.PersistentVolume](s.inv, "", claim.Spec.VolumeName)
	if pv != nil && (pv.Spec.Local != nil || pv.Spec.HostPath != nil) {
		return "local"
	}
	return ""
}

// whyHeld says what keeps a node from being freed whatever the other nodes have room for, or returns "".
func (n *node) whyHeld() string {
	if n.hold != "" {
		return n.hold
	}
	for _, p := range n.pods {
		if p.hold != "" {
			return p.String() + " " + p.hold
		}
	}
	if n.received != "" {
		return n.received + " is placed there by this plan"
	}
	return ""
}

// mustStay reports whether no plan could free a node.
func (n *node) mustStay() bool {
	return !n.isFreed && (n.hold != "" || slices.ContainsFunc(n.pods, func(p *pod) bool { return p.hold != "" }))
}
