package engine

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// An attemptInput is the pod to be judged, with its profile and the results of the profile's extenders.
type attemptInput struct {
	profile *Profile
	pod     *Pod
	replies extenderResults
}

// attempt calls the extenders about a pod, and then runs judge under the cluster's lock.
func (c *Cluster) attempt(ctx context.Context, profile *Profile, pod *v1.Pod, judge func(*View, attemptInput)) error {
	p := NewPod(pod)
	replies, err := c.callExtenders(ctx, profile, p)
	if err != nil {
		return err
	}
	return c.judge(ctx, func(v *View) { judge(v, attemptInput{profile, p, replies}) })
}

// A filterResult holds the nodes that are feasible for a pod, and the filters that refused the others.
type filterResult struct {
	attemptInput
	feasible NodeSet
	filters  []preparedFilter
	recheck  recheck // the latest one, kept so that the next can reuse its memory
	refusals refusalMemo
}

// filterNodes runs the predicates on some nodes, and then applies the extenders' results.
func (v *View) filterNodes(ctx context.Context, input attemptInput, among NodeSet) *filterResult {
	filtered := v.runPredicates(ctx, input.profile, input.pod, among)
	if v.err == nil {
		filtered.applyExtenderResults(v, input.replies)
	}
	return filtered
}

// runPredicates finds which of the nodes pass the predicates, both with and without the pods nominated to
// them.
func (v *View) runPredicates(ctx context.Context, profile *Profile, p *Pod, among NodeSet) *filterResult {
	anyNominees := len(v.cluster.nominees) > 0
	if anyNominees && v.cluster.trace == nil {
		defer v.startTrace()()
	}
	filtered := &filterResult{attemptInput: attemptInput{profile: profile, pod: p}}
	filtered.feasible, filtered.filters = v.filter(ctx, profile, p, among)
	if anyNominees && v.err == nil {
		v.keepRoomForNominees(ctx, filtered)
	}
	return filtered
}

// addRefusals removes nodes that were refused by something other than a filter, such as an extender. It
// records them as one more filter, so that rejections and explanations need no special case.
func (filtered *filterResult) addRefusals(v *View, f preparedFilter, refusal func(*Node) (Reason, bool)) {
	texts := VerdictTable{}
	f.Filter = Filter{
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
	f.refused = filtered.feasible.Minus(v.passing(f.rule, Reads{}, f.Check, filtered.feasible))
	filtered.feasible = filtered.feasible.Minus(f.refused)
	filtered.filters = append(filtered.filters, f)
}

func refusalsIn(byName map[string]Reason) func(*Node) (Reason, bool) {
	return func(n *Node) (Reason, bool) {
		reason, refused := byName[n.Name]
		return reason, refused
	}
}
