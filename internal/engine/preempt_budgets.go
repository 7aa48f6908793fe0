package engine

import (
	"iter"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// budgets are the PodDisruptionBudgets that can protect a pod.
type budgets struct {
	byName map[types.NamespacedName]*budget
	index  selectorIndex[*budget]
	// revision goes up when a budget is added or deleted, or its selector changes.
	revision int
}

func newBudgets() budgets {
	return budgets{byName: map[types.NamespacedName]*budget{}, index: selectorIndex[*budget]{}}
}

type budget struct {
	*policyv1.PodDisruptionBudget
	pods         PodSelector
	selectorKeys []selectorKey
	spent        int64 // evictions that its status does not show yet
}

// saveBudget records the current state of the budget with this name, or that there is none, for a rollback to restore.
func (c *Cluster) saveBudget(pdb *policyv1.PodDisruptionBudget) {
	b := c.budgets.byName[nameOf(pdb)]
	if b == nil {
		c.onRollback(func() { c.deleteBudget(pdb) })
		return
	}
	before, spent := b.PodDisruptionBudget, b.spent
	c.onRollback(func() {
		c.setBudget(before)
		c.budgets.byName[nameOf(before)].spent = spent
	})
}

func (c *Cluster) setBudget(pdb *policyv1.PodDisruptionBudget) {
	c.saveBudget(pdb)
	if b := c.budgets.byName[nameOf(pdb)]; b != nil && equality.Semantic.DeepEqual(b.Spec.Selector, pdb.Spec.Selector) {
		b.PodDisruptionBudget, b.spent = pdb, 0
		return
	}
	c.deleteBudget(pdb)
	// Unlike kube-scheduler, but like the Eviction API, this takes {} to select every pod of the namespace.
	if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
		b := &budget{PodDisruptionBudget: pdb, pods: PodSelector{Namespaces: []string{pdb.Namespace}, Labels: selector}}
		b.selectorKeys = c.budgets.index.add(b, c.groups, b.pods)
		c.budgets.byName[nameOf(pdb)] = b
		c.budgets.revision++
	}
}

func (c *Cluster) deleteBudget(pdb *policyv1.PodDisruptionBudget) {
	if b := c.budgets.byName[nameOf(pdb)]; b != nil {
		c.saveBudget(pdb)
		c.budgets.index.remove(b, b.selectorKeys)
		delete(c.budgets.byName, nameOf(pdb))
		c.budgets.revision++
	}
}

// budgetsOf yields the budgets that an eviction of the pod would count against.
func (c *Cluster) budgetsOf(p *AssignedPod) iter.Seq[*budget] {
	return func(yield func(*budget) bool) {
		for _, b := range c.budgetsSelecting(p) {
			if _, counted := b.Status.DisruptedPods[p.Name]; !counted && !yield(b) {
				return
			}
		}
	}
}

// budgetsSelecting returns the budgets that select the pod. The result is cached for the pod's group.
func (c *Cluster) budgetsSelecting(p *AssignedPod) []*budget {
	g := p.group
	if g.budgetsRevision != c.budgets.revision {
		g.budgets, g.budgetsRevision = nil, c.budgets.revision
		for b := range c.budgets.index.near(p.Namespace, p.Labels) {
			if c.matches(b.pods, p.Namespace, p.Labels) {
				g.budgets = append(g.budgets, b)
			}
		}
	}
	return g.budgets
}

// allows reports whether the budget permits this many more evictions.
func (b *budget) allows(evictions int64) bool {
	return b.spent+evictions <= int64(b.Status.DisruptionsAllowed)
}

// isProtected reports whether evicting even this one pod would break a budget.
func (c *Cluster) isProtected(p *AssignedPod) bool {
	for b := range c.budgetsOf(p) {
		if !b.allows(1) {
			return !p.Preempted
		}
	}
	return false
}

// protectedFirst moves to the front the pods whose eviction would break a budget, if all were evicted in
// order. It keeps the order otherwise, and returns how many it moved.
func (c *Cluster) protectedFirst(pods []*AssignedPod) (protected int) {
	taken := map[*budget]int64{}
	for i, p := range pods {
		if p.Preempted {
			continue
		}
		overdrawn := false
		for b := range c.budgetsOf(p) {
			taken[b]++
			overdrawn = overdrawn || !b.allows(taken[b])
		}
		if overdrawn {
			copy(pods[protected+1:], pods[protected:i])
			pods[protected] = p
			protected++
		}
	}
	return protected
}

// spendBudgets counts a pod's eviction against its budgets or, if spent is false, takes that back.
func (c *Cluster) spendBudgets(p *AssignedPod, spent bool) {
	for b := range c.budgetsOf(p) {
		c.saveBudget(b.PodDisruptionBudget)
		if spent {
			b.spent++
		} else if b.spent > 0 {
			b.spent--
		}
	}
}
