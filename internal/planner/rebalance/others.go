package rebalance

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// The scheduler judges only the replacement. This file keeps moves and cordons from harming other pods.

// leftBehind returns a pod whose required affinity was met only by one that has just moved, or "".
// A pod on a node that is being emptied does not count, since the scheduler will judge it when it moves.
func (s *search) leftBehind(p *pod) string {
	var terms []algorithm.Term
	moved := &algorithm.Pod{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Labels: p.Labels}}}
	s.inv.Cluster.Inspect(func(v *algorithm.View) {
		for term := range v.TermsAbout(moved, func(t algorithm.Term) bool { return t.Required && !t.Repels }) {
			terms = append(terms, term)
		}
	})
	var names []string
	for _, term := range terms {
		names = append(names, s.unsatisfiedNear(p, term)...)
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

// unsatisfiedNear names the pods that have a term, and no other pod to satisfy it, in the domain that a pod has left.
func (s *search) unsatisfiedNear(p *pod, term algorithm.Term) (names []string) {
	domain, hasDomain := p.from.Labels[term.TopologyKey]
	isElsewhere := func(other *inventory.Pod) bool {
		n := inventory.Get[*v1.Node](s.inv, "", other.Node)
		return n == nil || !other.Active() || !labels.Set(n.Labels).Has(term.TopologyKey) || n.Labels[term.TopologyKey] != domain
	}
	var near []*inventory.Pod
	for namespace := range sets.New(term.Pods.Namespaces...).Insert(p.Namespace) {
		near = append(near, slices.DeleteFunc(s.inv.Select(namespace, term.Pods.Labels), isElsewhere)...)
	}
	if !hasDomain || len(near) > 1 {
		return nil
	}
	for _, other := range s.holdersOf(term, domain) {
		if len(near) == 0 || near[0] == other {
			names = append(names, other.String())
		}
	}
	return names
}

// holdersOf returns the pods in a domain that have a term, and that are to stay where they are.
func (s *search) holdersOf(term algorithm.Term, domain string) (holders []*inventory.Pod) {
	for _, n := range inventory.List[*v1.Node](s.inv, "") {
		if value, ok := n.Labels[term.TopologyKey]; !ok || value != domain || s.emptying.Has(n.Name) {
			continue
		}
		for _, other := range s.inv.PodsOn(n.Name) {
			if other.Active() && hasTerm(other.Object(), term) {
				holders = append(holders, other)
			}
		}
	}
	return holders
}

func hasTerm(obj *v1.Pod, term algorithm.Term) bool {
	return obj.Spec.Affinity != nil && slices.ContainsFunc(algorithm.NewPod(obj).Terms, func(own algorithm.Term) bool {
		return own.Required && !own.Repels && own.TopologyKey == term.TopologyKey && fmt.Sprint(own.Pods) == fmt.Sprint(term.Pods)
	})
}

// A reserve is a number of domains in each of which a node has to stay uncordoned.
type reserve struct {
	domainOf map[*node]string
	needed   int
	why      string
	// topologyKey and nodeRules are what domainOf was made from. Spreads that have the same share a reserve.
	topologyKey, nodeRules string
}

// findReserves keeps one node for new pods, and the domains that each required topology spread needs.
func (s *search) findReserves() {
	const why = "it is the last node that takes new pods"
	all := reserve{domainOf: map[*node]string{}, needed: 1, why: why}
	untainted := reserve{domainOf: map[*node]string{}, needed: 1, why: why}
	repels := func(t v1.Taint) bool {
		return t.Key != v1.TaintNodeUnschedulable && t.Effect != v1.TaintEffectPreferNoSchedule
	}
	for _, n := range s.nodes {
		all.domainOf[n] = n.Name
		if !slices.ContainsFunc(n.Spec.Taints, repels) {
			untainted.domainOf[n] = n.Name
		}
	}
	seen := sets.New[*replicas]()
	for _, p := range podsOn(s.nodes) {
		if !seen.Has(p.replicas) && p.Owner.Kind != "" {
			seen.Insert(p.replicas)
			s.reserveForSpread(p)
		}
	}
	s.reserves = append(s.reserves, untainted, all)
}

// reserveForSpread keeps the domains that a pod's workload needs for one more replica. A domain whose
// nodes are cordoned and empty still counts, so no other can then have more than maxSkew of the pods.
func (s *search) reserveForSpread(p *pod) {
	obj := p.Object()
	for _, c := range obj.Spec.TopologySpreadConstraints {
		selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
		if err != nil || c.WhenUnsatisfiable != v1.DoNotSchedule || ptr.Deref(c.NodeTaintsPolicy, "") == v1.NodeInclusionPolicyHonor {
			continue
		}
		counted := slices.DeleteFunc(s.inv.Select(p.Namespace, selector), func(other *inventory.Pod) bool { return !other.Active() })
		if len(counted) == 0 {
			continue
		}
		r, needed := s.reserveFor(obj, &c), len(counted)/int(max(1, c.MaxSkew))+1
		if needed > r.needed {
			const why = "cordoned, it would still count in the spread of %s by %s, and keep new replicas Pending"
			r.needed, r.why = needed, fmt.Sprintf(why, p, c.TopologyKey)
		}
	}
}

// reserveFor returns the reserve for the domains that count in a pod's spread. It adds one if there is none.
func (s *search) reserveFor(obj *v1.Pod, c *v1.TopologySpreadConstraint) *reserve {
	var rules v1.Pod
	if ptr.Deref(c.NodeAffinityPolicy, "") != v1.NodeInclusionPolicyIgnore {
		rules.Spec.NodeSelector = obj.Spec.NodeSelector
		rules.Spec.Affinity = &v1.Affinity{NodeAffinity: ptr.Deref(obj.Spec.Affinity, v1.Affinity{}).NodeAffinity}
	}
	r := reserve{topologyKey: c.TopologyKey, nodeRules: fmt.Sprint(rules.Spec.NodeSelector, rules.Spec.Affinity)}
	isSame := func(other reserve) bool { return other.topologyKey == r.topologyKey && other.nodeRules == r.nodeRules }
	if i := slices.IndexFunc(s.reserves, isSame); i >= 0 {
		return &s.reserves[i]
	}
	required := nodeaffinity.GetRequiredNodeAffinity(&rules)
	r.domainOf = map[*node]string{}
	for _, n := range s.nodes {
		value, hasKey := n.Labels[c.TopologyKey]
		matches, _ := required.Match(n.Node) // a term that does not parse matches no node
		if hasKey && matches {
			r.domainOf[n] = value
		}
	}
	s.reserves = append(s.reserves, r)
	return &s.reserves[len(s.reserves)-1]
}

// keepReserves keeps the last of the cordoned nodes that the reserves need.
func (s *search) keepReserves(free []*node, cordoned sets.Set[*node], keep func(*node, string)) {
	for _, r := range s.reserves {
		open := r.openDomains(cordoned)
		for _, n := range slices.Backward(free) {
			if len(open) >= r.needed {
				break
			}
			if domain, counts := r.domainOf[n]; counts && !open.Has(domain) {
				open.Insert(domain)
				keep(n, r.why)
			}
		}
	}
}

// openDomains returns domains that have a node which takes pods. It stops when it has enough.
func (r reserve) openDomains(cordoned sets.Set[*node]) sets.Set[string] {
	open := sets.New[string]()
	for n, domain := range r.domainOf {
		if len(open) >= r.needed {
			break
		}
		if !cordoned.Has(n) && !n.isFreed && (!n.Spec.Unschedulable || IsOwnCordon(n.Node)) {
			open.Insert(domain)
		}
	}
	return open
}
