package algorithm

import (
	"iter"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// budgets are the PodDisruptionBudgets that can protect a pod.
type budgets struct {
	byName map[types.NamespacedName]*budget
	index  selectorIndex[*budget]
}

func newBudgets() budgets {
	return budgets{map[types.NamespacedName]*budget{}, selectorIndex[*budget]{}}
}

type budget struct {
	*policyv1.PodDisruptionBudget
	pods  PodSelector
	marks []mark
	spent int64 // evictions that its status does not show yet
}

func (c *Cluster) setBudget(pdb *policyv1.PodDisruptionBudget) {
	c.deleteBudget(pdb)
	// As in kube-scheduler, an empty selector protects nothing.
	if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil && !selector.Empty() {
		b := &budget{PodDisruptionBudget: pdb, pods: PodSelector{Namespaces: []string{pdb.Namespace}, Labels: selector}}
		b.marks = c.budgets.index.add(b, c.groups, b.pods)
		c.budgets.byName[nameOf(pdb)] = b
	}
}

func (c *Cluster) deleteBudget(pdb *policyv1.PodDisruptionBudget) {
	if b := c.budgets.byName[nameOf(pdb)]; b != nil {
		c.budgets.index.remove(b, b.marks)
		delete(c.budgets.byName, nameOf(pdb))
	}
}

// budgetsOf yields the budgets that evicting the pod would take from.
func (c *Cluster) budgetsOf(p *AssignedPod) iter.Seq[*budget] {
	return func(yield func(*budget) bool) {
		for b := range c.budgets.index.near(p.Namespace, p.Labels) {
			_, counted := b.Status.DisruptedPods[p.Name]
			if !counted && len(p.Labels) > 0 && c.matches(b.pods, p.Namespace, p.Labels) && !yield(b) {
				return
			}
		}
	}
}

// protectedFirst takes one from the budgets of each pod in turn. It moves the pods
// for which one had run out to the front, keeps the order otherwise, and counts them.
func (c *Cluster) protectedFirst(pods []*AssignedPod) (protected int) {
	taken := map[*budget]int64{}
	for i, p := range pods {
		if p.Preempted {
			continue
		}
		overdrawn := false
		for b := range c.budgetsOf(p) {
			taken[b]++
			overdrawn = overdrawn || b.spent+taken[b] > int64(b.Status.DisruptionsAllowed)
		}
		if overdrawn {
			copy(pods[protected+1:], pods[protected:i])
			pods[protected] = p
			protected++
		}
	}
	return protected
}
