package algorithm

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// budgets are by namespace.
type budgets map[string][]*budget

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	allowed  int64
}

func (v *View) budgets() budgets {
	all := budgets{}
	for pdb := range List[*policyv1.PodDisruptionBudget](v) {
		// As in kube-scheduler, an empty selector protects nothing.
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil && !selector.Empty() {
			allowed := int64(pdb.Status.DisruptionsAllowed) - v.cluster.disruptions[nameOf(pdb)]
			all[pdb.Namespace] = append(all[pdb.Namespace], &budget{pdb, selector, allowed})
		}
	}
	return all
}

// covers reports whether evicting the pod would take from the budget.
func (b *budget) covers(p *AssignedPod) bool {
	_, counted := b.Status.DisruptedPods[p.Name]
	return !counted && len(p.Labels) > 0 && b.selector.Matches(labels.Set(p.Labels))
}

// protectedFirst takes one from the budgets of each pod in turn. It moves the pods
// for which one had run out to the front, keeps the order otherwise, and counts them.
func (all budgets) protectedFirst(pods []*AssignedPod) (protected int) {
	taken := map[*budget]int64{}
	for i, p := range pods {
		overdrawn := false
		for _, b := range all[p.Namespace] {
			if !p.Preempted && b.covers(p) {
				taken[b]++
				overdrawn = overdrawn || taken[b] > b.allowed
			}
		}
		if overdrawn {
			copy(pods[protected+1:], pods[protected:i])
			pods[protected] = p
			protected++
		}
	}
	return protected
}
