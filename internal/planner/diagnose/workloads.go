package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// whyHeld says what keeps a workload from creating or updating its pods, or returns "".
func whyHeld(inv *inventory.Inventory, obj kinds.Object) string {
	if isScaledToZero(obj) {
		return workload.Name(obj) + " is scaled to 0, so it wants no pods."
	}
	if why := workload.WhyNoPods(obj); why != "" {
		return why
	}
	deployment, ok := obj.(*appsv1.Deployment)
	if !ok {
		return ""
	}
	for _, set := range inventory.List[*appsv1.ReplicaSet](inv, obj.GetNamespace()) {
		isOwn := inventory.OwnerOf(set) == inventory.Owner{Kind: kinds.Deployment, Name: obj.GetName()}
		if isOwn && !isScaledToZero(set) && workload.WhyNoPods(set) != "" {
			return workload.WhyNoPods(set)
		}
	}
	if deployment.Spec.Paused {
		return workload.Name(obj) + " is paused, so its template is not rolled out. Resume it with kubectl rollout resume."
	}
	return ""
}

func isScaledToZero(obj kinds.Object) bool {
	replicas := kinds.ReplicasOf(obj)
	return replicas != nil && ptr.Deref(*replicas, 1) == 0
}

// Refused has a sentence for each workload in scope whose pods the API server has refused, and which so has none Pending to show for it.
func Refused(inv *inventory.Inventory, scope subject.Scope) (sentences []string) {
	for _, kind := range []string{kinds.Deployment, kinds.ReplicaSet, kinds.ReplicationController} {
		for _, obj := range inv.Objects(kind, scope.Only()) {
			why := workload.WhyNoPods(obj)
			owner := inventory.OwnerOf(obj)
			parent := inv.Object(owner.Kind, obj.GetNamespace(), owner.Name)
			isRepeat := owner.Kind == kinds.Deployment && parent != nil && workload.WhyNoPods(parent) != ""
			if why != "" && !isRepeat && !isScaledToZero(obj) && scope.Admits(obj) {
				sentences = append(sentences, why)
			}
		}
	}
	return sentences
}

// workloadOf returns the outermost workload in the input that has the template of a pod, or nil.
func (e Explainer) workloadOf(pod *v1.Pod) kinds.Object {
	owner := inventory.OwnerOf(pod)
	direct := e.Inventory.Object(owner.Kind, pod.Namespace, owner.Name)
	outer := inventory.Owner{}
	if direct != nil {
		outer = inventory.OwnerOf(direct)
	}
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; outer.Kind == "" && owner.Kind == kinds.ReplicaSet && hash != "" {
		outer = inventory.Owner{Kind: kinds.Deployment, Name: strings.TrimSuffix(owner.Name, "-"+hash)}
	}
	for _, obj := range []kinds.Object{e.Inventory.Object(outer.Kind, pod.Namespace, outer.Name), direct} {
		if template := kinds.TemplateOf(obj); template != nil && template.Spec.Containers != nil {
			return obj
		}
	}
	return nil
}

// isOutdated reports whether a pod was made from an earlier template than its replacement would be.
func (e Explainer) isOutdated(pod *v1.Pod, owner kinds.Object) bool {
	known := e.Inventory.Pod(pod.Namespace, pod.Name)
	if known == nil {
		return false
	}
	switch owner := owner.(type) {
	case *appsv1.Deployment:
		return !workload.CurrentTest(e.Inventory, owner, owner)(known)
	case *appsv1.StatefulSet:
		rolling := owner.Spec.UpdateStrategy.RollingUpdate
		if rolling != nil && ordinalOf(pod) < int(ptr.Deref(rolling.Partition, 0)) {
			return false
		}
		revision, latest := pod.Labels[appsv1.StatefulSetRevisionLabel], owner.Status.UpdateRevision
		return revision != "" && latest != "" && revision != latest && !kinds.HandWritten(pod)
	}
	return false
}

func ordinalOf(pod *v1.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:]) // 0 will do for a name without one
	return n
}

// adviseOnOutdated judges the pod that would replace an outdated one, since the template no longer describes the old pod.
func (e Explainer) adviseOnOutdated(ctx context.Context, pod *v1.Pod, owner kinds.Object, out *Explanation) {
	defer e.Inventory.Begin().Rollback()
	e.Inventory.Delete(pod)
	next := e.replacement(pod, owner)
	result, err := e.Inventory.Cluster.Explain(ctx, e.ProfileOf(next), next, e.Seed)
	outdated := "it was made from an earlier template of " + workload.Name(owner)
	switch {
	case err != nil:
		out.Notes = append(out.Notes, fmt.Sprintf("Note that %s. Its replacement could not be judged: %v", outdated, err))
	case result.Node == "":
		out.Notes = append(out.Notes, fmt.Sprintf("Note that %s. Its replacement would not fit either: %s", outdated, result.Rejection.Message))
		out.Suggestions = e.suggestFor(ctx, next, owner, result.Nodes)
	default:
		const text = "%s is Pending because %s. %s: one from the present template would go to %s."
		out.Cause = fmt.Sprintf(text, out.Pod, outdated, howToReplace(owner), result.Node)
	}
}

func (e Explainer) replacement(pod *v1.Pod, owner kinds.Object) *v1.Pod {
	maker := workload.NewMaker(e.Inventory, owner, nil)
	next := maker.Next()
	if set, ok := owner.(*appsv1.StatefulSet); ok { // the replacement has the same name, and so the same claims
		for left := ptr.Deref(set.Spec.Replicas, 1); left > 1 && ordinalOf(next) < ordinalOf(pod); left-- {
			next = maker.Next()
		}
	}
	return next
}

func howToReplace(owner kinds.Object) string {
	deployment, ok := owner.(*appsv1.Deployment)
	switch {
	case !ok:
		return "Delete the pod"
	case deployment.Spec.Paused:
		return "Resume the rollout"
	}
	return "Let the rollout replace the pod"
}

// applyToWorkload returns a copy of a workload with the fix in its template.
// It returns nil if the fix changes something that the pod did not get from the template.
func (f fix) applyToWorkload(owner kinds.Object, pod, changedPod *v1.Pod) kinds.Object {
	if owner == nil {
		return nil
	}
	changed := owner.DeepCopyObject().(kinds.Object)
	spec := &kinds.TemplateOf(changed).Spec
	for _, c := range f.changes {
		if c.target != toSpec {
			continue
		}
		before := spec.String()
		c.apply(spec, nil)
		if spec.String() == before {
			return nil
		}
	}
	if spec.Resources != nil && pod.Spec.Resources != nil {
		copyLowered(spec.Resources, *pod.Spec.Resources, *changedPod.Spec.Resources)
	}
	old, lowered := containersOf(&pod.Spec), containersOf(&changedPod.Spec)
	for _, c := range containersOf(spec) {
		if i := slices.IndexFunc(old, func(other *v1.Container) bool { return other.Name == c.Name }); i >= 0 {
			copyLowered(&c.Resources, old[i].Resources, lowered[i].Resources)
		}
	}
	return changed
}

func containersOf(spec *v1.PodSpec) (all []*v1.Container) {
	for _, list := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// copyLowered states the amounts that a fix has changed, even those that the pod got by default.
func copyLowered(to *v1.ResourceRequirements, before, after v1.ResourceRequirements) {
	update := func(list, before, after v1.ResourceList) v1.ResourceList {
		for name, amount := range after {
			if amount.Equal(before[name]) {
				continue
			}
			if list == nil {
				list = v1.ResourceList{}
			}
			list[name] = amount
		}
		return list
	}
	to.Requests = update(to.Requests, before.Requests, after.Requests)
	to.Limits = update(to.Limits, before.Limits, after.Limits)
}
