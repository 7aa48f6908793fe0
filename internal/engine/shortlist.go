package engine

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// An applicant is a pod with the rules that judge it, and what their extenders have said.
type applicant struct {
	profile *Profile
	pod     *Pod
	advice  advice
}

// attempt asks the extenders about a pod, and then has it judged under the lock.
func (c *Cluster) attempt(ctx context.Context, profile *Profile, pod *v1.Pod, judge func(*View, applicant)) error {
	p := NewPod(pod)
	advice, err := c.consult(ctx, profile, p)
	if err != nil {
		return err
	}
	return c.judge(ctx, func(v *View) { judge(v, applicant{profile, p, advice}) })
}

// A shortlist is an applicant with the nodes that nothing has refused.
type shortlist struct {
	applicant
	feasible NodeSet
	stages   []stage
	recheck  recheck // the latest, whose memory the next one takes over
	refusals refusalMemo
}

// shortlist keeps those of the nodes that pass the predicates and the extenders.
func (v *View) shortlist(ctx context.Context, a applicant, among NodeSet) *shortlist {
	list := v.admit(ctx, a.profile, a.pod, among)
	if v.err == nil {
		list.follow(v, a.advice)
	}
	return list
}

// admit runs the predicates on each of the nodes, with and without its nominees.
func (v *View) admit(ctx context.Context, profile *Profile, p *Pod, among NodeSet) *shortlist {
	anyNominees := len(v.cluster.nominees) > 0
	if anyNominees && v.cluster.trace == nil {
		defer v.startTrace()()
	}
	list := &shortlist{applicant: applicant{profile: profile, pod: p}}
	if list.feasible, list.stages = v.filter(ctx, profile, p, among); anyNominees && v.err == nil {
		v.keepRoomForNominees(ctx, list)
	}
	return list
}

// strike adds a stage, whose filter it makes from refusals that were worked out elsewhere.
func (list *shortlist) strike(v *View, s stage, refusal func(*Node) (Reason, bool)) {
	texts := VerdictTable{}
	s.Filter = Filter{
		Check: func(n *Node) Verdict {
			if reason, refused := refusal(n); refused {
				return texts.VerdictFor(reason.Text)
			}
			return Fits
		},
		Why: func(n *Node, _ Verdict) []Reason {
			reason, _ := refusal(n)
			return []Reason{reason}
		},
	}
	s.refused = list.feasible.Minus(v.passing(s.rule, Reads{}, s.Check, list.feasible))
	list.feasible, list.stages = list.feasible.Minus(s.refused), append(list.stages, s)
}

func refusalsIn(byName map[string]Reason) func(*Node) (Reason, bool) {
	return func(n *Node) (Reason, bool) {
		reason, refused := byName[n.Name]
		return reason, refused
	}
}
