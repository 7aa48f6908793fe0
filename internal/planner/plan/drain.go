package plan

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/disruption"
)

// drain evicts the pods of cordoned nodes as fast as their budgets allow. After each round of evictions it calls
// between, and lets the cluster settle. It returns the pods that are left when the budgets allow no more.
func (r *run) drain(ctx context.Context, budgets disruption.Budgets, nodes []*v1.Node, between func()) ([]*inventory.Pod, []Budget) {
	var blocking []Budget
	left := r.controllers.Evictable(nodes...)
	r.noteIfBudgetsAreLacking(left)
	for round := 0; ; round++ {
		before := len(left)
		left, blocking = r.evictAllowed(budgets.Round(), left)
		between()
		r.settle(ctx)
		if len(left) == 0 || round > 0 && len(left) == before {
			return left, blocking
		}
	}
}

func (r *run) evictAllowed(round disruption.Round, pods []*inventory.Pod) (left []*inventory.Pod, blocking []Budget) {
	index := map[*policyv1.PodDisruptionBudget]int{}
	var allowed []*inventory.Pod
	for _, p := range pods {
		p = r.inv.Current(p.PodID)
		if p == nil {
			continue
		}
		refusal := round.Ask(p)
		if refusal == nil {
			allowed = append(allowed, p)
			continue
		}
		left = append(left, p)
		if _, ok := index[refusal.Budget]; !ok {
			index[refusal.Budget] = len(blocking)
			blocking = append(blocking, Budget{Budget: p.Namespace + "/" + refusal.Budget.Name, Allowed: refusal.Allowed, Why: refusal.Why})
		}
		b := &blocking[index[refusal.Budget]]
		b.Pods = append(b.Pods, p.String())
	}
	r.evict(allowed)
	return left, blocking
}

func (r *run) evict(pods []*inventory.Pod) {
	for _, p := range pods {
		if r.inv.Current(p.PodID) == nil { // its Job has failed meanwhile, or it has been preempted
			continue
		}
		if r.controllers.IsOverdue(p) {
			r.controllers.NoteStuck(p, "it should have ended over a minute ago, and a drain waits until it has")
		}
		r.controllers.Evict(p)
	}
}

func (r *run) noteIfBudgetsAreLacking(pods []*inventory.Pod) {
	isReal := func(p *inventory.Pod) bool { return !kinds.HandWritten(p.Object()) }
	if inventory.Lacks[*policyv1.PodDisruptionBudget](r.inv) && slices.ContainsFunc(pods, isReal) {
		r.inv.AddGap("the input has no poddisruptionbudgets, so any that would block a drain are left out")
	}
}

// empty drains some nodes, and deletes those among them that are to be removed. If
// budgets block the drain, it records that and evicts the pods regardless, to show what would follow.
func (r *run) empty(ctx context.Context, drained, removed []*v1.Node) {
	nodes := slices.Concat(drained, removed)
	if len(nodes) == 0 {
		return
	}
	deleteIfEmpty := func() { removed = r.deleteEmptyNodes(removed) }
	left, blocking := r.drain(ctx, disruption.New(r.inv), nodes, deleteIfEmpty)
	r.out.BlockingBudgets = blocking
	r.evictRegardless(ctx, inventory.InOrder(left, r.controllers.Evictable(removed...)), deleteIfEmpty)
}

// evictRegardless is the last step of a drain, for pods that are left: those that budgets hold, or those that tolerate the
// cordon and have landed on a node again. It calls between before the cluster settles.
func (r *run) evictRegardless(ctx context.Context, pods []*inventory.Pod, between func()) {
	if len(pods) > 0 {
		r.evict(pods)
		between()
		r.settle(ctx)
	}
}

// deleteEmptyNodes deletes the nodes that have been drained, with their ResourceSlices. It returns the others.
func (r *run) deleteEmptyNodes(nodes []*v1.Node) (others []*v1.Node) {
	deleted := sets.New[string]()
	for _, node := range nodes {
		if len(r.controllers.Evictable(node)) > 0 {
			others = append(others, node)
		} else {
			r.controllers.DeleteNode(node)
			deleted.Insert(node.Name)
		}
	}
	if len(deleted) == 0 {
		return others
	}
	for _, slice := range inventory.List[*resourcev1.ResourceSlice](r.inv, "") {
		if deleted.Has(ptr.Deref(slice.Spec.NodeName, "")) {
			r.inv.Delete(slice)
		}
	}
	return others
}

func (r *run) cordon(nodes []*v1.Node) {
	for _, node := range nodes {
		r.controllers.SetCordon(node.Name, true)
	}
}
