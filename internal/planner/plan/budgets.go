package plan

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A budgetUse is what a drain asks of one PodDisruptionBudget.
type budgetUse struct {
	budget  *policyv1.PodDisruptionBudget
	allowed int
	pods    []*inventory.Pod // the pods whose eviction the budget must allow
	shared  bool             // one of the pods is also covered by another budget
}

// recordBudgetUses notes the budgets that cover pods on the nodes. It must run before those pods are evicted.
func (r *run) recordBudgetUses(nodes []*v1.Node) {
	leaving := r.podsSubjectToBudgets(nodes)
	covered := sets.New[*inventory.Pod]()
	for _, budget := range inventory.List[*policyv1.PodDisruptionBudget](r.inv, "") {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			continue
		}
		covers := func(p *inventory.Pod) bool { return selector.Matches(labels.Set(p.Labels)) }
		if !slices.ContainsFunc(leaving[budget.Namespace], covers) {
			continue
		}
		status := r.statusOf(budget, covers)
		use := &budgetUse{budget: budget, allowed: int(status.DisruptionsAllowed)}
		alwaysAllows := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
		ignoresUnready := alwaysAllows || status.CurrentHealthy >= status.DesiredHealthy
		for _, p := range leaving[budget.Namespace] {
			if !covers(p) {
				continue
			}
			use.shared = use.shared || covered.Has(p)
			covered.Insert(p)
			if use.shared || !ignoresUnready || workload.Available(p.Object()) {
				use.pods = append(use.pods, p)
			}
		}
		r.budgetUses = append(r.budgetUses, use)
	}
}

// podsSubjectToBudgets returns, by namespace, the pods on the nodes for which the eviction API checks budgets.
// It does not check them for a pod that has not started.
func (r *run) podsSubjectToBudgets(nodes []*v1.Node) map[string][]*inventory.Pod {
	pods := map[string][]*inventory.Pod{}
	for _, p := range r.evictable(nodes) {
		pod := p.Object()
		if !p.Active() || pod.Status.Phase == v1.PodPending {
			continue
		}
		pods[p.Namespace] = append(pods[p.Namespace], p)
		if !kinds.HandWritten(pod) && inventory.Lacks[*policyv1.PodDisruptionBudget](r.inv) {
			r.inv.AddGap("the input has no poddisruptionbudgets, so any that would block a drain are left out")
		}
	}
	return pods
}

// statusOf returns a budget's status. If no controller has written one, it computes it.
func (r *run) statusOf(budget *policyv1.PodDisruptionBudget, covers func(*inventory.Pod) bool) policyv1.PodDisruptionBudgetStatus {
	var status policyv1.PodDisruptionBudgetStatus
	if !equality.Semantic.DeepEqual(budget.Status, status) {
		return budget.Status
	}
	pods := r.inv.Pods(budget.Namespace, func(p *inventory.Pod) bool { return p.Active() && covers(p) })
	for _, p := range pods {
		if workload.Available(p.Object()) {
			status.CurrentHealthy++
		}
	}
	desired, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, len(pods), true) // 0 without one
	if unavailable, err := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, len(pods), true); err == nil {
		desired = len(pods) - unavailable
	}
	status.DesiredHealthy = int32(max(0, desired))
	status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	return status
}

// blockingBudgets returns the budgets that would stop the drain for good. It leaves out those
// that only slow it down, by making it wait for each replacement pod.
func (r *run) blockingBudgets() (blocking []Budget) {
	for _, use := range r.budgetUses {
		b := Budget{Budget: use.budget.Namespace + "/" + use.budget.Name, Allowed: use.allowed}
		gone := 0
		for _, p := range use.pods {
			b.Pods = append(b.Pods, p.String())
			replacement := r.inv.Pod(p.Namespace, p.Name)
			if p.Owner.Kind == "" || replacement != nil && replacement.Node == "" {
				gone++
			}
		}
		switch {
		case use.shared:
			b.Why = "a pod has two budgets, and a server evicts no such pod"
		case use.allowed == 0 && len(use.pods) > 0:
			b.Why = "it allows no disruption"
		case gone > use.allowed:
			b.Why = fmt.Sprintf("it allows %d, and %d of its pods would not come back", use.allowed, gone)
		default:
			continue
		}
		blocking = append(blocking, b)
	}
	return blocking
}
