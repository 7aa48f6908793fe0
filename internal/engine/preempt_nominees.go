package engine

import (
	"context"
	"iter"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// Nominate keeps room on a node for a pod, against all pods of the same or lower
// priority. That lasts until the pod is assumed, bound or nominated elsewhere;
// the node "" ends it.
func (c *Cluster) Nominate(pod *v1.Pod, nodeName string) {
	p := newAssignedPod(pod, nodeName)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearNomination(p.PodID)
	if nodeName != "" && c.pods[p.PodID] == nil {
		c.addNomination(p)
	}
}

func (c *Cluster) addNomination(p *AssignedPod) {
	c.nominations[p.PodID] = p
	c.nominees[p.NodeName] = append(c.nominees[p.NodeName], p)
	c.onRollback(func() { c.clearNomination(p.PodID) })
}

func (c *Cluster) clearNomination(id PodID) {
	p := c.nominations[id]
	if p == nil {
		return
	}
	removeFrom(c.nominees, p.NodeName, p)
	delete(c.nominations, id)
	c.onRollback(func() { c.addNomination(p) })
}

// nominatedNode returns the node that the pod is nominated to, or nil.
func (c *Cluster) nominatedNode(p *Pod) *Node {
	if nominee := c.nominations[IDOf(p)]; nominee != nil {
		return c.node(nominee.NodeName)
	}
	return c.node(p.Status.NominatedNodeName)
}

// nomineesAhead returns the pods nominated to a node that p must leave room for: those of the same or higher priority.
func (c *Cluster) nomineesAhead(p *Pod, nodeName string) (ahead []*AssignedPod) {
	for _, other := range c.nominees[nodeName] {
		if other.Priority >= corev1helpers.PodPriority(p.Pod) && other.PodID != IDOf(p) {
			ahead = append(ahead, other)
		}
	}
	return ahead
}

// Nominees yields each nominated pod that p must leave room for, with its node. The engine already counts such
// a pod when it checks that node. This is for a rule that must count it on other nodes too, because where one
// pod goes restricts the pods that follow.
func (v *View) Nominees(p *Pod) iter.Seq2[*AssignedPod, *Node] {
	return func(yield func(*AssignedPod, *Node) bool) {
		for name := range v.cluster.nominees {
			for _, nominee := range v.cluster.nomineesAhead(p, name) {
				if n := v.Node(name); n != nil && !yield(nominee, n) {
					return
				}
			}
		}
	}
}

// keepRoomForNominees refuses the nodes that would not pass if the pods nominated to them were there.
func (v *View) keepRoomForNominees(ctx context.Context, filtered *filterResult) {
	refusals := map[*string]map[string]Reason{} // by rule, then node
	for _, slot := range v.cluster.scratch.list(v.cluster.nominatedAmong(filtered.feasible)) {
		n := &v.cluster.nodes[slot]
		name, ahead := n.Name, v.cluster.nomineesAhead(filtered.pod, n.Name)
		if ahead == nil {
			continue
		}
		v.newRecheck(ctx, filtered, n, ahead).passesWith(ahead, func(f *preparedFilter, verdict Verdict) {
			if refusals[f.rule] == nil {
				refusals[f.rule] = map[string]Reason{}
			}
			refusals[f.rule][name] = Reason{Text: f.reasons(n, verdict)[0].Text, Detail: "room is kept for " + describePods(ahead)}
		})
	}
	for i := range filtered.profile.Predicates {
		if predicate := &filtered.profile.Predicates[i]; refusals[&predicate.Name] != nil {
			from := preparedFilter{rule: &predicate.Name, origin: nomination, relaxesAt: v.relaxesAt(predicate, filtered.pod)}
			filtered.addRefusals(v, from, refusalsIn(refusals[from.rule]))
		}
	}
}

// nominatedAmong returns the nodes of a set that have nominees. It loops over the set or the nominees,
// whichever is smaller.
func (c *Cluster) nominatedAmong(set NodeSet) (nodes NodeSet) {
	if set.Len() < len(c.nominees) {
		for _, slot := range c.scratch.list(set) {
			if c.nominees[c.nodes[slot].Name] != nil {
				nodes.add(slot)
			}
		}
		return nodes
	}
	for name := range c.nominees {
		if n := c.node(name); n != nil && set.Has(n) {
			nodes.add(n.slot)
		}
	}
	return nodes
}

func describePods(pods []*AssignedPod) string {
	names := make([]string, len(pods))
	for i, p := range pods {
		names[i] = p.String()
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
