package admission

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	security "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/defaults"
)

// Create adds a new object to the inventory, which takes ownership of it, or else says why an API server would refuse it.
func Create(inv *inventory.Inventory, obj kinds.Object) (refusal string) {
	Admit(inv, obj)
	if refusal := Accept(inv, obj); refusal != "" {
		return refusal
	}
	if claim, ok := obj.(*v1.PersistentVolumeClaim); ok {
		bindImmediately(inv, claim)
	}
	inv.Set(obj)
	return ""
}

// Admit is the first half of [Create]. It changes the object as admission would, and adds any claims that a pod needs.
func Admit(inv *inventory.Inventory, obj kinds.Object) {
	defaults.Set(obj)
	obj.SetUID(inv.NewUID())
	switch obj := obj.(type) {
	case *v1.Pod:
		admitPod(inv, obj)
		ProvideClaims(inv, obj)
	case *v1.Node:
		taintByConditions(obj)
	case *v1.PersistentVolumeClaim:
		admitClaim(inv, obj)
	}
}

// Accept is the second half of [Create]. Unless it refuses the object, it charges it to its namespace's quotas.
func Accept(inv *inventory.Inventory, obj kinds.Object) (refusal string) {
	if refusal := Refusal(inv, obj); refusal != "" {
		return refusal
	}
	charge(inv, obj)
	return ""
}

// Refusal says why an API server would not create an object that has been through [Admit], or returns "".
func Refusal(inv *inventory.Inventory, obj kinds.Object) string {
	var refusals []string
	switch obj := obj.(type) {
	case *v1.Pod:
		if refusal := obj.Annotations[refusedByServer]; refusal != "" {
			return refusal
		}
		refusals = append(ResourceRefusals(inv, obj), securityRefusals(inv, obj)...)
	case *v1.PersistentVolumeClaim:
		refusals = claimRefusals(inv, obj)
	}
	if len(refusals) > 0 {
		return refusals[0]
	}
	return quotaRefusal(inv, obj)
}

// securityRefusals checks a pod against the Pod Security level that its namespace's labels enforce.
func securityRefusals(inv *inventory.Inventory, pod *v1.Pod) []string {
	namespace := inventory.Get[*v1.Namespace](inv, "", pod.Namespace)
	if namespace == nil {
		return nil
	}
	unlabelled := security.Policy{Enforce: security.LevelVersion{Level: security.LevelPrivileged, Version: security.LatestVersion()}}
	wanted, _ := security.PolicyToEvaluate(namespace.Labels, unlabelled) // a bad label gives the strictest level, as on a server
	level := wanted.Enforce
	if level.Level == security.LevelRestricted && !inv.Coverage().Omitted.IsZero() && !hasSecurityContext(pod) {
		inv.AddGap("the snapshot leaves out security contexts, so pods without one are taken to meet the level restricted")
		level.Level = security.LevelBaseline
	}
	if level.Level == security.LevelPrivileged {
		return nil
	}
	evaluator, _ := policy.NewEvaluator(policy.DefaultChecks(), nil) // the default checks are valid
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	if result.Allowed {
		return nil
	}
	return []string{fmt.Sprintf("the pod violates the Pod Security level %s of its namespace: %s", level.Level, result.ForbiddenDetail())}
}

func hasSecurityContext(pod *v1.Pod) bool {
	return pod.Spec.SecurityContext != nil || len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].SecurityContext != nil
}
