package engine

import (
	"context"
	"iter"
	"time"
)

// An OfferResult is what the predicates make of an [Offer].
type OfferResult struct {
	// Awaits, if set, is an earlier pod whose placement could change the answer.
	// No other field counts then.
	Awaits *InFlightPod
	// Peers are earlier pods that a predicate counts, but that cannot change which nodes pass any more.
	Peers []*InFlightPod

	// Refusals has an element for each node offered, which is nil if the node
	// passes. Nodes share equal refusals, so these have no Detail. A node that the
	// cluster does not have is refused by no Rule, and counted in Unknown.
	Refusals []*Refusal
	Unknown  int

	// Passed is the pod, on its way to one of the nodes that passed. It is nil if none did.
	Passed *InFlightPod
	// ReadsPods says that some predicate looked at other pods.
	ReadsPods bool

	// Waived are the predicates that would refuse every node that passed, had they not been relaxed.
	Waived []string
	// OpensAt, if set, is when a node that only relaxable predicates refuse will pass.
	// No pod should be evicted for this one before then.
	OpensAt time.Time
}

// FilterOffer runs the predicates on the nodes offered. It gives an answer only if that
// stands wherever the earlier pods, which may be nil, end up.
func (c *Cluster) FilterOffer(ctx context.Context, profile *Profile, offer Offer, earlier iter.Seq[*InFlightPod]) (OfferResult, error) {
	var out OfferResult
	p := NewPod(offer.Pod)
	err := c.judge(ctx, func(v *View) {
		out = OfferResult{}
		c.apply(offer)
		defer v.startTrace()()
		slots, offered := c.locate(offer.Nodes)
		list := v.admit(ctx, profile, p, offered)
		feasible, stages := list.feasible, list.stages
		if !v.isVoid() && earlier != nil {
			out.Awaits = v.awaited(p, stages, offered, earlier, &out.Peers)
		}
		if v.isVoid() || out.Awaits != nil {
			return
		}

		out.ReadsPods = c.trace.anyRuleSaw(sawPods) || c.trace.anyRuleSaw(sawCounts)
		out.Refusals = make([]*Refusal, len(slots))
		unknown := &Refusal{Reason: Reason{Text: "node(s) were not known to berth", Unresolvable: true}}
		known := refusalMemo{}
		for i, slot := range slots {
			if slot == noSlot {
				out.Refusals[i], out.Unknown = unknown, out.Unknown+1
			} else if !feasible.has(slot) {
				out.Refusals[i] = v.chiefRefusal(stages, &c.nodes[slot], known)
			}
		}
		if out.OpensAt = list.opensAt(offered); feasible.Len() > 0 {
			out.Waived = v.waived(ctx, list, feasible)
			out.Peers = append(out.Peers, v.countedByPreferences(profile, p, earlier)...)
			out.Passed = &InFlightPod{pod: newAssignedPod(offer.Pod, ""), nodes: feasible, since: c.nodesAdded}
		}
	})
	if err != nil {
		return OfferResult{}, err
	}
	return out, nil
}

// A refusalMemo saves putting one verdict into words twice.
type refusalMemo map[stageVerdict]*Refusal

type stageVerdict struct {
	stage   *stage
	verdict Verdict
}

// chiefRefusal returns the first refusal of a node that no eviction would lift,
// or else the first of all. As in [View.refusals], a later stage's fault fails nothing.
func (v *View) chiefRefusal(stages []stage, n *Node, known refusalMemo) (first *Refusal) {
	defer v.askOptionally()()
	for i := range stages {
		s := &stages[i]
		verdict := v.check(s, n)
		if failed := v.err != nil; failed || verdict == Fits {
			v.err = nil
		} else if refusal := known.of(v, s, n, verdict); refusal.Unresolvable {
			return refusal
		} else if first == nil {
			first = refusal
		}
	}
	if first == nil { // a rule has changed its mind
		return &Refusal{Reason: Reason{Text: "node(s) could not be checked"}}
	}
	return first
}

func (known refusalMemo) of(v *View, s *stage, n *Node, verdict Verdict) *Refusal {
	key := stageVerdict{s, verdict}
	if known[key] == nil {
		reason, blindToPods := s.reasons(n, verdict)[0], !v.cluster.trace.saw(s.rule, sawPods|sawCounts)
		known[key] = &Refusal{*s.rule, Reason{Text: reason.Text, Unresolvable: reason.Unresolvable || blindToPods}}
	}
	return known[key]
}
