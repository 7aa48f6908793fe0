// Package workload knows how controllers relate to their pods: which they have, how
// many they want, and what a new one looks like. Start at [Members] and [NewMaker].
package workload

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// Name returns a workload's kind, namespace and name, such as "Deployment shop/web".
func Name(obj kinds.Object) string { return nameOf(kinds.Of(obj), obj.GetNamespace(), obj.GetName()) }

func nameOf(kind, namespace, name string) string {
	kind, name = kinds.Represented(kind, name)
	return kind + " " + namespace + "/" + name
}

// Members returns a workload's pods, including finished ones. It also includes the
// pods without a controller that match its selector, since it would adopt them.
func Members(inv *inventory.Inventory, obj kinds.Object) []*inventory.Pod {
	self := inventory.Owner{Kind: kinds.Of(obj), Name: obj.GetName()}
	selector := selectorOf(obj)
	if kinds.IsStandIn(obj) {
		return inv.Select(obj.GetNamespace(), selector)
	}
	// Deployments and CronJobs own their pods through another kind.
	intermediate := map[string]string{kinds.Deployment: kinds.ReplicaSet, kinds.CronJob: kinds.Job}[self.Kind]
	isMember := func(p *inventory.Pod) bool {
		switch p.Owner.Kind {
		case "":
			return selector.Matches(labels.Set(p.Labels))
		case intermediate:
			if owner := inv.Object(intermediate, p.Namespace, p.Owner.Name); owner != nil && inventory.OwnerOf(owner).Kind != "" {
				return inventory.OwnerOf(owner) == self
			}
			return p.Owner.Stem() == self.Name && (self.Kind == kinds.CronJob || selector.Matches(labels.Set(p.Labels)))
		}
		return p.Owner == self
	}
	candidates := inventory.InOrder(inv.PodsOwnedBy(obj.GetNamespace(), self.Name), inv.Select(obj.GetNamespace(), selector))
	return slices.DeleteFunc(candidates, func(p *inventory.Pod) bool { return !isMember(p) })
}

// Active returns the members that count as replicas.
func Active(inv *inventory.Inventory, obj kinds.Object) []*inventory.Pod {
	return slices.DeleteFunc(Members(inv, obj), func(p *inventory.Pod) bool { return !p.Active() })
}

// Controlling returns the workload that a pod belongs to, or nil if the inventory lacks it. That of a Deployment's pod is the Deployment.
func Controlling(inv *inventory.Inventory, p *inventory.Pod) kinds.Object {
	owner := inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name)
	switch {
	case p.Owner.Kind != kinds.ReplicaSet:
		return owner
	case owner == nil:
		return inv.Object(kinds.Deployment, p.Namespace, p.Owner.Stem())
	case inventory.OwnerOf(owner).Kind == kinds.Deployment:
		return inv.Object(kinds.Deployment, p.Namespace, inventory.OwnerOf(owner).Name)
	}
	return owner
}

// Of names a pod's workload as [Name] does, or returns "".
func Of(p *inventory.Pod) string {
	owner := p.Owner
	switch {
	case owner.Kind == "":
		return ""
	case owner.Kind == kinds.ReplicaSet && p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "":
		return nameOf(kinds.Deployment, p.Namespace, cmp.Or(owner.Stem(), owner.Name))
	}
	return nameOf(owner.Kind, p.Namespace, owner.Name)
}

// selectorOf returns a workload's selector. An empty or invalid one matches nothing.
func selectorOf(obj kinds.Object) labels.Selector {
	if selector, err := metav1.LabelSelectorAsSelector(kinds.SelectorOf(obj)); err == nil && !selector.Empty() {
		return selector
	}
	return labels.Nothing()
}

// Replicas returns how many pods should run at once: for a CronJob, in one run. It is not for DaemonSets.
func Replicas(obj kinds.Object) int {
	replicas := ptr.Deref(*kinds.ReplicasOf(obj), 1)
	switch obj := obj.(type) {
	case *batchv1.Job:
		if ptr.Deref(obj.Spec.Suspend, false) || slices.ContainsFunc(obj.Status.Conditions, endsJob) {
			return 0
		}
		if obj.Spec.Completions != nil {
			replicas = min(replicas, max(0, *obj.Spec.Completions-obj.Status.Succeeded))
		}
	case *batchv1.CronJob:
		if ptr.Deref(obj.Spec.Suspend, false) {
			return 0
		}
		return Replicas(&batchv1.Job{Spec: obj.Spec.JobTemplate.Spec})
	}
	return int(replicas)
}

func endsJob(c batchv1.JobCondition) bool {
	return c.Status == v1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
}

// WhyNoPods says why a workload is not creating the pods that it might be expected to, or returns "".
func WhyNoPods(obj kinds.Object) string {
	const failure = "ReplicaFailure"
	var refusal string
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		if i := slices.IndexFunc(obj.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == failure }); i >= 0 {
			refusal = obj.Status.Conditions[i].Message
		}
	case *appsv1.ReplicaSet:
		if i := slices.IndexFunc(obj.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool { return c.Type == failure }); i >= 0 {
			refusal = obj.Status.Conditions[i].Message
		}
	case *v1.ReplicationController:
		if i := slices.IndexFunc(obj.Status.Conditions, func(c v1.ReplicationControllerCondition) bool { return c.Type == failure }); i >= 0 {
			refusal = obj.Status.Conditions[i].Message
		}
	}
	if refusal != "" {
		return Name(obj) + " cannot create pods: " + refusal
	}
	if Replicas(obj) == 0 {
		return Name(obj) + " wants no pods: it is scaled to 0, suspended or finished."
	}
	return ""
}
