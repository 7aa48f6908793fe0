package algorithm

import (
	"cmp"
	"context"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// enough returns the number of candidates at which the search can stop.
func (s PreemptionSettings) enough(nodes int) int {
	if s.MinCandidates == 0 && s.MinPercent == 0 {
		s.MinCandidates, s.MinPercent = 100, 10
	}
	return max(s.MinCandidates, nodes*s.MinPercent/100)
}

// candidatesFor tries the refused nodes, in an order that the seed decides.
func (v *View) candidatesFor(ctx context.Context, list *shortlist, seed uint64) (candidates []Candidate) {
	slots := v.cluster.scratch.list(v.All().Minus(list.feasible))
	budgets, harmless, enough := v.budgets(), false, list.profile.Preemption.enough(len(slots))
	candidates = make([]Candidate, 0, min(enough, len(slots)))
	for n := range v.cluster.byLot(slots, lotsFor(list.pod, seed)) {
		if v.err != nil || harmless && len(candidates) >= enough {
			break
		}
		if below := podsBelow(list.pod, n); below != nil && v.evictionCouldHelp(list, n) {
			if candidate := v.victimsOn(ctx, list, n, below, budgets); candidate.Victims != nil {
				candidates, harmless = append(candidates, candidate), harmless || candidate.Violations == 0
			}
		}
	}
	return candidates
}

func podsBelow(p *Pod, n *Node) (below []*AssignedPod) {
	priority := corev1helpers.PodPriority(p.Pod)
	for _, other := range n.pods {
		if other.Priority < priority {
			below = append(below, other)
		}
	}
	return below
}

// evictionCouldHelp reports whether every rule that refuses the node might pass it with fewer pods.
func (v *View) evictionCouldHelp(list *shortlist, n *Node) bool {
	if list.refusals == nil {
		list.refusals = refusalMemo{}
	}
	for i := range list.stages {
		s := &list.stages[i]
		verdict := v.check(s, n)
		if v.err != nil { // placing never asked this rule about this node
			v.err = nil
			return false
		}
		if verdict != Fits && s.origin == ownRule && list.refusals.of(v, s, n, verdict).Unresolvable {
			return false
		}
	}
	return true
}

// victimsOn takes all the pods of lower priority off a node, and puts back as
// many as it can: first those that a budget protects, and the most important first.
// Those that are being preempted already come last, since they go in any case.
func (v *View) victimsOn(ctx context.Context, list *shortlist, n *Node, below []*AssignedPod, budgets budgets) Candidate {
	nominees := v.cluster.nomineesAhead(list.pod, n.Name)
	t := v.newTrial(ctx, list, n, slices.Concat(below, nominees))
	t.firmOnly = true
	defer t.end()
	fits := func() bool {
		if ok := t.passes(nil); !ok || nominees == nil {
			return ok
		}
		t.move(nominees...)
		defer t.move(nominees...)
		return t.passes(nil)
	}
	if t.move(below...); !fits() {
		return Candidate{}
	}

	slices.SortFunc(below, func(a, b *AssignedPod) int { return byImportance(a, b, v.now) })
	protected, others, leaving := budgets.split(below)
	candidate := Candidate{Node: n.Node}
	for i, p := range slices.Concat(protected, others, leaving) {
		if t.move(p); fits() {
			continue
		}
		t.move(p)
		if candidate.Victims = append(candidate.Victims, *p); i < len(protected) {
			candidate.Violations++
		}
	}
	slices.SortFunc(candidate.Victims, func(a, b AssignedPod) int { return byImportance(&a, &b, v.now) })
	for i := 0; i < len(n.pods) && list.profile.Extenders != nil; i++ {
		candidate.Spared = append(candidate.Spared, *n.pods[i])
	}
	return candidate
}

func byImportance(a, b *AssignedPod, now time.Time) int {
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.startedBy(now).Compare(b.startedBy(now))); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// startedBy takes a pod that has not started to be starting now.
func (p *AssignedPod) startedBy(now time.Time) time.Time {
	if p.Started.IsZero() {
		return now
	}
	return p.Started
}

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

// split takes one from the budgets of each pod in turn, and sets apart the pods for which one had run out.
func (all budgets) split(pods []*AssignedPod) (protected, others, leaving []*AssignedPod) {
	taken := map[*budget]int64{}
	for _, p := range pods {
		if p.Preempted {
			leaving = append(leaving, p)
			continue
		}
		overdrawn := false
		for _, b := range all[p.Namespace] {
			if b.covers(p) {
				taken[b]++
				overdrawn = overdrawn || taken[b] > b.allowed
			}
		}
		if overdrawn {
			protected = append(protected, p)
		} else {
			others = append(others, p)
		}
	}
	return protected, others, leaving
}
