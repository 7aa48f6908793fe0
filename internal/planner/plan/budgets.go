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
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A strain is what a drain asks of one PodDisruptionBudget.
type strain struct {
	budget  *policyv1.PodDisruptionBudget
	allowed int
	pods    []*inventory.Pod // whose eviction needs its leave
	shared  bool             // some pod has another budget too
}

// weighBudgets must run before the nodes' pods are evicted.
func (r *run) weighBudgets(nodes []*v1.Node) {
	leaving := map[string][]*inventory.Pod{} // by namespace
	for _, p := range r.evictable(nodes) {
		// A server evicts a pod that has not started without asking any budget.
		if pod := p.Object(); p.Active() && pod.Status.Phase != v1.PodPending {
			leaving[p.Namespace] = append(leaving[p.Namespace], p)
			if !kinds.HandWritten(pod) && inventory.Lacks[*policyv1.PodDisruptionBudget](r.inv) {
				r.inv.AddGap("the input has no poddisruptionbudgets, so any that would block a drain are left out")
			}
		}
	}
	first := map[*inventory.Pod]*strain{}
	for _, budget := range inventory.List[*policyv1.PodDisruptionBudget](r.inv, "") {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		covers := func(p *inventory.Pod) bool { return err == nil && selector.Matches(labels.Set(p.Labels)) }
		if !slices.ContainsFunc(leaving[budget.Namespace], covers) {
			continue
		}
		status := r.statusOf(budget, covers)
		s := &strain{budget: budget, allowed: int(status.DisruptionsAllowed)}
		sparesUnready := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow || status.CurrentHealthy >= status.DesiredHealthy
		for _, p := range leaving[budget.Namespace] {
			if !covers(p) {
				continue
			} else if first[p] != nil {
				s.shared = true
			}
			if first[p] = s; s.shared || !sparesUnready || workload.Available(p.Object()) {
				s.pods = append(s.pods, p)
			}
		}
		r.strains = append(r.strains, s)
	}
}

// statusOf works out a status that no controller has written.
func (r *run) statusOf(budget *policyv1.PodDisruptionBudget, covers func(*inventory.Pod) bool) (status policyv1.PodDisruptionBudgetStatus) {
	if !equality.Semantic.DeepEqual(budget.Status, status) {
		return budget.Status
	}
	pods := r.inv.Pods(budget.Namespace, func(p *inventory.Pod) bool { return p.Active() && covers(p) })
	for _, p := range pods {
		status.CurrentHealthy += int32(oneIf(workload.Available(p.Object())))
	}
	desired, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, len(pods), true) // 0 without one
	if unavailable, err := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, len(pods), true); err == nil {
		desired = len(pods) - unavailable
	}
	status.DesiredHealthy = int32(max(0, desired))
	status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	return status
}

// blockingBudgets leaves out a budget that only slows a drain, which waits for each replacement.
func (r *run) blockingBudgets() (blocking []Budget) {
	for _, s := range r.strains {
		b, gone := Budget{Budget: s.budget.Namespace + "/" + s.budget.Name, Allowed: s.allowed}, 0
		for _, p := range s.pods {
			b.Pods = append(b.Pods, p.String())
			successor := r.inv.Pod(p.Namespace, p.Name)
			gone += oneIf(p.Owner.Kind == "" || successor != nil && successor.Node == "")
		}
		switch {
		case s.shared:
			b.Why = "a pod has two budgets, and a server evicts no such pod"
		case s.allowed == 0 && len(s.pods) > 0:
			b.Why = "it allows no disruption"
		case gone > s.allowed:
			b.Why = fmt.Sprintf("it allows %d, and %d of its pods would not come back", s.allowed, gone)
		default:
			continue
		}
		blocking = append(blocking, b)
	}
	return blocking
}
