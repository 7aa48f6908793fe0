package engine

import (
	"context"
	"iter"
	"time"
)

// An OfferResult is the outcome of [Cluster.FilterOffer].
type OfferResult struct {
	// Awaits, if set, is an earlier pod whose placement could change the result. The caller must wait for that pod
	// and ask again, and must ignore the other fields.
	Awaits *InFlightPod
	// Peers are earlier pods that a predicate counts, but that cannot change which nodes pass any more.
	Peers []*InFlightPod

	// Refusals has an element for each node offered, which is nil if the node passes. Nodes share equal refusals,
	// so these have no Detail. A node that the cluster does not have gets a refusal with an empty Rule, and is
	// counted in Unknown.
	Refusals []*Refusal
	Unknown  int

	// Passed is the pod, on its way to one of the nodes that passed. It is nil if none did.
	Passed *InFlightPod
	// RefusedBy counts the nodes that did not pass, under the first rule that refused each.
	RefusedBy map[string]int
	// ReadsPods says that some predicate looked at other pods.
	ReadsPods bool

	// Waived are the predicates that would refuse every node that passed, had they not been relaxed.
	Waived []string
	// OpensAt, if set, is when a node that only relaxable predicates refuse will pass.
	// No pod should be evicted for this one before then.
	OpensAt time.Time
}

// FilterOffer runs the predicates on the nodes offered. Earlier, which may be nil, yields the pods in flight.
// If the result could depend on where one of those is placed, FilterOffer only sets Awaits.
func (c *Cluster) FilterOffer(ctx context.Context, profile *Profile, offer Offer, earlier iter.Seq[*InFlightPod]) (OfferResult, error) {
	var out OfferResult
	p := NewPod(offer.Pod)
	err := c.judge(ctx, func(v *View) {
		out = OfferResult{}
		c.apply(offer)
		defer v.startTrace()()
		slots, offered := c.locate(offer.Nodes)
		filtered := v.runPredicates(ctx, profile, p, offered)
		feasible, filters := filtered.feasible, filtered.filters
		if !v.isDiscarded() && earlier != nil {
			out.Awaits = v.awaited(p, filters, offered, earlier, &out.Peers)
		}
		if v.isDiscarded() || out.Awaits != nil {
			return
		}

		out.ReadsPods = c.trace.anyRuleRead(readPods) || c.trace.anyRuleRead(readCounts)
		out.Refusals = make([]*Refusal, len(slots))
		unknown := &Refusal{Reason: Reason{Text: "node(s) were not known to berth", Unresolvable: true}}
		known := refusalMemo{}
		for i, slot := range slots {
			if slot == noSlot {
				out.Refusals[i] = unknown
				out.Unknown++
			} else if !feasible.has(slot) {
				out.Refusals[i] = v.mainRefusal(filters, &c.nodes[slot], known)
			}
		}
		out.RefusedBy = filtered.refusedBy(offered)
		out.OpensAt = filtered.opensAt(offered)
		if feasible.Len() > 0 {
			out.Waived = v.waived(ctx, filtered, feasible)
			out.Peers = append(out.Peers, v.countedByPreferences(profile, p, earlier)...)
			out.Passed = &InFlightPod{pod: newAssignedPod(offer.Pod, ""), nodes: feasible, since: c.nodesAdded}
		}
	})
	if err != nil {
		return OfferResult{}, err
	}
	return out, nil
}

// A refusalMemo caches the refusal for each filter and verdict, so that Why is called once for each.
type refusalMemo map[filterVerdict]*Refusal

type filterVerdict struct {
	preparedFilter *preparedFilter
	verdict        Verdict
}

// mainRefusal returns a node's first refusal that no eviction would lift, or else its first refusal. As in
// [View.refusals], an error from a filter does not fail the attempt.
func (v *View) mainRefusal(filters []preparedFilter, n *Node, known refusalMemo) (first *Refusal) {
	defer v.askOptionally()()
	for i := range filters {
		f := &filters[i]
		verdict := v.check(f, n)
		if v.err != nil || verdict == Fits {
			v.err = nil
			continue
		}
		refusal := known.of(v, f, n, verdict)
		if refusal.Unresolvable {
			return refusal
		}
		if first == nil {
			first = refusal
		}
	}
	if first == nil { // the rule that refused the node passed it this time
		return &Refusal{Reason: Reason{Text: uncheckedText}}
	}
	return first
}

func (known refusalMemo) of(v *View, f *preparedFilter, n *Node, verdict Verdict) *Refusal {
	key := filterVerdict{f, verdict}
	if known[key] == nil {
		reason := f.reasons(n, verdict)[0]
		ignoresPods := !v.cluster.trace.hasRead(f.rule, readPods|readCounts)
		known[key] = &Refusal{*f.rule, Reason{Text: reason.Text, Unresolvable: reason.Unresolvable || ignoresPods}}
	}
	return known[key]
}
